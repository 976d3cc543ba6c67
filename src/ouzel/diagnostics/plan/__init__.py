"""What a model would take and give on this machine, worked out without its weights."""

from ouzel.diagnostics.plan.picture import format_outlook
from ouzel.diagnostics.plan.survey import survey

__all__ = ["format_outlook", "survey"]
