"""What `ouzel list` shows."""

import textwrap
from typing import Any

from ouzel.cli.fetching import check_model
from ouzel.errors import OuzelError
from ouzel.formats import open_checkpoint
from ouzel.hub import SHORT_NAMES, StoredModel
from ouzel.hub.contents import SOURCE, cached_models
from ouzel.hub.ollama import refuse_ollama_variant
from ouzel.hub.programs import program_models
from ouzel.models.text_model import is_assistant
from ouzel.sizes import format_size

ListedModel = dict[str, Any]  # an object of `ouzel list --json`

_SHORT_NAME_OF = {str(model): name for name, model in SHORT_NAMES.items()}
_HINT_COLUMNS = 80


def gather() -> list[ListedModel]:
    return [_examine(model) for model in (*cached_models(), *program_models())]


def format_table(rows: list[ListedModel]) -> str:
    cells = [("NAME", "SIZE", "FROM", "STATUS")]
    for row in rows:
        name = f"{row['name']} ({row['short_name']})" if row["short_name"] else row["name"]
        cells.append((name, format_size(row["size_bytes"]), row["source"], row["status"]))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        f"{name:{widths[0]}}  {size:>{widths[1]}}  {source:{widths[2]}}  {status}"
        for name, size, source, status in cells
    )


def format_hints(rows: list[ListedModel]) -> str:
    hints = ["" if rows else "No models were found."]
    if any(row["status"] == "incomplete" and row["source"] == SOURCE for row in rows):
        hints.append("`ouzel pull NAME` finishes a download.")
    if any(row["problem"] for row in rows):
        hints.append(
            "`ouzel plan NAME` says why a model cannot run. "
            "If it is damaged, `ouzel rm` it and pull it again."
        )
    hints.append(
        "`ouzel pull` takes ORG/NAME[:QUANT], or a short name like gemma4-26b. "
        "`ouzel list --available` shows them all."
    )
    return "\n".join(textwrap.fill(hint, _HINT_COLUMNS, break_on_hyphens=False) for hint in hints)


def _examine(model: StoredModel) -> ListedModel:
    problem = None  # why it cannot run
    status = "draft head" if model.is_head else "ready" if model.is_whole else "incomplete"
    if status == "ready":
        try:
            refuse_ollama_variant(model.path, model.name)
            if is_assistant(checkpoint := open_checkpoint(model.path)):
                status = "draft head"
            else:
                check_model(checkpoint)
        except OuzelError as error:
            problem = str(error)
    return {
        "name": model.name,
        "short_name": _SHORT_NAME_OF.get(model.name),
        "source": model.source,
        "path": str(model.path),
        "size_bytes": model.size_bytes,
        "status": "cannot run" if problem else status,
        "problem": problem,
    }
