"""Traces: the experts that a model picked for each token, recorded in a file and read back."""

from ouzel.tracing.file import NO_EXPERT, Trace, read_trace
from ouzel.tracing.recorder import RECORDER_BYTES, Recorder

__all__ = ["NO_EXPERT", "RECORDER_BYTES", "Recorder", "Trace", "read_trace"]
