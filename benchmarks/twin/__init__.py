"""Twins: GGUF files with the shape of a large model and random weights, for speed and memory runs.

A twin writes nonsense, but it costs the same bytes and arithmetic as the real model, and any engine
can open it. Plain random weights would route uniformly, so the first 256 hidden values are held
constant and act as a router bias. Sampled at temperature 1, with LFU over 16 slots a layer, the
Gemma twin hits 67% (the real model: 67%) and the 35B twin 62% (kinder than the real model, for
which 48% is reported under LRU). The 397B twin is not calibrated. For Flash-Next's, see
benchmarks/flash_next.py. A twin's skew is static while a real model's drifts with the topic: judge
cache policy and prefetch on real routes.
"""
