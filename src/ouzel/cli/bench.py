"""`ouzel bench`: speed at each budget, beside the hardware's limit."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ouzel.cli.options import MODEL_HELP, machine_options
from ouzel.errors import RequestError
from ouzel.llm.config import EngineConfig

if TYPE_CHECKING:
    from ouzel.diagnostics.bench.results import Report

_MOST_MINUTES = 24 * 60


def _count(
    flag: str, default: int, text: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(flag, metavar="N", default=default, help=f"{text} Default: {default}.")


@click.command(short_help="Measure speed at each budget.", epilog=MODEL_HELP)
@click.argument("model", required=False)
@click.option(
    "--memory", metavar="SIZE", multiple=True, help="A budget. May be repeated. Default: a few."
)
@click.option("--context", metavar="N", type=int, help="Most tokens. Default: those of the run.")
@machine_options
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
@click.option("--trace", metavar="FILE", help="Report on a trace. With MODEL, record it first.")
@click.option("--json", "as_json", is_flag=True, help="Print one object in place of the tables.")
def bench(
    model: str | None, memory: tuple[str, ...], trace: str | None, as_json: bool, **options: Any
) -> None:
    """Measure this machine's hardware, and how near to its limit MODEL runs at each budget.

    With --trace, report on the routes that a command has recorded; that needs no MODEL.
    """
    from ouzel.diagnostics.bench.routes import analyse
    from ouzel.diagnostics.bench.routes_table import format_routes
    from ouzel.diagnostics.bench.table import format_report
    from ouzel.sizes import parse_size
    from ouzel.tracing import read_trace

    budgets = list({parse_size(size) for size in memory})
    if trace is not None:
        trace = os.path.expanduser(trace)  # noqa: PTH111 (pathlib may raise)
    if model is None and trace is None:
        raise click.UsageError("give a MODEL to measure, or --trace FILE to report on")
    if model is not None and trace is not None and os.path.lexists(trace):
        raise click.UsageError(f"{trace} exists; leave MODEL out to report on it, or name another")

    figures, texts = {}, []
    if model is not None:
        report = _measure(model, budgets, trace=trace, **options)
        figures, texts = asdict(report), [format_report(report)]
    if trace is not None:
        routes = analyse(read_trace(Path(trace)), budgets)
        figures = asdict(routes) if model is None else figures | {"routes": asdict(routes)}
        texts.append(format_routes(routes))
    print(json.dumps(figures) if as_json else "\n\n".join(texts), flush=True)


def _measure(model: str, budgets: list[int], minutes: float | None, **options: Any) -> "Report":
    from ouzel.cli.fetching import fetch
    from ouzel.diagnostics.bench.measuring import measure
    from ouzel.diagnostics.bench.workload import Workload

    workload = Workload(**{field.name: options.pop(field.name) for field in fields(Workload)})
    _check_minutes(minutes, len(budgets))
    config = EngineConfig.from_options(options)
    if (context := config.context or workload.context_tokens) < workload.context_tokens:
        raise RequestError(
            f"the prompt and the answer take {workload.context_tokens} tokens, and the context "
            f"holds {context}; raise --context, or leave it out"
        )
    return measure(fetch(model), replace(config, context=context), workload, budgets, minutes)


def _check_minutes(minutes: float | None, budget_count: int) -> None:
    if minutes is None:
        return
    if not 0 < minutes <= _MOST_MINUTES:
        raise RequestError(f"--minutes must be over 0 and at most {_MOST_MINUTES}, not {minutes:g}")
    if budget_count > 1:
        raise click.UsageError("--minutes runs at one budget, so give --memory only once")
