"""`ouzel batch`: many requests from a file."""

import csv
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ouzel.cli.options import MODEL_HELP, refuse_beside_raw, shared_options, split_options
from ouzel.cli.reading import read_schema, schema_option
from ouzel.errors import OuzelError
from ouzel.llm.config import EngineConfig
from ouzel.llm.thinking import should_think
from ouzel.signals import exit_on_termination

if TYPE_CHECKING:
    from ouzel.batch.job import Job
    from ouzel.batch.running import Executor

_KEPT_OPTIONS = ("chat_format", "chat_template", "image_tokens")  # they change answers


def _labels(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        return tuple(label.strip() for label in next(csv.reader([text], skipinitialspace=True)))
    except csv.Error:
        raise click.BadParameter("give labels on one line, such as yes,no") from None


@click.command(short_help="Answer a file of requests, many at a time.", epilog=MODEL_HELP)
@shared_options
@click.argument("file", metavar="IN")
@click.option(
    "-o", "--output", metavar="OUT", required=True, help="The results: .jsonl, .csv, .tsv or .xlsx."
)
@click.option("--template", metavar="TEXT", help="A prompt from columns: 'Summarize: {text}'.")
@click.option(
    "--image",
    multiple=True,
    metavar="COLUMN",
    help="The column with each row's image: a path, from IN's folder. May be repeated.",
)
@schema_option
@click.option("--choices", metavar="A,B", callback=_labels, help="Answer with one of these labels.")
@click.option("--raw", is_flag=True, help="Continue each prompt as it is, with no chat template.")
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), help="Do the first N, and estimate the rest."
)
@click.option("--encoding", metavar="NAME", help="Of IN, such as cp1252. Default: Unicode.")
@click.option("--header", metavar="LINE", type=click.IntRange(1), help="Where a table's header is.")
@click.option("--sheet", metavar="NAME", help="Of a workbook. Default: the one with the columns.")
@click.option("--id", metavar="COLUMN", help="The column or key that has each row's id.")
@click.option("--ray", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or auto.")
def batch(
    model: str,
    file: str,
    output: str,
    limit: int | None,
    encoding: str | None,
    header: int | None,
    sheet: str | None,
    ray: str | None,
    **options: Any,
) -> None:
    """Answer each request in IN, which is JSON Lines, CSV or .xlsx, with MODEL.

    OUT gets the results in order: beside the columns of IN if it is .csv, .tsv or .xlsx, and else
    in OpenAI's Batch format. If the job is stopped or IN has grown, the same command goes on with
    it. It also redoes the rows that failed or were cut, if they now have more room.
    """
    from ouzel.batch.migration import migrate
    from ouzel.batch.running import JobRun
    from ouzel.batch.source import Input
    from ouzel.batch.table_results import open_results
    from ouzel.cli import batch_display
    from ouzel.formats.source import expand_home

    path, target = expand_home(file), expand_home(output)
    job, config = _job_of(options, path.absolute().parent)
    if ray is not None and config.trace:
        raise click.UsageError("--trace records one engine, so it has no use with --ray")
    if output == "-" or (target.exists() and path.exists() and target.samefile(path)):
        raise click.UsageError("-o must be a file of its own, from which the job can go on")
    source = Input(
        path,
        job.template,
        encoding,
        header,
        id_name=job.id,
        image_names=job.image,
        sheet=sheet,
        scratch=target.parent,
    )

    with closing(source), closing(_executor(model, ray, config.speculate)) as executor:
        exit_on_termination()  # after Ray has set its own signal handlers
        flags = job.flags() | {"kv_type": config.kv_type, "encoding": encoding}
        flags |= {name: value for name in _KEPT_OPTIONS if (value := getattr(config, name))}
        identity = {
            **source.identity(),
            "model": executor.fingerprint(),
            "flags": flags,
            "now": datetime.now().isoformat(),
        }
        # The executor closes first, which leaves its memory for writing a spreadsheet.
        with closing(open_results(target, identity, source, job)) as results, closing(executor):
            migrate(results, source)
            run = JobRun(source, results, job, config, limit)
            run.dry_run()
            if run.left.requests:
                run.start(executor)
                batch_display.work_with_progress(run, executor)
    batch_display.show_ending(run)
    counts = results.counts
    if counts.errors:
        failed = "every request has" if counts.errors == counts.lines else "some requests have"
        raise OuzelError(f"{failed} failed; {target} has the cause of each")
    if counts.broken_json:
        raise OuzelError("some answers end before their JSON does; give them room, or check --stop")


def _job_of(options: dict[str, Any], folder: Path) -> tuple["Job", EngineConfig]:
    """Split the command's options into the job and the engine's config."""
    from ouzel.batch.job import Job, Template
    from ouzel.llm.classifying import check_labels

    names = ("template", "schema", "choices", "raw", "system", "think")
    template, schema, choices, raw, system, think = map(options.pop, names)
    effort = options.pop("reasoning_effort")
    refuse_beside_raw(raw, system, think, options["chat_template"], effort)
    reasons = should_think(think, effort)
    if choices is not None and (schema is not None or reasons):
        other = "--think" if think else "--reasoning-effort" if reasons else "--schema"
        raise click.UsageError(f"--choices answers with a label alone, so {other} has no use")
    id_name, image = options.pop("id"), options.pop("image")
    if raw and image:
        raise click.UsageError("--image needs the chat template, which --raw turns off")
    config, generating = split_options(options)
    if "stop" in generating:
        generating["stop"] = list(generating["stop"])  # as JSON has it
    job = Job(
        template=None if template is None else Template(template, has_images=bool(image)),
        image=image,
        folder=folder,
        id=id_name,
        choices=None if choices is None else check_labels(choices),
        schema=None if schema is None else read_schema(schema),
        system=system,
        think=think,
        reasoning_effort=effort,
        raw=raw,
        options=generating,
    )
    return job, config


def _executor(model: str, address: str | None, speculate: str) -> "Executor":
    from ouzel.batch.executor import LocalExecutor
    from ouzel.cli.fetching import fetch

    if address is None:
        return LocalExecutor(model, fetch(model, speculate))
    try:
        from ouzel.batch.cluster import RayExecutor
    except ImportError as error:
        remedy = "run pip install '.[ray]' in Ouzel's folder"
        raise OuzelError(f"--ray needs the package {error.name}; {remedy}") from None
    return RayExecutor(model, address)
