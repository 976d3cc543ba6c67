"""The rows of a spreadsheet of results: the input's own cells, and then those of the answer."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from typing import Any

from ouzel.batch.cells import EXACT_DIGITS, Typed, cell_of
from ouzel.batch.job import Job, read_fields
from ouzel.batch.rows import Entry, Remarks, Row
from ouzel.batch.source import Input
from ouzel.errors import RequestError
from ouzel.protocols.documents import structure_bytes
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError

MOST_COLUMNS = 1 << 14  # Excel's limit

_PARSING_BYTES = 16 << 20  # the most that the lists and objects of a JSON row may take
_BROKEN_JSON = "the answer ends before its JSON does; give it room, or check --stop"


class TableLayout:
    """Finds the columns in one pass over the input."""

    def __init__(self, source: Input, job: Job) -> None:
        self._source, self._labels = source, job.choices or ()
        self._fields = list(dict.fromkeys(_field_names(job.schema or {}, job.schema or {})))
        # Excel divides cells by semicolons where a comma is the decimal mark.
        self.delimiter = ";" if source.delimiter == ";" else ","
        decimal_mark = "," if self.delimiter == ";" else r"\."
        self._number = re.compile(rf"-?(?:0|[1-9][0-9]*)(?:{decimal_mark}([0-9]+))?")
        self._keys: dict[str, None] = {}  # of JSON rows, in the order in which they first appear
        self._numeric = set(range(len(source.columns))) if source.delimiter else set()
        self.height = 1  # with the header
        self.longest_characters = 0  # of a row
        for entry in source.entries():
            self._survey(entry)
        own = source.columns or [*self._keys]
        probabilities = [f"probability_{label}" for label in self._labels]
        added = ["answer", *self._fields, *probabilities, "finish_reason", "error"]
        self._own_width, self.names = len(own), _with_unique(own, added)

    def rows(self, results: Iterable[bytes], remarks: Remarks) -> Iterator[tuple[int, list[str]]]:
        """The header and each row up to the last result, with its line in the input.

        A row that was skipped keeps its place, so the rest stay beside the input's.
        """
        yield self._source.header_line or 1, self.names
        entries = self._source.entries()
        for result in results:
            for entry in entries:
                if entry.row:
                    yield entry.line, self._own_cells(entry, remarks) + self._added_cells(result)
                    break
                blanks = [""] * (len(self.names) - self._own_width)
                yield entry.line, entry.cells and self._own_cells(entry, remarks) + blanks

    def _survey(self, entry: Entry) -> None:
        self.height += 1
        if not entry.row:
            return
        self.longest_characters = max(self.longest_characters, sum(map(len, entry.texts)))
        cells = enumerate(entry.cells)
        self._numeric -= {
            at for at, cell in cells if at in self._numeric and cell and not self._as_number(cell)
        }
        if not self._source.columns:
            self._keys |= dict.fromkeys(_json_fields(entry.row, Remarks()))
            if len(self._keys) > MOST_COLUMNS:
                cause = f"{self._source.path} has over {MOST_COLUMNS:,} keys, too many for a table"
                raise RequestError(f"{cause}; give -o a .jsonl file")

    def _as_number(self, cell: str) -> Typed | None:
        """A CSV's cell as a number, if Excel would show it the same: not 007, nor a long id."""
        found = self._number.fullmatch(cell)
        if not found or sum(map(str.isdigit, cell)) > EXACT_DIGITS:
            return None
        code = "0." + "0" * len(found[1]) if found[1] else "0"
        return Typed.of(cell, float(cell.replace(",", ".")), code)

    def _own_cells(self, entry: Entry, remarks: Remarks) -> list[str]:
        if entry.row and not self._source.columns:
            fields = _json_fields(entry.row, remarks)
            return [cell_of(fields.get(key)) for key in self._keys]
        cells, width = entry.cells, self._own_width
        if any(cells[width:]):  # the last column takes the extra cells of a bad row
            cells = [*cells[: width - 1], self._source.delimiter.join(cells[width - 1 :])]
        cells = cells[:width] + [""] * (width - len(cells))
        for at in self._numeric:
            cells[at] = self._as_number(cells[at]) or cells[at]
        return cells

    def _added_cells(self, line: bytes) -> list[str]:
        result = json.loads(line, object_hook=_unless_logprob)
        if error := result["error"]:
            return [""] * (len(self.names) - self._own_width - 1) + [error["message"]]
        answer, reason = _answer_of(result["response"]["body"])
        fields = _object_in(answer) if self._fields else {}
        values = chain(
            map(fields.get, self._fields),
            (result["probabilities"][label] for label in self._labels),
        )
        return [answer, *map(cell_of, values), reason, _BROKEN_JSON * ("broken_json" in result)]


def _json_fields(row: Row, remarks: Remarks) -> Json:
    if structure_bytes(row.texts[0].encode(errors="replace")) > _PARSING_BYTES:
        remarks.add("rows with too much JSON to copy, whose own cells are empty", row.line)
        return {}
    with suppress(HttpError, RequestError):  # the row's result has that error
        return read_fields(row)
    return {}


def _unless_logprob(value: Json) -> Json | None:
    """Leaves log-probabilities out as a result is parsed, since they take much memory."""
    return None if "logprob" in value and isinstance(value.get("token"), str) else value


def _answer_of(body: Json) -> tuple[str, str]:
    """The text, with a line of JSON for each tool call, and the finish reason."""
    if "choices" in body:
        choice = body["choices"][0]
        message = choice.get("message", {})
        text, reason = message.get("content") or choice.get("text"), choice["finish_reason"]
        calls = [call[call["type"]] for call in message.get("tool_calls") or ()]
    else:
        messages = [item for item in body["output"] if item["type"] == "message"]
        text = "".join(part["text"] for item in messages for part in item["content"])
        calls = [item for item in body["output"] if "call_id" in item]
        reason = "length" if body["status"] == "incomplete" else "tool_calls" if calls else "stop"
    shown = ("name", "arguments", "input")
    lines = (cell_of({key: call[key] for key in shown if key in call}) for call in calls)
    return "\n".join(filter(None, [text, *lines])), reason


def _object_in(answer: str) -> Json:
    try:
        value = json.loads(answer)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _field_names(schema: Any, root: Mapping[str, Any], seen: tuple[str, ...] = ()) -> Iterator[str]:
    """The properties that an answer may have at its top level."""
    if not isinstance(schema, Mapping):
        return
    yield from schema.get("properties", ())
    yield from schema.get("required", ())
    for branch in chain(*(schema.get(key, ()) for key in ("allOf", "anyOf", "oneOf"))):
        yield from _field_names(branch, root, seen)
    if (reference := schema.get("$ref")) and reference not in seen:
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, Mapping) else None
        yield from _field_names(target, root, (*seen, reference))


def _with_unique(own: list[str], added: list[str]) -> list[str]:
    """The input's names stay as they are. An added one that is taken gets _2, or _3 and so on."""
    names, taken = [*own], {name.strip().casefold() for name in own}
    for name in added:
        forms = chain([name], (f"{name}_{number}" for number in count(2)))
        names.append(next(form for form in forms if form.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names
