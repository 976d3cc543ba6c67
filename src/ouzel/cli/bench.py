"""`ouzel bench`: speed at each budget, beside the hardware's limit."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from ouzel.cli.options import loading_options
from ouzel.errors import RequestError

_MOST_MINUTES = 24 * 60


def _count(
    flag: str, default: int, text: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(flag, metavar="N", default=default, help=f"{text} Default: {default}.")


@click.command(short_help="Measure speed at each budget.")
@click.argument("model")
@click.option(
    "--memory", metavar="SIZE", multiple=True, help="A budget. May be repeated. Default: a few."
)
@click.option("--context", metavar="N", type=int, help="Most tokens. Default: those of the run.")
@loading_options
@_count("--prompt-tokens", 128, "The prompt's length.")
@_count("--warmup-tokens", 16, "Tokens to decode before timing.")
@_count("--decode-tokens", 64, "Tokens to decode and time.")
@click.option("--seed", metavar="S", default=1, help="For sampling. Default: 1.")
@click.option(
    "--minutes",
    metavar="N",
    type=float,
    help="Decode for so long, to see if the machine throttles.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one object in place of the tables.")
def bench(
    model: str,
    memory: tuple[str, ...],
    context: int | None,
    threads: int | None,
    mirror: tuple[str, ...],
    minutes: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure this machine's disk and RAM, and how near to their limit MODEL runs at each budget.

    MODEL is a .gguf file, a checkpoint folder, or a Hugging Face id (ORG/NAME[:QUANT]).
    """
    from ouzel.bench.measuring import measure
    from ouzel.bench.settings import Loading, Workload
    from ouzel.bench.table import format_report
    from ouzel.engine.options import require_integer
    from ouzel.hub import locate
    from ouzel.memory.limits import choose_threads
    from ouzel.memory.sizes import parse_size
    from ouzel.models import check_config

    device, kv_type = options.pop("device"), options.pop("kv_type")
    workload, budgets = Workload(**options), {parse_size(size) for size in memory}
    _check_minutes(minutes, len(budgets))
    if threads is not None:
        require_integer("threads", threads, 1)
    if context is not None and context < workload.context_tokens:
        raise RequestError(
            f"the prompt and the answer take {workload.context_tokens} tokens, and the context "
            f"holds {context}; raise --context, or leave it out"
        )
    loading = Loading(
        path=locate(model, check_config),
        threads=choose_threads(threads),
        context=context or workload.context_tokens,
        mirrors=mirror,
        device=device,
        kv_type=kv_type,
    )
    report = measure(loading, workload, list(budgets), minutes)
    print(json.dumps(asdict(report)) if as_json else format_report(report), flush=True)


def _check_minutes(minutes: float | None, budget_count: int) -> None:
    if minutes is None:
        return
    if not 0 < minutes <= _MOST_MINUTES:
        raise RequestError(f"--minutes must be over 0 and at most {_MOST_MINUTES}, not {minutes:g}")
    if budget_count > 1:
        raise click.UsageError("--minutes runs at one budget, so give --memory only once")
