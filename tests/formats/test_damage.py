"""However a header is damaged, it is refused in one line or describes bytes that exist."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.errors import ModelError
from ouzel.formats import read_floats
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.safetensors import parse_safetensors
from tests.formats.files import Memory, string, write_gguf, write_safetensors

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
HEADER_BYTES = 400  # covers either header below

numbers = st.sampled_from([0, 1, 8, 9, 255, 2**20, 2**31, 2**32, 2**40, 2**63, 2**64 - 1])
patches = st.binary(min_size=1, max_size=2) | numbers.map(lambda n: n.to_bytes(8, "little"))
scalars = st.none() | st.booleans() | numbers | st.integers() | st.floats() | st.text(max_size=3)
json_values = scalars | st.sampled_from(["F32", "F4", "I64", {}]) | st.lists(scalars, max_size=3)


@pytest.fixture(scope="module", params=["gguf", "safetensors"])
def sample(request, tmp_path_factory):
    """A parser, and a whole file for it."""
    folder = tmp_path_factory.mktemp("sample")
    if request.param == "safetensors":
        write_safetensors(folder)
        return parse_safetensors, (folder / "model.safetensors").read_bytes()

    def fill(writer):
        writer.add_custom_alignment(32)
        writer.add_array("nested", [["a", "bc"], [1, 2], [True]])

    [path] = write_gguf(folder / "tiny.gguf", fill)
    return lambda source: parse_gguf(source).tensors, path.read_bytes()


def refusal_or_read(parse, data):
    """The message if the file is refused. Otherwise read every tensor, to prove it is there."""
    try:
        tensors = parse(Memory(data))
    except ModelError as error:
        return str(error)
    for tensor in tensors:
        with suppress(ModelError):  # an unsupported type
            assert read_floats(tensor).shape == tensor.shape
    return ""


def test_a_cut_anywhere_is_reported_and_never_overstated(sample):
    parse, data = sample
    for size in [*range(1, HEADER_BYTES), *range(HEADER_BYTES, len(data), 997)]:
        message = refusal_or_read(parse, data[:size])
        bound, count = re.search(r"truncated.*?(at least )?([\d,]+) byte", message).groups()
        stated, missing = int(count.replace(",", "")), len(data) - size
        assert 0 < stated <= missing if bound else stated == missing


@SEEDED
@given(edits=st.lists(st.tuples(st.integers(0, HEADER_BYTES), patches), min_size=1, max_size=3))
def test_changed_bytes_never_escape_as_another_error(sample, edits):
    parse, data = sample
    data = bytearray(data)
    for offset, patch in edits:
        data[offset : offset + len(patch)] = patch
    assert refusal_or_read(parse, data).isprintable()


@SEEDED
@given(changes=st.dictionaries(st.sampled_from(["dtype", "shape", "data_offsets"]), json_values))
def test_any_json_in_a_safetensors_entry_never_escapes_as_another_error(changes):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes
    data = string(json.dumps({"t": entry}).encode()) + bytes(8)
    assert refusal_or_read(parse_safetensors, data).isprintable()
