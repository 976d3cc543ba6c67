"""The `ouzel` command."""

from ouzel.cli.entry import main

__all__ = ["main"]
