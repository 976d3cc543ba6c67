"""Files as people save them."""

import os

import pytest

from ouzel import RequestError
from ouzel.batch.job import Template
from ouzel.batch.rows import LONGEST_CHARACTERS
from ouzel.batch.source import Input

TABLE = 'id,text,stars\n1,"Fine, thanks",5\n2,"Two\nlines, ""quoted""",1\n3,Grüße; 你好,2\n'
CELLS = [
    {"id": "1", "text": "Fine, thanks"},
    {"id": "2", "text": 'Two\nlines, "quoted"'},
    {"id": "3", "text": "Grüße; 你好"},
]
LINES = '{"prompt": "Grüße"}\n{"prompt": "a\u2028b"}\n'


def rows(folder, data, name="in.csv", encoding=None, template="{text}"):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return list(Input(folder / name, Template(template), encoding).rows())


def cells(*arguments, **options):
    found = rows(*arguments, **options)
    assert not any(row.problem for row in found)
    return [row.content for row in found]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_line_endings(tmp_path, encoding, ending):
    def saved(text):
        return text.replace("\n", ending).encode(encoding)

    expected = [one | {"text": one["text"].replace("\n", ending)} for one in CELLS]
    assert cells(tmp_path, saved(TABLE)) == cells(tmp_path, saved(TABLE), "in.txt") == expected
    lines = rows(tmp_path, saved(f"\n{LINES}  \n\x1a"), "in.txt")
    assert [row[:2] for row in lines] == list(enumerate(LINES.split("\n")[:2], 2))


@pytest.mark.parametrize(
    "text",
    [
        f"Reviews of 2026\n\n{TABLE}",
        f'"Reviews, with stars",,\n,,\n{TABLE},,\n\n',
        f"sep=,\n{TABLE}",
        TABLE.replace('""",1', '""" ,1'),
        TABLE.replace("id,text,stars", " ID , Text ,Stars,,"),
        TABLE.replace('1,"', '1, "').rstrip("\n"),
        TABLE.replace("3,", "\ufeffid,text,stars\n3,"),
    ],
)
def test_titles_empty_rows_and_loose_headers(tmp_path, text):
    assert cells(tmp_path, text) == CELLS


@pytest.mark.parametrize("title", ["text\n", "text,,\n,,", "Text;2026\n", "Text, a, b, c, d\n"])
def test_a_title_that_could_be_the_header_is_refused_until_one_is_named(tmp_path, title):
    with pytest.raises(RequestError, match="line 1 and line 3 could each be the header"):
        rows(tmp_path, f"{title}\n{TABLE}")
    found = Input(tmp_path / "in.csv", Template("{text}"), None, 3).rows()
    assert [row.content for row in found] == CELLS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('text\nWell, yes; no\n"Hello" she said\n', ["Well, yes; no", '"Hello" she said']),
        ('n\ttext\n1\t"Big\n2\tb\n3\t"A" b\n', ['"Big', "b", '"A" b']),
        ("Type,Text\nimage,cat\ntext,hello\n", ["cat", "hello"]),
        ("Text,text\na,b\n", ["b"]),
        ("n,text\n1,    return x\n", ["    return x"]),
        ("n, text\n1, a\n", ["a"]),
        ('text,n\n"a, ""b""", c\n d,"e, ""f"""\n', ['a, "b"', " d"]),
        ('n,m,text\n1,"a, ""b""", c\n', [" c"]),
        (",text\n0,text\n1,b\n", ["text", "b"]),
        ("text,\ntext,\n", ["text"]),
        ('n\ttext\n1\t"Two\nlines"\n', ["Two\nlines"]),
        ('n,text\n1,"Hello\nThanks, all"\n', ["Hello\nThanks, all"]),
    ],
)
def test_cells_are_what_their_writer_meant(tmp_path, text, expected):
    assert [row["text"] for row in cells(tmp_path, text)] == expected


@pytest.mark.parametrize("last", ["c", '"c, d"'])
def test_a_stray_quote_spoils_one_row_of_a_long_file(tmp_path, last):
    found = rows(tmp_path, 'n,text\n1,"oops\n' + "2,b\n" * 40_000 + f"3,{last}\n")
    assert (len(found), [row.line for row in found if row.problem]) == (40_002, [2])


@pytest.mark.parametrize(
    ("bad", "problem", "next_line"),
    [
        ("2,One, two", "3 cells, and the header 2", 4),
        ('2,"Never closed', "does not end properly", 4),
        ('2,"Hello" he said', "does not end properly", 4),
        ("2,\udce9t\udce9", "not UTF-8", 4),
        ("2," + "x" * LONGEST_CHARACTERS, "over 2,097,152 characters", 4),
        ('2,"' + ("x" * 999 + "\n") * 3000 + '"', "ends at line 3003", 3004),
        ("2" + ",ab" * 60_000, "50,000 delimiters", 4),
    ],
    ids=["cells", "open quote", "inner quote", "encoding", "long line", "long cell", "wide"],
)
def test_a_bad_row_keeps_its_id_and_spoils_no_other(tmp_path, bad, problem, next_line):
    text = f'id,text\n1,a\n{bad}\n3,c\n4,"d"\n'
    found = rows(tmp_path, text.encode(errors="surrogateescape"))
    assert [row.content["id"] for row in found] == ["1", "2", "3", "4"]
    assert [row.line for row in found] == [2, 3, next_line, next_line + 1]
    assert [bool(row.problem) for row in found] == [False, True, False, False]
    assert problem in found[1].problem


def test_a_column_is_found_however_its_accents_are_stored(tmp_path):
    (path := tmp_path / "in.csv").write_text("Re\u0301sume\u0301\na\n", encoding="utf-8")
    [row] = Input(path, Template("{résumé}"), None).rows()
    assert row.content == {"résumé": "a"}


def test_another_encoding_can_be_named(tmp_path):
    assert cells(tmp_path, "text\nété\n".encode("cp1252"), encoding="cp1252") == [{"text": "été"}]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (" \n", {}, "is empty"),
        ("[\n{}]", {"name": "in.json"}, "one JSON array"),
        ("[\n{}]", {"name": "in.jsonl"}, "one JSON array"),
        ("Title\nid;body\n1;a\n2;b\n", {}, "no column 'text', only 'id', 'body'"),
        ("text,text\na,b\n", {}, "two columns 'text'"),
        (TABLE, {"template": 'As {"a": 1}: {text}'}, "write other braces twice"),
        (TABLE, {"template": "Summarize"}, "names no column"),
        (TABLE.encode("utf-16-le"), {}, "not UTF-8 text"),
        (TABLE, {"encoding": "hex"}, "no encoding 'hex'"),
        (TABLE, {"encoding": "utf-16"}, "check --encoding"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, data, options, message):
    with pytest.raises(RequestError, match=message):
        rows(tmp_path, data, **options)


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(RequestError, match="not a regular file"):
        Input(tmp_path / "pipe", None, None)


def test_an_edit_during_the_job_is_noticed(tmp_path):
    (path := tmp_path / "in.jsonl").write_text(LINES * 20_000)
    found = Input(path, None, None).rows()
    next(found)
    path.write_text(LINES * 20_001)
    with pytest.raises(RequestError, match="changed while it was read"):
        list(found)


def test_a_template_only_looks_names_up():
    template = Template("{{a}} {a} {b c} {a.__class__} {}")
    fields = {"a": "{b c}", "b c": [1, "é"], "a.__class__": None}
    assert template.fill(fields) == '{a} {b c} [1, "é"]  {}'
