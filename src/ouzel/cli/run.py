"""`ouzel run`: one answer."""

import json
from dataclasses import asdict
from pathlib import Path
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
from ouzel.images.source import MOST_FILE_BYTES, Image, is_url

_JSON_KEYS = ("text", "reasoning", "tokens", "finish_reason", "stats")


@click.command(short_help="Answer one prompt.", epilog=MODEL_HELP)
@shared_options
@click.argument("prompt", required=False)
@click.option("--file", metavar="FILE", help="Read the prompt from FILE, or add FILE after PROMPT.")
@click.option(
    "--image",
    "images",
    multiple=True,
    metavar="FILE",
    help="Show the model an image before PROMPT. May be repeated.",
)
@schema_option
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, with no chat template.")
@click.option("--json", "as_json", is_flag=True, help="Print one object, with tokens and stats.")
def run(
    model: str,
    prompt: str | None,
    file: str | None,
    images: tuple[str, ...],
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
    if raw and images:
        raise click.UsageError("--image needs the chat template, which --raw turns off")
    if schema == "-" and (file == "-" or (prompt is None and file is None)):
        raise click.UsageError("the schema and the prompt cannot both come from standard input")
    paths = [] if file is None else [file]
    if has_other_input(file, schema):
        paths.append("-")
    options["schema"] = None if schema is None else read_schema(schema)
    text = "\n\n".join(filter(None, [prompt, *map(read_prompt, paths)]))
    if not text and not images:
        raise click.UsageError("there is no prompt in PROMPT, --file or standard input")
    content = [*map(_image_part, images), text] if images else text
    messages: list[dict[str, Any]] = [
        *opening_messages(system),
        {"role": "user", "content": content},
    ]
    request = text if raw else messages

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


def _image_part(name: str) -> Image:
    """The file is opened now, so that a typo waits for no model. A pipe can be read only once."""
    if is_url(name):
        raise click.UsageError("--image takes a file, and fetches no URL; save the image first")
    with (path := Path(name)).open("rb") as file:
        return Image(path if path.is_file() else file.read(MOST_FILE_BYTES + 1), name)
