"""For tests that load a model with a GPU's help."""

from ouzel.backends.offload import verdicts
from ouzel.backends.offload.checking import Lap
from ouzel.backends.offload.gpu import Gpu
from tests import tiny

IDS = tiny.random_tokens(40)
SHORT = {"max_tokens": 2, "temperature": 1, "seed": 1, "ignore_eos": True, "logprobs": 2}


def approve(speedup=None, threads=1):
    """Keep a verdict that the GPU has passed, to spare a test the check. Returns its file."""
    facts = Gpu("vulkan").facts
    races = {threads: [Lap("products", 1e9, speedup * 1e9)]} if speedup else {}
    verdicts._write("vulkan", verdicts.Verdict(facts, None, {"attention": True}, races))
    return verdicts._path("vulkan", facts)


def counts_of(model):
    return model.engine.core.runner.backend.offload_counts()


def is_helped(answer):
    return answer.stats.backend.endswith("+vulkan")
