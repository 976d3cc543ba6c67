"""How a model wants an image resized and cut up, and what stands for it in the prompt."""

from typing import Literal, NamedTuple

from ouzel.images.source import Size


class Tiling(NamedTuple):
    """The tower sees each view by itself, and gives a token for each square of its pixels."""

    sizes: tuple[Size, ...]  # to which the image is resized in turn
    filter: Literal["BICUBIC", "LANCZOS"]
    view: Size  # the result is cut into views of this size, and if several, is also shrunk to one
    grid: Size  # of a view, in tokens
    text: str  # for the prompt, with a placeholder token for each token of each view

    @property
    def view_count(self) -> int:
        whole, view = self.sizes[-1], self.view
        return 1 if whole == view else 1 + whole.width * whole.height // (view.width * view.height)

    @property
    def view_tokens(self) -> int:
        return self.grid.width * self.grid.height

    @property
    def tokens(self) -> int:
        return self.view_count * self.view_tokens
