"""`ouzel plan`: whether a model will run here, and how fast, before it is downloaded."""

import json
from dataclasses import asdict
from typing import Any

import click

from ouzel.cli.options import MODEL_HELP, flags_of, machine_options
from ouzel.llm.config import EngineConfig

_RUN_MODULES = ("ouzel.llm.loading", "ouzel.cli.entry", "ouzel.cli.display", "ouzel.cli.fetching")


@click.command(short_help="Show where the memory would go, and the speed.", epilog=MODEL_HELP)
@click.argument("model")
@click.option("--memory", metavar="SIZE", help="The budget to plan for. Default: a safe share.")
@click.option("--context", metavar="N", type=int, help="The conversation's tokens. Default: 256.")
@machine_options
@flags_of(EngineConfig, "image_tokens")
@click.option("--json", "as_json", is_flag=True, help="Print one object in place of the report.")
def plan(model: str, as_json: bool, **options: Any) -> None:
    """Show the smallest budget for MODEL, where memory would go, and the speeds to expect here.

    It loads no weights. Of a model that is not downloaded, it fetches only the headers.
    """
    from ouzel.diagnostics.plan.dry_run import estimate_plan
    from ouzel.diagnostics.plan.report import format_plan
    from ouzel.hub import model_headers

    config = EngineConfig.from_options(options)
    with model_headers(model) as headers:
        report = estimate_plan(headers, config, _RUN_MODULES)
    print(json.dumps(asdict(report)) if as_json else format_plan(report), flush=True)
