"""What the operating system says of memory and cores. Each system's module has the same names."""

import sys

if sys.platform == "win32":
    from ouzel.memory.systems import windows as system
elif sys.platform == "darwin":
    from ouzel.memory.systems import macos as system
else:
    from ouzel.memory.systems import linux as system

__all__ = ["system"]
