"""Outputs that are CSV, TSV or .xlsx."""

import codecs
import json
import random
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

import ouzel
from ouzel.sizes import parse_size
from tests.batch.files import read_lines, read_table, text_of, wait_for_lines, write_table
from tests.puppet import Puppet

OUTPUTS = ["out.csv", "out.tsv", "out.xlsx"]
LABELS = ("--template={text}", "--choices=good,bytes")
TICKETS = [["ticket", "text", "by"], ["007", "Très bien", "Zoë"], ["a", 'Say "no",\nplease', "李"]]
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "{=1+1}", "a;=1+1", "a\t=1+1"]
ADDED = ["answer", "finish_reason", "error"]


@pytest.fixture
def tabulate(job, tmp_path):
    def run(rows, *flags, output="out.csv"):
        write_table(tmp_path / "in.csv", rows)
        return job(None, *flags, name="in.csv", output=output)

    return run


@pytest.fixture
def says(thin_gguf, monkeypatch):
    puppet = Puppet(monkeypatch)

    def plan(*texts):
        with ouzel.load(thin_gguf) as model:
            for text in texts:
                puppet.plan_answer(model.chat_tokenizer, text)

    return plan


@pytest.mark.parametrize("output", OUTPUTS)
def test_labels_stand_beside_the_inputs_own_columns(tabulate, output):
    expected = tabulate(TICKETS, *LABELS, output="out.jsonl").results
    header, *rows = tabulate(TICKETS, *LABELS, output=output).results
    assert header == [*TICKETS[0], "answer", "probability_good", "probability_bytes", *ADDED[1:]]
    for row, own, result in zip(rows, TICKETS[1:], expected, strict=True):
        assert row[:4] + row[6:] == [*own, text_of(result), "stop", ""]
        assert [*map(float, row[4:6])] == pytest.approx([*result["probabilities"].values()])


@pytest.mark.parametrize(
    ("output", "fate"), [("out.csv", "only copied to the output"), ("out.jsonl", "not used")]
)
def test_columns_that_the_model_does_not_see_are_named_with_their_fate(tabulate, output, fate):
    said = tabulate(TICKETS, *LABELS, output=output).said
    assert said.count(f"are {fate}: 'ticket' (line 1), 'by' (line 1)") == 2


@pytest.mark.parametrize("output", OUTPUTS)
def test_empty_and_bad_rows_keep_their_places(tabulate, says, output):
    says("one", "two")
    rows = [["text", "Answer"], ["a", "x"], [], ["", "y"], ["b", "c", "d"], ["e"]]
    has_failed, _, table = tabulate(rows, "--template={text}", output=output)
    assert has_failed
    assert table[0] == ["text", "Answer", "answer_2", *ADDED[1:]]
    assert (table[1], table[5]) == (["a", "x", "one", "stop", ""], ["e", "", "two", "stop", ""])
    assert not any(table[2])
    assert table[3][:4] == ["", "y", "", ""]
    assert table[3][4].startswith("line 4: 'text' is empty")
    assert table[4][4].startswith("line 5: it has 3 cells")


def test_a_schemas_fields_are_columns(job, says, tmp_path):
    fields = {"n": {"type": "number"}, "ok": {"type": "boolean"}, "tags": {"type": "array"}}
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"type": "object", "properties": fields}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    says(whole := '{"n":-1.5,"ok":true,"tags":["é"]}', '{"n":12}')
    lines = [{"prompt": "a", "id": 7}, {"prompt": "b", "max_tokens": 6}]
    _, _, table = job(lines, f"--schema={tmp_path / 'schema.json'}", output="out.xlsx")
    assert table[0] == ["prompt", "id", "max_tokens", "answer", *fields, *ADDED[1:]]
    assert table[1] == ["a", 7, "", whole, -1.5, True, '["é"]', "stop", ""]
    assert table[2][:-1] == ["b", "", 6, '{"n":1', "", "", "", "length"]
    assert "before its JSON" in table[2][-1]


def test_every_route_gives_its_text(job, says):
    says(*["text"] * 3)
    lines = [
        {"messages": [{"role": "user", "content": "a"}], "logprobs": True},
        {"url": "/v1/completions", "body": {"prompt": "a", "logprobs": 1}},
        {"url": "/v1/responses", "body": {"input": "a", "max_output_tokens": 2}},
    ]
    _, *rows = job(lines, output="out.csv").results
    assert [row[-3:-1] for row in rows] == [["text", "stop"], ["text", "stop"], ["te", "length"]]


def test_semicolons_stay_and_numbers_get_a_decimal_comma(job, tmp_path):
    write_table(tmp_path / "in.csv", [["text", "price"], ["é", "1,50"]], ";")
    job(None, *LABELS, name="in.csv", output="out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8)
    _, (text, price, _, *chances, _, _) = read_table(tmp_path / "out.csv", ";")
    assert (text, price, "." in "".join(chances)) == ("é", "1,50", False)
    assert sum(float(chance.replace(",", ".")) for chance in chances) == pytest.approx(1)


def write_formulas(tabulate, says, output):
    says(*FORMULAS, "-5")
    rows = [["text", "=1+1"], *(["Zoë", cell] for cell in [*FORMULAS, "-5"])]
    return tabulate(rows, "--template={text}", output=output)


def test_no_cell_of_a_csv_starts_a_formula(tabulate, says):
    _, said, table = write_formulas(tabulate, says, "out.csv")
    guarded = [f"'{cell}" for cell in FORMULAS[:6]] + FORMULAS[6:] + ["-5"]
    assert [row[1] for row in table] == ["'=1+1", *guarded]
    assert [row[2] for row in table[1:]] == guarded
    assert "lest it be a formula: 7" in said


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_runs_no_cell(tabulate, says, tmp_path):
    def opened(names, *flags):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        line = ["soffice", profile, *flags, "--convert-to", "fods", *names]
        subprocess.run(line, check=True, capture_output=True, cwd=tmp_path)
        return [(tmp_path / name).with_suffix(".fods").read_text() for name in names]

    for output in ("commas.csv", "tabs.tsv", "book.xlsx"):
        write_formulas(tabulate, says, output)
    as_text = "--infilter=CSV:44/59/9,34,76"  # UTF-8, divided at commas, semicolons and tabs
    unguarded, *tables = opened(["in.csv", "commas.csv", "tabs.tsv"], as_text)
    assert "table:formula=" in unguarded
    for table in tables + opened(["book.xlsx"]):
        assert "table:formula=" not in table
        assert "<text:p>Zoë</text:p>" in table


def test_any_text_comes_back_from_a_workbook_as_text(job, tmp_path):
    chance = random.Random(0)
    parts = [*FORMULAS, *"\r\n\x01 <>&\"'é😀", "_x0041_", "_x005F", "http://a.b", "007", "#N/A"]
    cells = ["".join(chance.choices(parts, k=chance.randint(1, 4))) for _ in range(300)]
    cells += ["<r>a</r>", "<r><f>1+1</f></r>", "<r>&</r>"]
    row = {"prompt": "a", **{f"cell {n}": cell for n, cell in enumerate(cells)}}
    _, _, (_, written) = job([row], "--template={prompt}", "--max-tokens=1", output="out.xlsx")
    assert written[1:-3] == cells
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    _, _, (_, again) = job(None, "--max-tokens=1", name="out.xlsx", output="again.xlsx")
    assert again[1:-6] == cells


def test_a_cell_that_a_workbook_cannot_hold_is_cut_with_a_notice(tabulate):
    _, said, table = tabulate([["text", "log"], ["a", "😀" * 20_000]], *LABELS, output="out.xlsx")
    assert table[1][1] == "😀" * 16_382 + "[…]"
    assert "over 32,767 characters" in said


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_an_edited_table_is_never_overwritten(tabulate, tmp_path, output):
    first, path = tabulate(TICKETS, *LABELS, "--limit=1", output=output), tmp_path / output
    path.write_bytes(edited := path.read_bytes() + b"\n")
    assert "was edited" in tabulate(TICKETS, *LABELS, output=output).said
    assert path.rename(tmp_path / "mine").read_bytes() == edited
    _, said, table = tabulate(TICKETS, *LABELS, output=output)
    assert ("1 answered" in said, table[:2], len(table)) == (True, first.results, 3)


def test_a_table_that_is_not_ours_stays(tabulate, tmp_path):
    write_table(tmp_path / "out.csv", [["mine"]])
    has_failed, said, table = tabulate(TICKETS, *LABELS)
    assert (has_failed, "has no out.csv.job" in said, table) == (True, True, [["mine"]])


def test_deleting_the_table_makes_room_for_another_job(tabulate, tmp_path):
    tabulate(TICKETS, *LABELS)
    assert "--choices has changed" in tabulate(TICKETS, LABELS[0], "--choices=a,b").said
    (tmp_path / "out.csv").unlink()
    assert {row[3] for row in tabulate(TICKETS, LABELS[0], "--choices=a,b").results[1:]} <= {*"ab"}


@pytest.mark.parametrize("output", ["out.csv", pytest.param("out.xlsx", marks=pytest.mark.slow)])
def test_a_job_killed_at_any_moment_ends_with_the_same_table(tabulate, thin_gguf, tmp_path, output):
    rows = [["prompt"], *([f"Number {n}"] for n in range(700))]
    flags = ("--raw", "--threads=1", "--max-tokens=6", "--seed=1", "--temperature=3")
    expected = tabulate(rows, *flags, output=f"whole-{output}").results
    target, lines = tmp_path / output, tmp_path / f"{output}.job.jsonl"
    line = [sys.executable, "-m", "ouzel", "batch", thin_gguf, tmp_path / "in.csv", "-o", target]
    for count in (1, 200):
        with subprocess.Popen([*line, *flags], stderr=subprocess.PIPE) as process:
            wait_for_lines(lines, count, process)
            process.kill()
        so_far = read_table(target)
        assert so_far == expected[: len(so_far)] != expected
    has_failed, said, table = tabulate(rows, *flags, output=output)
    assert ("going on" in said, table, has_failed) == (True, expected, False)
    assert len(read_lines(lines)) == 700
    assert not list(tmp_path.glob("*.draft"))


def test_a_job_stopped_as_it_replaces_its_table_goes_on(tabulate, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    first = tabulate(TICKETS, *LABELS, "--limit=1")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        _, said, table = tabulate(TICKETS, *LABELS)
    assert ("close it if it is open" in said, table) == (True, first.results)
    _, said, table = tabulate(TICKETS, *LABELS)
    assert ("answered" in said, len(table)) == (False, 3)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_smallest_budget_holds_with_large_tables(command, thin_gguf, tmp_path, suffix):
    chance, source = random.Random(0), tmp_path / f"in{suffix}"
    rows = [["text", "log"], *([f"{n}", chance.randbytes(5000).hex()] for n in range(3000))]
    if suffix == ".csv":
        write_table(source, rows)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(source)
    line = ["batch", thin_gguf, source, "-o", tmp_path / f"out{suffix}", *LABELS, "--context=100"]
    budget = re.search(r"--memory (\w+)", command(*line, "--memory=1").stderr)[1]
    meter = [sys.executable, "-m", "benchmarks.footprint", "--model", thin_gguf, "--budget", budget]
    line = [*meter, "--", sys.executable, "-m", "ouzel", *line, f"--memory={budget}"]
    process = subprocess.run(line, capture_output=True, text=True, check=True)
    assert json.loads(process.stderr.splitlines()[-1])["footprint_bytes"] <= parse_size(budget)
    assert [row[1] for row in read_table(tmp_path / f"out{suffix}")] == [row[1] for row in rows]
