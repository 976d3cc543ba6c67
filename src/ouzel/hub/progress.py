"""The callbacks by which a front vets a download and follows its progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from ouzel.formats import Checkpoint


@dataclass(frozen=True)
class Download:
    name: str
    total_bytes: int
    missing_bytes: int
    free_bytes: int


# Gets what is known of a model before its weights are fetched. It may raise to refuse the model.
Check = Callable[[Checkpoint], None]
# A progress callback. It gets the bytes saved so far, and any activity other than fetching.
Report = Callable[[int, str], None]
# A context around a download, entered only if bytes are missing. It may raise to decline.
Watch = Callable[[Download], AbstractContextManager[Report]]


@contextmanager
def plain_bar(download: Download) -> Iterator[Report]:
    """The hub client's progress bar, which `HF_HUB_DISABLE_PROGRESS_BARS` turns off."""
    from huggingface_hub.utils.tqdm import tqdm

    total, saved = download.total_bytes, download.total_bytes - download.missing_bytes
    with tqdm(  # type: ignore[no-untyped-call]
        desc=download.name, total=total, initial=saved, unit="B", unit_scale=True, disable=None
    ) as bar:

        def report(saved_bytes: int, activity: str) -> None:
            bar.set_postfix_str(activity, refresh=False)
            bar.update(saved_bytes - bar.n)

        yield report
