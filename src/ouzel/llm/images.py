"""From the images in messages to placeholder tokens, and to the means of encoding each later."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ouzel.backends.base import Progress, SpanImage
from ouzel.cancellation import check_cancelled
from ouzel.chat.conversation.image_marks import mark, replace_marks
from ouzel.chat.image_parts import PathText
from ouzel.chat.messages import Message, asked_images, images_in, with_images_as_text
from ouzel.engine.images import ImageToken, PromptImage
from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.errors import BudgetError, ContextError, ModelError, RequestError
from ouzel.formats import Floats
from ouzel.images.source import Image, ImageError
from ouzel.images.tiling import Tiling
from ouzel.llm.encoder import Encoder
from ouzel.memory import SMALLEST_STEP, Ledger, Needs, Plan, page_count
from ouzel.memory.process import release_free_memory
from ouzel.models.towers.finding import NoTowerError, TowerFinder
from ouzel.options import spell
from ouzel.sizes import format_size, in_mib
from ouzel.tokenizer.tokenizer import Lend, Tokenizer

if TYPE_CHECKING:
    from ouzel.images.decoding import Header

MOST_IMAGES = 256  # in a request

_FILE_COPIES = 3  # while base64 is decoded, or a header is read
_REMEMBERED = 4 * MOST_IMAGES  # verdicts on whether an image is damaged


class ImageCost(NamedTuple):
    values_bytes: int  # of the tower's result, which is kept until the image's rows have run
    encoding_bytes: int  # to decode it and run the tower
    working_bytes: int  # that, or else a large step, if the image's rows must run together
    tower_gpu_bytes: int  # to run the tower, if a GPU does
    working_gpu_bytes: int  # that, and any large step


class _Shown(NamedTuple):
    """An image that the model will see."""

    image: Image
    content: bytes  # its digest
    header: "Header"
    tiling: Tiling


def image_cost(encoder: Encoder, plan: Plan, tiling: Tiling, decoding_bytes: int) -> ImageCost:
    tower, needs, rows = encoder.tower, plan.needs, tiling.view_tokens
    pixel_bytes = 3 * tiling.tokens * tower.token_pixels**2
    encoding_bytes = pixel_bytes + max(decoding_bytes, encoder.working_bytes(tiling.grid))
    joint_rows = rows if tower.is_bidirectional else 0
    window_bytes = needs.pages_bytes(0, page_count(joint_rows), 0)
    working_bytes = window_bytes + max(encoding_bytes, _step_bytes(needs, joint_rows))
    working_gpu_bytes = gpu_bytes = encoder.working_gpu_bytes(tiling.grid)
    if plan.on_gpu:
        working_gpu_bytes += window_bytes + _step_bytes(plan.on_gpu.needs, joint_rows)
    values_bytes = 4 * tiling.tokens * tower.text_width
    return ImageCost(values_bytes, encoding_bytes, working_bytes, gpu_bytes, working_gpu_bytes)


def _step_bytes(needs: Needs, rows: int) -> int:
    """What so many more rows add to the smallest step."""
    step = SMALLEST_STEP._replace(rows=SMALLEST_STEP.rows + rows)
    return needs.working_bytes(step, 0) - needs.working_bytes(SMALLEST_STEP, 0)


@dataclass(eq=False)
class Vision:
    """A model's sight. It reads nothing and holds nothing until the first image comes."""

    finder: TowerFinder
    most_tokens: int | None  # of an image
    threads: int
    tokenizer: Tokenizer
    ledger: Ledger
    lend: Lend
    require_open: Progress
    folder: CacheFolder | None  # of the prefix cache on disk

    _encoder: Encoder | None = None
    _verdicts: dict[str, ImageError | None] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _has_warned: bool = False

    @property
    def template_text(self) -> str:
        return self.finder.kind.IN_TEMPLATE if self.finder.kind else ""

    @property
    def is_ready(self) -> bool:
        with suppress(ModelError):
            return bool(self.encoder())
        return False

    def encoder(self) -> Encoder:
        """Raises a `ModelError` that says why, if this model cannot read images as it is."""
        with self._lock:
            if self._encoder is None or self._encoder.is_stale:
                on_gpu = bool(self.ledger.plan.on_gpu)
                self._encoder = Encoder(self.finder.find(), self.threads, on_gpu=on_gpu)
            return self._encoder

    def gallery(self, messages: list[Message], scope: str, opens_paths: bool) -> "Gallery | None":
        """None if the messages have no images, or if all must become notes."""
        if not (count := len(images_in(messages))):
            return None
        if count > MOST_IMAGES:
            limit = f"over the limit of {MOST_IMAGES}; leave the oldest out"
            raise RequestError(f"the messages have {count} images, {limit}")
        try:
            return Gallery(self, self.encoder(), scope, opens_paths)
        except ModelError as error:
            if asked_images(messages):
                raise (
                    RequestError(str(error)) if isinstance(error, NoTowerError) else error
                ) from None
            if not self._has_warned:
                self._has_warned = True
                logging.getLogger("ouzel").warning("images are left out, as %s", error)
            return None

    def require_sound(self, name: str, check: Callable[[], None]) -> None:
        """Run `check` only if no earlier request has, in this process or with this folder."""
        if name not in self._verdicts and not (self.folder and self.folder.has(name)):
            try:
                check()
                verdict = None
            except ImageError as error:
                verdict = ImageError(error.cause, error.remedy)
            with self._lock:
                self._verdicts[name] = verdict
                if len(self._verdicts) > _REMEMBERED:
                    del self._verdicts[next(iter(self._verdicts))]
        if fault := self._verdicts.get(name):
            raise ImageError(fault.cause, fault.remedy)
        if self.folder:
            with suppress(OSError):  # it is only a shortcut
                self.folder.put({name: 0}, lambda _: memoryview(b""))


class Gallery:
    """The images of one request: first marks in its messages, and then tokens in its prompt."""

    def __init__(self, vision: Vision, encoder: Encoder, scope: str, opens_paths: bool) -> None:
        self._vision, self._encoder = vision, encoder
        self._scope, self._opens_paths = scope, opens_paths
        self._plan = vision.ledger.plan
        self._shown: list[_Shown] = []  # by the number in their marks
        self._written: list[_Shown] = []  # in the order of the prompt

    def with_marks(
        self, messages: list[Message], too_long: Callable[[str, int], ContextError]
    ) -> list[Message]:
        """An image that cannot be read is refused in the newest question, and elsewhere noted."""
        asked, notes, shown = asked_images(messages), dict[Image, str](), dict[Image, _Shown]()

        @contextmanager
        def noting(image: Image) -> Iterator[None]:
            check_cancelled()
            try:
                yield
            except ImageError as error:
                if image in asked:
                    raise error.at(image.place) from None
                notes[image] = f"[image omitted: it {error.cause}]"

        for image in images_in(messages):
            with noting(image):
                shown[image] = self._look_at(image)
        if (tokens := sum(one.tiling.tokens for one in shown.values())) > self._plan.context:
            raise too_long(f"at least {tokens}", tokens)
        for image, one in shown.items():
            with noting(image):
                self._require_sound(one)
        self._shown = list(shown.values())
        marks = {image: mark(index) for index, image in enumerate(shown) if image not in notes}
        return with_images_as_text(messages, marks, notes)

    def expand(self, prompt: str) -> str:
        """Replace each mark by the special tokens that stand for its image."""

        def text_of(index: int) -> str:
            self._written.append(self._shown[index])
            return self._shown[index].tiling.text

        return replace_marks(prompt, text_of)

    def place(
        self, tokens: list[int], other_bytes: int
    ) -> tuple[tuple[PromptImage, ...], int, int]:
        """Tie the placeholders to their images, in place. Also gives their RAM and GPU bytes."""
        vision, tower = self._vision, self._encoder.tower
        placeholder = vision.tokenizer.added_ids[tower.PLACEHOLDER]
        if tokens.count(placeholder) != sum(one.tiling.tokens for one in self._written):
            raise ModelError(
                f"the prompt has the token {tower.PLACEHOLDER} where there is no image; "
                f"use {spell('chat_template')} for another template"
            )
        images, costs, end = [], list(map(self._cost, self._written)), 0
        for one, cost in zip(self._written, costs, strict=True):
            token, views, (columns, rows) = ImageToken(placeholder), [], one.tiling.grid
            token.digest = self._digest(one)
            for _ in range(one.tiling.view_count):
                view = SpanImage(
                    tokens.index(placeholder, end), rows, columns, tower.is_bidirectional
                )
                tokens[view.position : (end := view.end)] = [token] * one.tiling.view_tokens
                views.append(view)
            encode = partial(_encode, one, self._encoder, vision.ledger, vision.require_open)
            sizes = cost.values_bytes, cost.encoding_bytes, cost.tower_gpu_bytes
            images.append(PromptImage(tuple(views), encode, *sizes))
        nbytes = _joint_bytes(costs, tower.text_width)
        if self._plan.context_beside(nbytes + other_bytes) < end:
            raise _lacking(self._plan, nbytes + other_bytes, len(tokens))
        gpu_bytes = max((cost.working_gpu_bytes for cost in costs), default=0)
        if (gpu := self._plan.on_gpu) and gpu.context_beside(gpu_bytes) < end:
            raise _lacking(gpu, gpu_bytes, len(tokens))
        return tuple(images), nbytes, gpu_bytes

    def _look_at(self, image: Image) -> _Shown:
        from ouzel.images.decoding import read_header

        if self._opens_paths and isinstance(image.source, PathText):
            image = replace(image, source=Path(image.source))
        with self._borrowing(_FILE_COPIES * image.file_bytes):
            header, content = read_header(image), image.digest()
        return _Shown(
            image, content, header, self._encoder.tower.tile(header.size, self._vision.most_tokens)
        )

    def _require_sound(self, one: _Shown) -> None:
        from ouzel.images import decoding

        def check() -> None:
            with self._borrowing(one.header.decoding_bytes, one):
                decoding.check(one.image)

        facts = f"{decoding.VERSION} {self._scope}".encode(errors="surrogatepass")
        self._vision.require_sound(f"image-{sha256(one.content + facts).hexdigest()[:32]}", check)

    def _cost(self, one: _Shown) -> ImageCost:
        from ouzel.images.decoding import views_bytes

        decoding_bytes = views_bytes(one.header, one.tiling)
        return image_cost(self._encoder, self._plan, one.tiling, decoding_bytes)

    def _digest(self, one: _Shown) -> bytes:
        """Of all that decides the tower's result, and that the prefix cache does not know."""
        from ouzel.images.decoding import VERSION

        facts = (one.header.orientation, one.tiling, VERSION, self._encoder.identity)
        return sha256(one.content + repr(facts).encode()).digest()

    @contextmanager
    def _borrowing(self, nbytes: int, one: _Shown | None = None) -> Iterator[None]:
        """If the budget cannot lend so much, the error names one in which the image works."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self._vision.lend(nbytes))
            except BudgetError:
                if one:
                    nbytes = _joint_bytes([self._cost(one)], self._encoder.tower.text_width)
                raise _lacking(self._plan, nbytes, one.tiling.tokens if one else 0) from None
            yield


def _lacking(plan: Plan, nbytes: int, tokens: int) -> BudgetError:
    budget = plan.needs.smallest_budget(tokens + plan.required_context, nbytes)
    if budget <= plan.budget_bytes:  # other requests hold the memory
        budget = plan.budget_bytes + nbytes + -(plan.budget_bytes + nbytes) % (1 << 20)
    return BudgetError(
        f"reading this image takes {format_size(nbytes)}, which the budget cannot spare; use "
        f"{spell(plan.needs.option, in_mib(budget))}, a smaller image, "
        f"or a lower {spell('image_tokens')}",
        budget,
    )


def _encode(
    one: _Shown, encoder: Encoder, ledger: Ledger, require_open: Progress, progress: Progress
) -> list[Floats]:
    from ouzel.images import decoding

    def watch(share: float) -> None:
        require_open(share)
        progress(share)

    def require_unchanged() -> None:
        if one.image.digest() != one.content:
            raise ImageError("changed while the request waited", "send it again")

    try:
        require_unchanged()
        views = decoding.views(one.image, one.tiling)
        require_unchanged()
    except ImageError as error:
        raise error.at(one.image.place) from None
    release_free_memory()
    return encoder.encode(views, ledger, watch)


def _joint_bytes(costs: list[ImageCost], width: int) -> int:
    """What the smallest steps need. One may hold the ends of two images, and some between."""
    values = sorted(cost.values_bytes for cost in costs)
    values_bytes = min(sum(values), sum(values[-2:]) + 4 * SMALLEST_STEP.rows * width)
    return values_bytes + max((cost.working_bytes for cost in costs), default=0)
