"""What this machine gives Ouzel, whether the kernels are right on it, and what to change.

The engine is imported only inside the checks that need it, so that a native core that cannot be
loaded is one more finding.
"""

from ouzel.diagnostics.doctor.output import format_block, to_json
from ouzel.diagnostics.doctor.report import Report, examine

__all__ = ["Report", "examine", "format_block", "to_json"]
