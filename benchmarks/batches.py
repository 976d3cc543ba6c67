"""What a batch gains: python -m benchmarks.batches PEER TWINS [ROW ...]

Each side of a round is a fresh process, and the sides alternate. Loading is not timed.
"""

import itertools
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ouzel
from benchmarks import granite, targets
from benchmarks.arguments import RowParser
from benchmarks.budgets.anatomy import read_anatomy
from benchmarks.speed.peer import Flags, combinations
from benchmarks.twin.folder import TwinFolder
from ouzel.child import Child
from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.memory.limits import default_threads
from ouzel.sizes import format_size, parse_size

_Result = TypeVar("_Result")

ROWS = {"gemma": ("answers", "labels"), "granite": ("short", "together")}
RESIDENT = "17GiB"
SEQUENCES, PROMPT_TOKENS, ANSWER_TOKENS = 16, 128, 128  # against llama-batched-bench
PEER_GRID = {"--flash-attn": ["on", "off"], "-": ["--repack", "--no-repack"]}

ASKS = ("Explain", "Describe", "Write a poem about", "Tell a story about", "List facts about",
        "Give the history of", "Write a riddle about", "Teach a child about")  # fmt: skip
TOPICS = (
    "volcanoes", "bread", "chess", "tides", "bicycles", "inflation", "owls", "the violin", "glass",
    "vaccines", "maps", "coffee", "bridges", "comets", "elections", "bees", "paper", "radio",
    "salt", "glaciers", "trains", "sleep", "clocks", "whales", "cotton", "lightning", "libraries",
    "tennis", "rivers", "compilers", "mushrooms", "sailing",
)  # fmt: skip


@dataclass(frozen=True)
class Run:
    seconds: float  # a request
    disk_bytes: float  # a request
    answers: list[Any]
    peak_bytes: int
    decode_speed: float  # in tokens a second, from the end of the last prompt


def run(path: str, budget: str, prompts: list[Any], is_batch: bool, **options: Any) -> Run:
    """In a child."""
    with ouzel.load(path, memory=budget, device="cpu", speculate="off") as model:
        last_prompt = [0.0, 0]

        def progress(done: int, total: int) -> None:
            last_prompt[:] = time.perf_counter(), model.engine.activity().generated_tokens

        if "choices" not in options:
            options |= {"progress": progress if len(prompts) == SEQUENCES else None, **SAMPLING}
        before, began = model.engine.counters(), time.perf_counter()
        if is_batch:
            answers = list(model.batch(prompts, **options))
        else:
            answer = model.chat if isinstance(prompts[0][0], dict) else model.generate
            answers = [answer(prompt, **options) for prompt in prompts]
        ended, disk_bytes = time.perf_counter(), model.engine.counters().since(before).disk_bytes
    later_tokens = sum(len(answer.tokens) for answer in answers) - last_prompt[1]
    return Run(
        (ended - began) / len(prompts),
        disk_bytes / len(prompts),
        [(answer.tokens, answer.probabilities) for answer in answers],
        max(answer.stats.peak_memory_bytes for answer in answers),
        later_tokens / (ended - last_prompt[0]),
    )


def fresh(*arguments: Any, **options: Any) -> Run:
    with Child(partial, partial(run, *arguments, **options)) as child:
        return child.call(partial.__call__)


def alternate(rounds: int, *sides: Callable[[], _Result]) -> list[list[_Result]]:
    """[round][side]"""
    order = list(range(len(sides)))
    results = [{i: sides[i]() for i in (order[::-1] if n % 2 else order)} for n in range(rounds)]
    return [[result[i] for i in order] for result in results]


def show(what: str, ratios: Sequence[float], target: float, *, is_most: bool = False) -> None:
    middle = statistics.median(ratios)
    figure = f"{what}: {middle:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    targets.show(figure, target, middle <= target if is_most else middle >= target)


def describe(name: str, runs: Sequence[Run], budget: str) -> None:
    seconds = statistics.median(one.seconds for one in runs)
    read = format_size(statistics.median(one.disk_bytes for one in runs))
    peak = max(one.peak_bytes for one in runs)
    print(f"  {name}: {3600 / seconds:,.0f} an hour, {read} read for each")
    targets.show(f"its peak: {peak >> 20:,} MiB", budget, peak <= parse_size(budget))


def random_prompts(path: Path, count: int, length: int) -> list[list[int]]:
    tokens = read_anatomy(path).ordinary_tokens
    return [random.Random(seed).choices(tokens, k=length) for seed in range(count)]


def against_one_at_a_time(
    path: str, budget: str, prompts: list[Any], sample: int, rounds: int
) -> list[list[Run]]:
    stride, options = len(prompts) // sample, {"max_tokens": 32, "seed": 1}
    pairs = alternate(
        rounds,
        lambda: fresh(path, budget, prompts, True, **options),
        lambda: fresh(path, budget, prompts[::stride], False, **options),
    )
    for name, runs in zip(("batch", "one at a time"), zip(*pairs, strict=True), strict=True):
        describe(name, runs, budget)
    are_same = all(many.answers[::stride] == one.answers for many, one in pairs)
    targets.show("the answers of the sample", "the same", are_same)
    return pairs


def gemma_answers(path: Path, rounds: int) -> None:
    pairs = against_one_at_a_time(str(path), "4GiB", random_prompts(path, 64, 100), 8, rounds)
    show("disk bytes", [a.disk_bytes / b.disk_bytes for a, b in pairs], 0.5, is_most=True)
    show("speed", [one.seconds / many.seconds for many, one in pairs], 1.5)


def gemma_labels(path: Path, rounds: int) -> None:
    documents, labels = random_prompts(path, 16, 500), ["positive", "negative", "neutral"]
    sides = (
        partial(fresh, str(path), size, documents, True, choices=labels)
        for size in ("4GiB", RESIDENT)
    )
    pairs = alternate(rounds, *sides)
    describe("streamed", [streamed for streamed, _ in pairs], "4GiB")
    describe("resident", [resident for _, resident in pairs], RESIDENT)
    targets.show("the probabilities", "the same", all(a.answers == b.answers for a, b in pairs))
    show("share of the resident speed", [b.seconds / a.seconds for a, b in pairs], 0.9)


def granite_short(rounds: int) -> None:
    texts = [f"{ask} {topic}." for ask, topic in itertools.product(ASKS, TOPICS)]
    random.Random(0).shuffle(texts)
    chats = [[{"role": "user", "content": text}] for text in texts]
    pairs = against_one_at_a_time(granite.HUB_ID, "1GiB", chats, 16, rounds)
    show("speed", [one.seconds / many.seconds for many, one in pairs], 6)


def words_of(flags: dict[str, Any]) -> list[str]:
    """The name "-" stands for a flag that takes no value."""
    return [str(word) for pair in flags.items() for word in pair if word != "-"]


def peer_speeds(peer: Path, path: Path, flags: Flags) -> tuple[float, float]:
    """Of decoding, and of all tokens."""
    context = SEQUENCES * (PROMPT_TOKENS + ANSWER_TOKENS)
    sizes = {"-npl": SEQUENCES, "-npp": PROMPT_TOKENS, "-ntg": ANSWER_TOKENS, "-c": context}
    own = {"-m": path, "-t": default_threads(), "--load-mode": "none", "--output-format": "jsonl"}
    command = [peer / "bin/llama-batched-bench", *words_of(sizes | own | flags)]
    ended = subprocess.run(command, capture_output=True, check=True)
    (result,) = (json.loads(line) for line in ended.stdout.splitlines() if line.startswith(b"{"))
    return result["speed_tg"], result["speed"]


def granite_together(peer: Path, rounds: int) -> None:
    path = granite.gguf_path(peer, "Q4_K_M")
    flags = max(combinations(PEER_GRID), key=partial(peer_speeds, peer, path))
    prompts = random_prompts(path, SEQUENCES, PROMPT_TOKENS)

    def our_speeds() -> tuple[float, float]:
        ours = fresh(str(path), "2GiB", prompts, True, max_tokens=ANSWER_TOKENS + 1, seed=1)
        return ours.decode_speed, (PROMPT_TOKENS + ANSWER_TOKENS) / ours.seconds

    pairs = alternate(rounds, our_speeds, partial(peer_speeds, peer, path, flags))
    print(f"  llama.cpp's best flags: {' '.join(words_of(flags))}")
    for index, what in enumerate(("decoding", "prompts and decoding")):
        ours, theirs = ([pair[side][index] for pair in pairs] for side in (0, 1))
        speeds = f"{statistics.median(ours):.0f} against {statistics.median(theirs):.0f} tokens/s"
        show(f"{what}, {speeds}", [a / b for a, b in zip(ours, theirs, strict=True)], 1.3)


def main() -> None:
    parser = RowParser("benchmarks.batches", __doc__, ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_rows()
    twin = partial(TwinFolder(args.twins, args.peer).get, "gemma")
    rows = {
        "gemma/answers": lambda: gemma_answers(twin(), args.rounds),
        "gemma/labels": lambda: gemma_labels(twin(), args.rounds),
        "granite/short": lambda: granite_short(args.rounds),
        "granite/together": lambda: granite_together(args.peer, args.rounds),
    }
    for name, measure in rows.items():
        if name in args.rows or name.split("/")[0] in args.rows:
            print(name, flush=True)
            measure()


if __name__ == "__main__":
    from benchmarks import batches  # by which name a child can find `run`

    batches.main()
    targets.finish()
