"""`ouzel bench`: speed at each budget, beside the hardware's limit."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from ouzel.cli.options import MODEL_HELP, flags_of, machine_options
from ouzel.diagnostics.bench.workload import Workload
from ouzel.errors import RequestError
from ouzel.llm.config import EngineConfig
from ouzel.options import check_options, flag, options_of
from ouzel.sizes import parse_size


@click.command(short_help="Measure speed at each budget.", epilog=MODEL_HELP)
@click.argument("model", required=False)
@click.option(
    "--memory", metavar="SIZE", multiple=True, help="A budget. May be repeated. Default: a few."
)
@click.option("--context", metavar="N", type=int, help="Most tokens. Default: those of the run.")
@machine_options
@flags_of(Workload)
@click.option("--trace", metavar="FILE", help="Report on a trace. With MODEL, record it first.")
@click.option("--json", "as_json", is_flag=True, help="Print one object in place of the tables.")
def bench(
    model: str | None, memory: tuple[str, ...], trace: str | None, as_json: bool, **options: Any
) -> None:
    """Measure this machine's hardware, and how near to its limit MODEL runs at each budget.

    With --trace, report on the routes that a command has recorded; that needs no MODEL.
    """
    from ouzel.diagnostics.bench.routes import analyse
    from ouzel.diagnostics.bench.table import format_report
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
        from ouzel.cli.fetching import fetch
        from ouzel.diagnostics.bench.measuring import measure

        config, workload = _split_options(options | {"trace": trace})
        if workload.minutes and len(budgets) > 1:
            raise click.UsageError("--minutes runs at one budget, so give --memory only once")
        report = measure(fetch(model), config, workload, budgets)
        figures, texts = asdict(report), [format_report(report)]
    if trace is not None:
        routes = analyse(read_trace(Path(trace)), budgets)
        figures = asdict(routes) if model is None else figures | {"routes": asdict(routes)}
        texts.append(str(routes))
    print(json.dumps(figures) if as_json else "\n\n".join(texts), flush=True)


def _split_options(options: dict[str, Any]) -> tuple[EngineConfig, Workload]:
    own = {name: options.pop(name) for name in options_of(Workload)}
    workload = Workload(**check_options(Workload, own, flag))
    config = EngineConfig.from_options(options)
    if (context := config.context or workload.context_tokens) < workload.context_tokens:
        raise RequestError(
            f"the prompt and the answer take {workload.context_tokens} tokens, and the context "
            f"holds {context}; raise --context, or leave it out"
        )
    return replace(config, context=context), workload
