"""`--id`, and an input that has grown at its end."""

import pytest

from tests.batch.files import write_table

FLAGS = ("--template={text}", "--choices=good,bad")
ROWS = [["id", "Ticket", "text"], ["1", "T-1", "a"], ["2", "", "b"]]


def test_id_names_the_column_or_key(job, tmp_path):
    write_table(tmp_path / "in.csv", ROWS)
    _, said, results = job(None, *FLAGS, "--id=ticket", name="in.csv")
    assert [result["custom_id"] for result in results] == ["T-1", "line-3"]
    assert "rows with no id for --id" in said
    assert "--id has changed" in job(None, *FLAGS, name="in.csv").said
    lines = [{"prompt": "a", "n": 5}]  # as a field, it would ask for five answers
    [result] = job(lines, "--id=n", "--max-tokens=1", output="other.jsonl").results
    assert (result["custom_id"], result["error"]) == (5, None)


def test_an_id_that_no_row_has_is_refused(job, tmp_path):
    write_table(tmp_path / "in.csv", ROWS)
    assert "no column 'key', only 'id'" in job(None, *FLAGS, "--id=key", name="in.csv").said
    assert "has an id under 'key'" in job([{"text": "a"}], *FLAGS, "--id=key").said


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out.xlsx"])
@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("in.csv", "text\na\nb\n", "text\na\nb\nc\n"),
        ("in.csv", "text\na\nb", '\ufeff"text"\r\n"a"\r\n"b"\r\n"c"'),  # exported anew
        ("in.jsonl", '{"text":"a"}\n{"text":"b"}', '{"text":"a"}\n{"text":"b"}\n{"text":"c"}'),
    ],
    ids=["appended", "saved-again", "lines"],
)
def test_only_the_new_rows_run(job, tmp_path, output, name, before, after):
    (tmp_path / name).write_bytes(before.encode())
    earlier = job(None, *FLAGS, name=name, output=output).results
    (tmp_path / name).write_bytes(after.encode())
    has_failed, said, results = job(None, *FLAGS, name=name, output=output)
    assert (has_failed, "1 answered" in said, results[:-1]) == (False, True, earlier)


@pytest.mark.parametrize(
    "after",
    ["text,by\na,x\nb,yz\n", "text,by\nc,z\na,x\nb,y", "text,by\na,x\n", "by,text\na,x\nb,y\nc,z"],
    ids=["longer-last-row", "inserted", "shorter", "other-header"],
)
def test_any_other_change_is_refused(job, tmp_path, after):
    (tmp_path / "in.csv").write_text("text,by\na,x\nb,y")
    earlier = job(None, *FLAGS, name="in.csv", output="out.csv").results
    (tmp_path / "in.csv").write_text(after)
    _, said, results = job(None, *FLAGS, name="in.csv", output="out.csv")
    assert ("the input has changed" in said, results) == (True, earlier)


def test_rows_that_were_added_must_stay_too(job):
    for count in (1, 2):
        job([{"text": "a"}] * count, *FLAGS)
    assert "the input has changed" in job([{"text": "a"}, {"text": "b"}], *FLAGS).said
