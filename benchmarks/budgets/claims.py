"""What must hold in a budget. Each function measures one claim, and shows it beside its target."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks import targets
from benchmarks.budgets.metering import Bench, Run
from ouzel.sizes import format_size

SHORT_PROMPT = 32
DECODE_TOKENS = 64  # after a long prompt's own token
SETTLED = 129, 256  # the tokens over which sampled decode is counted
LOGIT_ROWS = 8  # few, as the meter counts the array that the caller is handed
STARTS = 5
PHOTO_SIZE, PHOTO_TOKENS = (4000, 3000), 19 * 14  # as Gemma sees it
ALIGNMENT_BYTES = 3 * 8192  # at most, around the three ranges of an expert: gate, up and down


def ready_within(bench: Bench, seconds: float) -> None:
    """From the start of a process to its end, with only the tokenizer and the plan between."""
    runs = [bench.plan() for _ in range(STARTS)]
    times = [run.report["seconds"] for run in runs]
    print(f"    smallest budget {format_size(runs[-1].result['smallest_bytes'])}")
    figure = f"tokenizer and plan in {median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
    targets.show(figure, f"{seconds} s", median(times) <= seconds)


def answers_long_prompt(bench: Bench, budget: str, prompt_tokens: int) -> Run:
    return bench.generate(budget, prompt_tokens, 1 + DECODE_TOKENS)


def trunk_stays_resident(bench: Bench, budget: str, prompt_tokens: int) -> None:
    """Decoding then reads nothing but experts: those that miss the cache, and wrong prefetches.

    The first step is shown apart: before it runs, it reads back the trunk that the prompt borrowed.
    """
    run, anatomy = answers_long_prompt(bench, budget, prompt_tokens), bench.anatomy
    misses = anatomy.layers * anatomy.experts_per_token * (1 - run.result["stats"]["hit_rate"])
    limit = misses * (anatomy.expert_bytes + ALIGNMENT_BYTES)
    limit += run.unused_bytes_a_token(3, 1 + DECODE_TOKENS)
    print(f"    the first step of decoding reads {run.bytes_a_token(2, 2) / 1e6:.1f} MB")
    read = run.bytes_a_token(3, 1 + DECODE_TOKENS)
    target = f"{limit / 1e6:.1f} MB, the missed and the wrongly prefetched experts, and no trunk"
    targets.show(f"later steps read {read / 1e6:.1f} MB a token", target, read <= limit)


def prompt_reads(bench: Bench, budget: str, prompt_tokens: int, files: float) -> None:
    """Counts the whole process, with its loading."""
    run = bench.generate(budget, prompt_tokens, tokens=1)
    share = run.report["read_bytes"] / bench.path.stat().st_size
    targets.show(f"the process reads {share:.3f} times the file", files, 0 < share <= files)


def sampled_decode_reads(bench: Bench, budget: str, megabytes: float) -> None:
    first, last = SETTLED
    for seed in bench.seeds:
        run = bench.generate(budget, SHORT_PROMPT, last, seed)
        read, speed = run.bytes_a_token(first, last) / 1e6, run.tokens_a_second(first, last)
        figure = f"seed {seed}, tokens {first} to {last}: {speed:.2f} tokens/s, {read:.1f} MB each"
        is_counted = run.bytes_a_token(1, last) > 0  # some file systems report no reads
        targets.show(figure, f"{megabytes} MB", is_counted and read <= megabytes)


def same_tokens_as_resident(bench: Bench, budget: str, resident: str, tokens: int) -> None:
    streamed, held = (bench.generate(size, SHORT_PROMPT, tokens) for size in (budget, resident))
    read = held.bytes_a_token(1, tokens) * tokens
    figure = f"{read / 1e6:.1f} MB read at {resident} after loading"
    targets.show(figure, "less than an expert", read < bench.anatomy.expert_bytes)
    _show_agreement([streamed, held])


def same_tokens(bench: Bench, budgets: Sequence[str], layers: int, tokens: int) -> None:
    runs = [bench.generate(budget, SHORT_PROMPT, tokens) for budget in budgets]
    found, trunk = bench.anatomy.layers, bench.anatomy.trunk_bytes
    read = min(run.report["read_bytes"] for run in runs)
    targets.show(
        f"{found} layers, and at least {read / 1e9:.2f} GB read in each run",
        f"{layers}, and their trunk of {trunk / 1e9:.2f} GB",
        found == layers and read >= trunk,
    )
    _show_agreement(runs)


def same_tokens_about_photo(bench: Bench, budgets: Sequence[str], tokens: int) -> None:
    """The photo is blurred noise, which makes a JPEG of the size that a phone's has."""
    pixels = np.random.default_rng(0).integers(256, size=(600, 800, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder, "photo.jpg")
        Image.fromarray(pixels).resize(PHOTO_SIZE).save(photo, quality=85)
        print(f"    a JPEG of 12 megapixels and {photo.stat().st_size / 1e6:.1f} MB")
        runs = [bench.describe(budget, photo, tokens) for budget in budgets]
    length = min(run.result["stats"]["prompt_tokens"] for run in runs)
    target = f"over the photo's {PHOTO_TOKENS}"
    targets.show(f"the prompt has {length} tokens", target, length > PHOTO_TOKENS)
    _show_agreement(runs)


def same_logits(bench: Bench, budgets: Sequence[str], experts: int) -> None:
    """The experts are counted from the bytes that all the layers read together."""
    results, anatomy = [], bench.anatomy
    for budget in budgets:
        results.append(result := bench.logits(budget, LOGIT_ROWS).result)
        read = result["token_bytes"] / anatomy.expert_bytes / anatomy.layers
        figure = f"one cold token, in {result['token_seconds']:.2f} s, reads {read:.2f} experts"
        targets.show(f"{figure} a layer", f"at least {experts}", read >= experts)
    digests = [result["digest"] for result in results]
    targets.show(
        f"logits of {LOGIT_ROWS} tokens hash to {' and '.join(text[:12] for text in digests)}",
        "the same, finite and not flat",
        len(set(digests)) == 1 and all(result["are_sound"] for result in results),
    )


def _show_agreement(runs: Sequence[Run]) -> None:
    columns = list(zip(*(run.result["tokens"] for run in runs), strict=True))
    same = sum(len(set(column)) == 1 for column in columns)
    targets.show(f"{same} of {len(columns)} tokens are the same", "all", same == len(columns))
