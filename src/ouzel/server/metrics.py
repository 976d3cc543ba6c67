"""What the server has done, for Prometheus."""

import time
from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ouzel.llm.logprobs import Echo
from ouzel.llm.results import Piece
from ouzel.memory.process import peak_resident_bytes, resident_bytes
from ouzel.server.model_manager import ModelManager
from ouzel.server.streams import AsyncStream

_COUNTERS = {
    "prompt_tokens": "Tokens of prompts that are done, cached ones too.",
    "cached_tokens": "Tokens of prompts that the prompt cache had.",
    "generated_tokens": "Tokens that were drawn.",
}
_WORK_COUNTERS = {  # by their names in `Counters`
    "disk_bytes": "Bytes of weights that were read.",
    "expert_lookups": "Experts that were picked.",
    "expert_hits": "Experts that were in memory when they were picked.",
    "gpu_hits": "Experts that were on the GPU when they were picked.",
    "to_gpu_bytes": "Bytes that crossed PCIe to the GPU.",
    "from_gpu_bytes": "Bytes that crossed PCIe from the GPU.",
}
_WAIT_SECONDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


class Metrics:
    def __init__(self, manager: ModelManager) -> None:
        self._registry = registry = CollectorRegistry()
        self._work: Mapping[str, float] = {}  # the loaded model's totals, as last seen

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"ouzel_{name}", text, labels, registry=registry)

        self._totals = {
            name: Counter(f"ouzel_{name}", text, registry=registry)
            for name, text in (_COUNTERS | _WORK_COUNTERS).items()
        }
        self._ended = Counter(
            "ouzel_requests", "Answers, by how they ended.", ["model", "outcome"], registry=registry
        )
        self._waits = Histogram(
            "ouzel_first_token_seconds",
            "From a request to its first token.",
            buckets=_WAIT_SECONDS,
            registry=registry,
        )
        self._running = gauge("requests_running", "Requests that the engine works on.")
        self._waiting = gauge("requests_waiting", "Requests waiting for room, a model or a reader.")
        gauge("budget_bytes", "The memory budget.").set(manager.budget_bytes)
        gpu_budget = gauge("gpu_budget_bytes", "The loaded model's budget on the GPU, or 0.")
        gpu_budget.set_function(lambda: manager.gpu_budget_bytes or 0)
        helps = gauge("gpu_helping", "1 while a Metal or Vulkan GPU helps the CPU.")
        helps.set_function(lambda: manager.is_helped)
        gauge("resident_bytes", "Memory of the process.").set_function(resident_bytes)
        gauge("peak_resident_bytes", "The most that it has been.").set_function(peak_resident_bytes)
        loaded = gauge("model_loaded", "1 for the model in memory.", "model")
        for name in manager.names:
            loaded.labels(name).set_function(lambda name=name: manager.loaded == name)  # type: ignore[misc]

    def text(self, streams: Sequence[AsyncStream]) -> bytes:
        sequences = [
            stream.generation if stream.paused_at is None else None
            for stream in streams
            if not stream.is_closed
        ]
        self._running.set(sum(bool(s and s.is_running and not s.is_over) for s in sequences))
        self._waiting.set(sum(not (s and (s.is_running or s.is_over)) for s in sequences))
        return generate_latest(self._registry)

    def count_work(self, work: Mapping[str, float]) -> None:
        before, self._work = self._work, work
        for name in _WORK_COUNTERS:
            self._totals[name].inc(work[name] - before.get(name, 0))

    def forget_model(self) -> None:
        self._work = {}

    def count_prompt(self, stream: AsyncStream) -> None:
        """Count a prompt's tokens as they are done. Those that are done again count once."""
        before = stream.counted
        if stream.outcome is None and (now := stream.tally()).done_tokens > before.done_tokens:
            stream.counted = now
            self._totals["prompt_tokens"].inc(now.done_tokens - before.done_tokens)
            self._totals["cached_tokens"].inc(0 if before.done_tokens else now.cached_tokens)

    def count_event(self, stream: AsyncStream, event: Echo | Piece | Exception) -> None:
        if isinstance(event, Echo):
            return
        if isinstance(event, Exception):
            self._count_outcome(stream, "error")
            return
        if stream.outcome is None:
            stream.outcome = ""
            self._waits.observe(time.monotonic() - stream.began)
        self._totals["generated_tokens"].inc(bool(stream.tally().answer_tokens))
        if event.finish_reason:
            self._count_outcome(stream, event.finish_reason)

    def count_end(self, stream: AsyncStream) -> None:
        """A request that was submitted, and ends without an outcome, has lost its client."""
        if stream.outcome == "" or (stream.generation and stream.outcome is None):
            self._count_outcome(stream, "disconnected")

    def _count_outcome(self, stream: AsyncStream, outcome: str) -> None:
        stream.outcome = outcome
        self._ended.labels(stream.model, outcome).inc()
