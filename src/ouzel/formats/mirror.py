"""A copy of a model on another drive, and which of its files stands for which."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats.source import LocalFile, expand_home, required_file


@dataclass(frozen=True)
class Mirror:
    name: str | os.PathLike[str]  # of a file of the copy, or of its folder

    def copies_of(self, files: Sequence[Path]) -> list[Path]:
        """The paths of the files' copies, with a warning if they are on the model's own drive."""
        copies = [Path(copy.name) for copy in self.files_for(files)]
        if copies[0].stat().st_dev == files[0].stat().st_dev:
            message = "the mirror %s is on the model's own drive, so it will not be faster"
            logging.getLogger("ouzel").warning(message, expand_home(self.name))
        return copies

    def files_for(self, files: Sequence[Path]) -> list[LocalFile]:
        """Open each file's copy. A lone file's may have any name; shards keep theirs."""
        path = expand_home(self.name)
        is_folder = path.is_dir()
        if not is_folder:
            required_file(path, "give a copy of the model as the mirror")
        folder = path if is_folder else path.parent
        is_lone = len(files) == 1 and not is_folder
        return [_checked(path if is_lone else folder / file.name, file) for file in files]


def _checked(copy: Path, file: Path) -> LocalFile:
    copied, size = required_file(copy, "copy the whole model to the mirror"), LocalFile(file).size
    if copied.size != size:
        raise ModelError(
            f"the mirror {copy} differs from {file}: it has {copied.size} bytes, not {size}; "
            "copy the model again"
        )
    return copied
