"""Ouzel's speed beside native llama.cpp's and the hardware's limit (Linux).

The engines alternate on the same file, threads, lengths and depth. The machine's speed drifts, so a
ratio is taken within each round. Only Ouzel's decoding includes sampling: llama-bench feeds itself
random tokens.
"""
