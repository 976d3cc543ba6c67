"""A Vulkan GPU whose verdict and failures are scripted. The CPU does all of its work."""

from copy import deepcopy

from ouzel import _native as native
from ouzel.backends import vulkan
from ouzel.backends.core import CoreBackend
from ouzel.backends.device import NoGpuError
from ouzel.backends.offload import OffloadBackend, device, verdicts
from ouzel.backends.offload.checking import Lap
from ouzel.backends.offload.gpu import Counts, Facts

UNIFIED = Facts("Scripted GPU", "1.2.3", False, True, True, 0)
CARD = UNIFIED._replace(is_unified=False, has_integer_dot=False, own_bytes=8 << 30)
BYTES_A_ROW = 1 << 10  # that a card is sent, in a step of several rows


class ScriptedGpu:
    api = "vulkan"

    def __init__(self, setattr):
        self.verdict = verdicts.Verdict(UNIFIED, comparison={"experts": True, "attention": True})
        self.speedups = {"products": 4, "experts": 2, "attention": 4}
        self.fails = False  # in the next step that it helps with
        self.examinations = []  # whether each was afresh
        self.starts = self._uploaded_bytes = 0
        run = CoreBackend.run

        def run_with_help(backend, spans, *others):
            if backend.helper and not backend.helper.is_left_out:
                self._help(sum(len(span.tokens) for span in spans))
            run(backend, spans, *others)

        setattr(vulkan.VulkanDevice, "may_have_hardware", lambda _: True)
        setattr(verdicts, "examine", self._examine)
        setattr(device, "Gpu", lambda _: self)
        setattr(OffloadBackend, "set_offload", lambda *_: None)
        setattr(CoreBackend, "run", run_with_help)

    @property
    def facts(self):
        return self.verdict.facts

    def start(self, *_):
        self.starts, self._uploaded_bytes = self.starts + 1, 0
        return self

    def counts(self):
        return Counts(0, 0, 0, self._uploaded_bytes, 0)

    def _help(self, rows):
        if self.fails:
            self.fails = False
            raise native.OffloadFailure("it did not answer")
        if rows > 1 and not self.facts.is_unified:
            self._uploaded_bytes += rows * BYTES_A_ROW

    def _examine(self, api, threads, *, takes_software, is_afresh=False):
        if self.facts.is_software and not takes_software:
            raise NoGpuError("Vulkan finds only a software renderer")
        self.examinations.append(is_afresh)
        verdict = deepcopy(self.verdict)
        if threads and not verdict.failure:
            verdict.races[threads] = [Lap(w, 50e9, 50e9 * n) for w, n in self.speedups.items()]
        return verdict
