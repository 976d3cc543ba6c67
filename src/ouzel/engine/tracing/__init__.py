"""The routes that a model took: recorded in a file, read back, and replayed through a cache."""

from ouzel.engine.tracing.file import NO_EXPERT, Trace, read_trace
from ouzel.engine.tracing.recorder import RECORDER_BYTES, Recorder
from ouzel.engine.tracing.replay import replay

__all__ = ["NO_EXPERT", "RECORDER_BYTES", "Recorder", "Trace", "read_trace", "replay"]
