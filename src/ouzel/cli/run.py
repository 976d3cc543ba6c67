"""`ouzel run`: one answer."""

import json
from dataclasses import asdict
from typing import Any

import click

from ouzel.cli.options import (
    MODEL_HELP,
    open_with,
    opening_messages,
    refuse_beside_raw,
    shared_options,
)
from ouzel.cli.reading import has_other_input, read_prompt, read_schema, schema_option

_JSON_KEYS = ("text", "reasoning", "tokens", "finish_reason", "stats")


@click.command(short_help="Answer one prompt.", epilog=MODEL_HELP)
@shared_options
@click.argument("prompt", required=False)
@click.option("--file", metavar="FILE", help="Read the prompt from FILE, or add FILE after PROMPT.")
@schema_option
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, with no chat template.")
@click.option("--json", "as_json", is_flag=True, help="Print one object, with tokens and stats.")
def run(
    model: str,
    prompt: str | None,
    file: str | None,
    schema: str | None,
    system: str | None,
    raw: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Answer PROMPT with MODEL. Piped or redirected input is added after it."""
    from ouzel.cli import display

    think, effort = options["think"], options["reasoning_effort"]
    refuse_beside_raw(raw, system, think, options["chat_template"], effort)
    if schema == "-" and (file == "-" or (prompt is None and file is None)):
        raise click.UsageError("the schema and the prompt cannot both come from standard input")
    paths = [] if file is None else [file]
    if has_other_input(file, schema):
        paths.append("-")
    options["schema"] = None if schema is None else read_schema(schema)
    text = "\n\n".join(filter(None, [prompt, *map(read_prompt, paths)]))
    if not text:
        raise click.UsageError("there is no prompt in PROMPT, --file or standard input")
    request = text if raw else [*opening_messages(system), {"role": "user", "content": text}]

    loaded, generating = open_with(model, options)
    with loaded:
        if options["prompt_cache"] is None:
            loaded.engine.core.scheduler.expect_one_request()
        answer = display.show_answer(loaded, request, generating, echo=not as_json)
    if as_json:
        keys = (*_JSON_KEYS, "notice") if answer.notice else _JSON_KEYS
        print(json.dumps({key: asdict(answer)[key] for key in keys}), flush=True)
        if answer.notice or (answer.reasoning and not answer.text):
            display.explain_cut(answer)
    else:
        display.show_ending(answer, loaded)
