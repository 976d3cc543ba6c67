"""The output and its job file, after every kind of stop."""

import errno
import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel import OuzelError
from ouzel.batch.results import Results

IDENTITY = {"input": "a", "model": "b", "flags": {"max_tokens": 5}}
ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8-sig")


def result(place):
    return b'{"id":"batch_req_%d","custom_id":"%s"}\n' % (place + 1, b"x" * place)


def add(path, places, identity=IDENTITY):
    with closing(Results(path, identity)) as results:
        for place in places:
            results.add(place, result(place))
    return results


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.permutations(range(12)),
    st.integers(0, 12),
    st.integers(0, 60),
    st.integers(0, 30),
    st.booleans(),
)
def test_every_result_is_there_once_whatever_was_torn(
    tmp_path_factory, order, done, lost_bytes, lost_job_bytes, has_zeros
):
    path = tmp_path_factory.mktemp("job") / "out.jsonl"
    add(path, order[:done])
    for file, lost in ((path, lost_bytes), (path.with_name("out.jsonl.job"), lost_job_bytes)):
        data = file.read_bytes()
        kept = max(len(data) - lost, 0 if file == path else data.index(b"\n") + 1)
        file.write_bytes(data[:kept] + has_zeros * b"\0\0\0}\n")
    with closing(Results(path, IDENTITY)) as results:
        missing = [place for place in order if results.earlier_reach(place) is None]
        for place in missing:
            results.add(place, result(place))
    assert path.read_bytes() == b"".join(map(result, range(12)))
    assert lost_bytes or lost_job_bytes or missing == order[done:]


def test_the_first_version_of_the_job_file_goes_on(tmp_path):
    (tmp_path / "out").write_bytes(result(0))
    header = (
        b'{"format":"ouzel-batch","version":1,"input":"a","model":"b","flags":{"max_tokens":5}}\n'
    )
    (tmp_path / "out.job").write_bytes(header + result(2))
    assert add(tmp_path / "out", [1]).counts.lines == 3
    assert (tmp_path / "out.job").read_bytes() == header


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input": "c"}, "the input has changed"),
        ({"model": "c"}, "the model has changed"),
        ({"flags": {"max_tokens": 4}}, "--max-tokens has changed"),
        ({"flags": {"max_tokens": 6, "seed": 1}}, "--seed has changed"),
    ],
)
def test_another_job_is_refused_until_the_output_is_deleted(tmp_path, change, message):
    add(path := tmp_path / "out", [])
    add(path, [], IDENTITY | change)  # nothing was done yet
    add(path, [0, 2])
    with pytest.raises(OuzelError, match=message):
        Results(path, IDENTITY | change)
    assert add(path, [1]).counts.lines == 3
    path.unlink()
    assert add(path, [], IDENTITY | change).counts.lines == 0


@pytest.mark.parametrize(
    ("output", "job", "message"),
    [
        (b"mine\n", None, "has no out.job"),
        (None, b"mine", "not a job file"),
        (None, json.dumps({"format": "ouzel-batch", "version": 2}).encode() + b"\n", "newer Ouzel"),
        (result(0) + result(2), "own", "edited at line 2"),
    ],
)
def test_files_that_are_not_ours_stay_as_they_are(tmp_path, output, job, message):
    add(tmp_path / "out", [0])
    files = {tmp_path / "out": output} | ({} if job == "own" else {tmp_path / "out.job": job})
    for path, data in files.items():
        path.write_bytes(data) if data else path.unlink()
    with pytest.raises(OuzelError, match=message):
        Results(tmp_path / "out", IDENTITY)
    assert all(path.read_bytes() == data for path, data in files.items() if data)


@pytest.mark.parametrize(
    "edit",
    [
        *(lambda data, name=name: data.decode().encode(name) for name in ENCODINGS),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b""),
        lambda data: data.replace(b'"x"', b'"\0"'),
        lambda data: data.replace(b'"x"', b'"x'),
        lambda data: data + b"my notes",
        lambda data: b"my notes",
        gzip.compress,
    ],
)
def test_an_output_that_is_no_longer_ours_is_refused_and_untouched(tmp_path, edit):
    add(path := tmp_path / "out", [0, 1, 2, 5])
    path.write_bytes(edit(path.read_bytes()))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(OuzelError, match="edited at line"):
        Results(path, IDENTITY)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_last_line_that_an_editor_left_open_is_kept(tmp_path):
    add(path := tmp_path / "out", [0, 1])
    path.write_bytes(edited := path.read_bytes().replace(b'"x"', b'"mine"').rstrip())
    add(path, [2])
    assert path.read_bytes() == edited + b"\n" + result(2)


def test_an_output_that_is_replaced_in_mid_job_stops_it(tmp_path):
    results = Results(path := tmp_path / "out", IDENTITY)
    (tmp_path / "saved").write_text("mine")
    (tmp_path / "saved").replace(path)
    with pytest.raises(OuzelError, match="was replaced"):
        results.close()
    assert path.read_text() == "mine"


def test_a_redone_result_outlives_a_failed_rewrite(tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "full")

    error = b'{"id":"batch_req_1","response":null,"error":{"code":"a","message":"b","line":1}}\n'
    (link := tmp_path / "out").symlink_to(tmp_path / "real")
    with closing(Results(link, IDENTITY)) as results:
        results.add(0, error)
        results.add(1, result(1))
    link.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(OuzelError, match="full"):  # noqa: PT012
        patch.setattr(Path, "replace", fill_the_disk)
        add(link, [0])
    assert link.read_bytes() == error + result(1)
    assert add(link, []).counts.errors == 0
    assert (link.read_bytes(), link.stat().st_mode & 0o777) == (result(0) + result(1), 0o600)
    assert (link.is_symlink(), len([*tmp_path.iterdir()])) == (True, 3)


def test_the_job_file_holds_little_more_than_the_early_results(tmp_path):
    add(tmp_path / "out", [99, *(place ^ 1 for place in range(90))])
    assert (tmp_path / "out.job").read_bytes().split(b"\n", 1)[1] == result(99)


def test_two_processes_cannot_write_one_output(tmp_path):
    with closing(Results(tmp_path / "out", IDENTITY)), pytest.raises(OuzelError, match="another"):
        Results(tmp_path / "out", IDENTITY)
