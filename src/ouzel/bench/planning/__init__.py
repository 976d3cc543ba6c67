"""What a model would take and give on this machine, worked out without its weights."""

from ouzel.bench.planning.picture import format_outlook
from ouzel.bench.planning.survey import survey

__all__ = ["format_outlook", "survey"]
