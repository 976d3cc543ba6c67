"""No row of a table is lost in silence."""

import csv
import random

import pandas as pd
import pytest

from ouzel import RequestError
from ouzel.batch.job import Template
from ouzel.batch.source import Input

SHORT = "--max-tokens=1"
PIECES = [
    "a", "b c", "é你😀", ",", ";", "\t", "|", '"', '""', "'", "\n", "\r\n", "\r", "\n\n", " ",
    ', "', "\\", "#", "text", "Text, please", "id,text", '"Great', '27"', "\u2028", "\x85",
    "\ufeff", "\x0c", "NaN", "007", "{", "sep=;",
]  # fmt: skip
HEADERS = [["text"], ["id", "text"], ["text", "a, b"], ["n", "text", "more"]]


def ids(ending):
    return [result["custom_id"] for result in ending.results]


@pytest.mark.parametrize("mark", ",;\t|")
def test_a_row_that_holds_the_columns_name_is_not_the_header(job, mark):
    lines = ["prompt", "First", "Second", f"Prompt{mark} please answer", "Fourth"]
    ending = job(lines, SHORT, name="in.csv")
    assert (ending.has_failed, ids(ending)) == (False, [f"line-{n}" for n in (2, 3, 4, 5)])
    assert "line 1 is the header, and line 4 a row" in ending.said


def test_two_possible_headers_are_named_and_the_user_chooses(job):
    lines = ["prompt", "First", "Prompt, please answer", "Well, yes"]
    ending = job(lines, SHORT, name="in.csv")
    assert (ending.has_failed, ending.results) == (True, [])
    assert "line 1 and line 3" in ending.said
    assert len(job(lines, SHORT, "--header=1", name="in.csv").results) == 3
    assert "header has changed" in job(lines, SHORT, "--header=3", name="in.csv").said


@pytest.mark.parametrize(
    ("lines", "has_failed"),
    [
        (["n\tprompt", '1\t"Great', "2\tb", '3\tat 27"', "4\td"], True),
        (["prompt\tn", '"Great\t1', "", 'at 27"\t3', "d\t4"], True),
        (["n\tprompt\tm", '1\t"Great\t5', "2\tb", '3\tat 27"\t1', "4\td\t2"], False),
        (["n;prompt", '1;"Great', "2;b", '3;at 27"', "4;d"], False),
        (["prompt", '"Great', "b", 'at 27"', "d"], False),
    ],
)
def test_quotes_that_may_have_swallowed_rows_are_named(job, lines, has_failed):
    ending = job(lines, SHORT, name="in.tsv")
    assert (ending.has_failed, "lines 2 to 4" in ending.said) == (has_failed, True)
    assert ending.results[-1]["error"] is None


def test_a_word_that_equals_the_header_runs(job):
    ending = job(["word", "apple", "word", "pear"], SHORT, "--template={word}", name="in.csv")
    assert ids(ending) == ["line-2", "line-3", "line-4"]


def test_whatever_is_skipped_is_counted_and_named(job):
    lines = ["A title", "id,prompt", "1,a", ",", "", '\ufeff"id","prompt"', "2,b"]
    ending = job(lines, SHORT, name="in.csv")
    assert (ids(ending), "rows skipped: 4" in ending.said) == (["1", "2"], True)
    for remark in ("header: 1 (line 1)", "rows: 2 (line 4, line 5)", "header: 1 (line 6)"):
        assert remark in ending.said


def write_with_csv(path, table, delimiter, rng):
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    with path.open("w", encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(table)


def write_with_pandas(path, table, delimiter, rng):
    frame = pd.DataFrame(table[1:], columns=table[0])
    frame.to_csv(path, sep=delimiter, index=rng.random() < 0.5)


@pytest.mark.parametrize("write", [write_with_csv, write_with_pandas])
def test_a_written_table_gives_exactly_its_rows_or_an_error(tmp_path, write):
    def cell():
        """Not blank, which is skipped. pandas writes a last \\r bare, as half a line's end."""
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 3)))
        return text if text.replace("\ufeff", "").strip() and text[-1] != "\r" else cell()

    rng, path, exact, tables = random.Random(1), tmp_path / "in.csv", 0, 600
    for _ in range(tables):
        names = rng.choice(HEADERS)
        table = [[cell() for _ in names] for _ in range(rng.randint(1, 6))]
        write(path, [names, *table], rng.choice(",;\t|"), rng)
        try:
            rows = list(Input(path, Template("{text}"), None).rows())
        except RequestError:
            continue
        assert len(rows) >= len(table), path.read_bytes()
        if not any(row.problem for row in rows):
            exact += 1
            expected = [cells[names.index("text")] for cells in table]
            assert [row.content["text"] for row in rows] == expected, path.read_bytes()
    assert exact > 0.85 * tables  # an error is the exception


@pytest.mark.parametrize(
    "lines",
    [["Prompt, version 2", "id,prompt", "1,a", "2,b"], ["Prompt, v2", "n;prompt", "1;a", "2;b"]],
)
def test_a_title_as_wide_as_the_table_is_not_taken_for_its_header(job, lines):
    ending = job(lines, SHORT, name="in.csv")
    assert (ending.results, "line 1 and line 2 could each" in ending.said) == ([], True)


def test_a_row_of_the_headers_shape_that_has_its_names_runs_and_is_named(job):
    ending = job(["kind,prompt", "prompt,a", "other,b"], SHORT, name="in.csv")
    assert ids(ending) == ["line-2", "line-3"]
    assert "line 1 is the header, and line 2 a row" in ending.said


def test_rows_that_windows_ends_with_two_carriage_returns_run(job, tmp_path):
    """As `csv.writer` writes them without `newline=""`, below a header that was printed."""
    (tmp_path / "in.csv").write_bytes(b"id,prompt\r\n1,a\r\r\n2,b\r\r\n3,c\r")
    ending = job(None, SHORT, name="in.csv")
    assert (ending.has_failed, ids(ending)) == (False, ["1", "2", "3"])


def test_a_repeated_header_with_one_name_and_an_index_runs_and_is_named(job):
    ending = job([",prompt", "0,a", ",prompt", "0,b"], SHORT, name="in.csv")
    assert len(ending.results) == 3
    assert "rows that equal the header, and run: 1 (line 3)" in ending.said
