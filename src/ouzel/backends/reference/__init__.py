"""Every op in NumPy, written to be read. It is the test oracle: slow, and bound by no budget."""

from ouzel.backends.reference.backend import ReferenceBackend
from ouzel.backends.reference.rows import Array

__all__ = ["Array", "ReferenceBackend"]
