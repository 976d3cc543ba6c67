"""What the large models' twins do in small budgets, each from cold and under the footprint meter.

Prompts are seeded random ids of ordinary tokens. Answers are sampled at temperature 1, with every
filter and penalty off and stop tokens ignored, since greedy loops flatter the cache. Disk bytes are
the kernel's count, not Ouzel's.
"""
