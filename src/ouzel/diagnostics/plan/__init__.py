"""What a model would take and give on this machine, worked out without its weights."""

from ouzel.diagnostics.plan.dry_run import estimate_plan
from ouzel.diagnostics.plan.report import format_plan

__all__ = ["estimate_plan", "format_plan"]
