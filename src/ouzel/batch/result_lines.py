"""A line of the output, in OpenAI's Batch format: writing one, and telling how it turned out."""

import json
import re
import zlib
from typing import NamedTuple

from ouzel.protocols.encoding import Json, encode

Id = str | int | float

FAILED, WHOLE = 0, 2**31 - 1  # the least and the greatest `Grade.reach`

# A quote inside a string is escaped, so no text of an answer matches these.
_START = re.compile(rb'\{"id":"batch_req_(\d{1,18})",')
_ERROR = re.compile(rb',"response":null,"error":\{"code":"\w+","message":".*","line":\d+\}\}\n')
_CUT = re.compile(rb'"finish_reason":"length"|"status":"incomplete"')
_TOKENS = re.compile(rb'"usage":\{.*?"(?:completion|output)_tokens":(\d{1,9})')
_NOTICE = re.compile(rb'"notice":("(?:[^"\\]|\\.)*")')
_SEAL = re.compile(rb',"crc32":(\d{1,10})')
_TORN = re.compile(rb"([ -~]*)(?:\0+[ -~]*\n?)?")  # a loss of power may leave zeros


class Grade(NamedTuple):
    """How a result turned out. Only a result of a greater `reach` may replace it."""

    reach: int  # how far it came: FAILED, WHOLE, or the token count of an answer that was cut
    tokens: int = 0
    notice: str = ""  # the remedy, if the context cut the answer
    has_broken_json: bool = False


def answer_line(place: int, id: Id, body: Json, more: Json) -> bytes:
    """A cut answer gets a checksum, so that it is not redone once somebody has edited it."""
    response = {"status_code": 200, "request_id": _result_id(place), "body": body}
    start = {"id": _result_id(place), "custom_id": id}
    line = encode({**start, "response": response, "error": None, **more}) + b"\n"
    return line[:-2] + b',"crc32":%d}\n' % zlib.crc32(line) if _CUT.search(line) else line


def error_line(place: int, id: Id, line: int, code: str, cause: str) -> bytes:
    start = {"id": _result_id(place), "custom_id": id}
    error = {"code": code, "message": f"line {line}: {cause}", "line": line}
    return encode({**start, "response": None, "error": error}) + b"\n"


def grade(line: bytes, has_schema: bool = False) -> Grade:
    """In a job that `has_schema`, a cut answer is broken even if an older Ouzel did not say so."""
    if _ERROR.search(line):
        return Grade(FAILED)
    tokens = int(usage[1]) if (usage := _TOKENS.search(line)) else 0
    seal = _SEAL.search(line)
    if seal and int(seal[1]) != zlib.crc32(line.replace(seal[0], b"")):
        return Grade(WHOLE, tokens)
    is_cut = bool(tokens and _CUT.search(line))
    notice = json.loads(found[1]) if is_cut and (found := _NOTICE.search(line)) else ""
    is_broken = b'"broken_json":true' in line or (is_cut and has_schema and not seal)
    return Grade(tokens if is_cut else WHOLE, tokens, notice, is_broken)


def place_of(line: bytes) -> int | None:
    start = _START.match(line)
    return int(start[1]) - 1 if start and line.endswith(b"}\n") else None


def is_sound(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict) and line.endswith(b"}\n")
    except (ValueError, RecursionError):
        return False


def is_torn(line: bytes, place: int) -> bool:
    """Whether the line is what a crash leaves of the result that belongs in this place."""
    start, torn = encode({"id": _result_id(place)})[:-1], _TORN.fullmatch(line)
    is_one = len(_START.findall(line)) <= 1
    return bool(torn and is_one and start.startswith(torn[1][: len(start)]))


def renumbered(line: bytes, place: int) -> bytes:
    """The same result under the number of another place."""
    own = b'"%s"' % _result_id(place).encode()
    return re.sub(rb'(^\{"id":|"request_id":)"batch_req_\d+"', rb"\1" + own, line)


def _result_id(place: int) -> str:
    return f"batch_req_{place + 1}"
