import codecs
import json
import re
import signal
import subprocess
import sys

import pytest

from ouzel.cli.reading import read_prompt
from tests import tiny

SAMPLED = ("--max-tokens=30", "--temperature=3", "--seed=5", "--ignore-eos")
FORMAT = "chat format: generic\n"  # once the model has loaded
OPTIONS = {"max_tokens": 30, "temperature": 3, "seed": 5, "ignore_eos": True}


def test_text_goes_to_standard_output_and_statistics_to_standard_error(command, mixed_gguf, model):
    result = command("run", mixed_gguf, "Why?", "--system=Be brief.", *SAMPLED)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    assert result.stdout.rstrip("\n") == model.chat(messages, **OPTIONS).text.rstrip("\n")
    reason, *lines = result.stderr.splitlines()
    assert reason.startswith("computing on the CPU, as ")
    heads = [line.split(":")[0] for line in lines]
    assert heads == ["chat format", "memory budget", "cut short", "prompt", "decode", "memory"]


def test_json_is_one_object_and_every_option_arrives(forked_command, mixed_gguf, model):
    options = {
        "top_k": 90,
        "top_p": 0.9,
        "min_p": 0.4,
        "repetition_penalty": 1.5,
        "presence_penalty": 1,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    loading = ("--memory=1.5 GiB", "--context=100", "--threads=1", "--device=cpu")
    result = forked_command(
        "run", mixed_gguf, "Why?", "--raw", "--json", *SAMPLED, *flags, *loading
    )
    printed, answer = json.loads(result.stdout), model.generate("Why?", **OPTIONS, **options)
    stats = printed.pop("stats")
    assert printed == {
        "text": answer.text,
        "reasoning": "",
        "tokens": answer.tokens,
        "finish_reason": "length",
    }
    assert list(stats) == [
        "prompt_tokens", "cached_tokens", "prompt_seconds", "prompt_disk_bytes", "decode_tokens",
        "decode_seconds", "decode_disk_bytes", "hit_rate", "peak_memory_bytes", "backend",
        "prompt_link_bytes", "decode_link_bytes", "drafted_tokens", "accepted_tokens",
        "has_experts",
    ]  # fmt: skip
    assert (stats["prompt_tokens"], stats["decode_tokens"], result.stderr) == (4, 29, FORMAT)


def test_the_prompt_may_come_from_a_file_or_standard_input(forked_command, mixed_gguf, tmp_path):
    def tokens(*arguments, **more):
        result = forked_command("run", mixed_gguf, *arguments, "--json", *SAMPLED, **more)
        return json.loads(result.stdout)["tokens"]

    (tmp_path / "all").write_text("one\n\ntwo")
    expected = tokens("one\n\ntwo")
    assert tokens(stdin=b"one\r\n\r\ntwo") == expected
    assert tokens("--file", tmp_path / "all") == expected
    assert tokens("one", "--file=-", stdin=b"two") == expected
    assert tokens("one", stdin=b"two") == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_file_with_a_byte_order_mark_and_crlf_reads_as_a_clean_one(tmp_path, encoding):
    (tmp_path / "file").write_bytes(codecs.encode("\ufeffcafé\r\n\r\n🦦\r\n", encoding))
    assert read_prompt(str(tmp_path / "file")) == "café\n\n🦦\n"


def test_latin_1_becomes_replacement_characters_with_a_notice(tmp_path, caplog):
    (tmp_path / "file").write_bytes("café".encode("latin-1"))
    assert read_prompt(str(tmp_path / "file")) == "caf\ufffd"
    assert "not valid Unicode" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{model} hi --memory 20MB", "the smallest budget that works is --memory"),
        ("{model} hi --memory plenty", "'plenty' is not a size"),
        (
            "{model} hello --raw --context 4 --device cpu",
            "the prompt has 5 tokens, and the context holds 4",
        ),
        ("{model} hi --temperature hot", "--temperature"),
        ("{model} hi --top-p 2", "--top-p must be"),
        ("{model} hi --raw --system x", "--raw"),
        ("{model} hi --raw --no-think", "--no-think needs the chat template"),
        ("{model} hi --colour", "--colour"),
        ("{model}", "there is no prompt"),
        ("{model} --file {folder}/absent", "No such file"),
        ("{model} --file /dev/zero", "over 8 MiB"),
        ("{folder}/absent.gguf hi", "absent.gguf"),
        ("{folder}/cut.gguf hi", "5,000 bytes are missing"),
        ("{folder}/pointer.gguf hi", "Git LFS pointer"),
        ("", "MODEL"),
    ],
)
def test_bad_input_gets_one_line_and_a_failing_status(
    forked_command, mixed_gguf, tmp_path, arguments, message
):
    (tmp_path / "cut.gguf").write_bytes(mixed_gguf.read_bytes()[:-5000])
    (tmp_path / "pointer.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    words = [word.format(model=mixed_gguf, folder=tmp_path) for word in arguments.split()]
    result = forked_command("run", "--memory=1GiB", *words)
    assert result.returncode == (2 if "--help`" in result.stderr else 1)
    assert re.fullmatch(f"({FORMAT})?error: .*{re.escape(message)}.*\n", result.stderr)
    assert result.stdout == ""


@pytest.mark.parametrize("more", [(), ("--json",)])
def test_an_answer_that_the_context_cuts_says_so_with_the_remedy(forked_command, mixed_gguf, more):
    result = forked_command("run", mixed_gguf, "hi", "--raw", "--context=9", "--ignore-eos", *more)
    notice = re.search(".*the context of 9 tokens is full.*use --context 18.*", result.stderr)
    assert notice
    assert not more or json.loads(result.stdout)["notice"] == notice[0]


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("cat notes | {run} Sum", "Sum\n\nnotes"),
        ("{run} Sum --file more < notes", "Sum\n\nmore\n\nnotes"),
        ("{run} Sum --file /dev/stdin < notes", "Sum\n\nnotes"),
        ("echo {{}} | {run} Sum --file more --schema -", "Sum\n\nmore"),
        ("{run} Sum 0> /dev/null", "Sum"),  # as under nohup
    ],
)
def test_piped_or_redirected_input_is_read_once(mixed_gguf, tmp_path, line, prompt):
    for name in ("notes", "more"):
        (tmp_path / name).write_text(name)
    run = f"{sys.executable} -m ouzel run {mixed_gguf} --raw --json --max-tokens=1"
    printed = subprocess.check_output(line.format(run=run), shell=True, cwd=tmp_path)
    assert json.loads(printed)["stats"]["prompt_tokens"] == len(prompt)  # a token is a byte


def test_a_silent_pipe_gets_a_line_and_is_still_read(mixed_gguf):
    impatient = ("-c", "from ouzel.cli import main, reading; reading._QUIET_SECONDS = 0.1; main()")
    flags = ("--raw", "--json", "--max-tokens=1")
    with start(mixed_gguf, "a", *flags, stdin=subprocess.PIPE, program=impatient) as run:
        assert re.match(b"waiting for standard input.*< /dev/null", run.stderr.readline())
        assert json.loads(run.communicate(b"b")[0])["stats"]["prompt_tokens"] == len("a\n\nb")


@pytest.mark.parametrize(
    ("words", "status"), [("run {} --file -", 2), ("run {}", 2), ("chat {}", 0)]
)
def test_a_closed_standard_input_is_an_empty_one(mixed_gguf, words, status):
    line = f"{sys.executable} -m ouzel {words.format(mixed_gguf)} <&-"
    assert subprocess.run(line, shell=True, capture_output=True).returncode == status


def start(*arguments, stdin=subprocess.DEVNULL, program=("-m", "ouzel")):
    command = [sys.executable, *program, "run", *map(str, arguments)]
    command += ["--memory=1GiB", "--device=cpu"]
    return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_long_prompt_shows_progress_and_ctrl_c_stops_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=24)
    with start(path, "x" * 8000, "--threads=1") as process:
        assert process.stderr.readline() == FORMAT.encode()
        assert re.match(rb"prefill: \d+ of 80\d\d tokens", process.stderr.readline())
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 130
        assert process.stderr.read().strip() == b""


def test_a_closed_pipe_ends_the_run_quietly(mixed_gguf):
    with start(mixed_gguf, "hi", "--ignore-eos", "--temperature=9") as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read() == FORMAT.encode()


def test_help_imports_no_engine():
    code = (
        "import sys, ouzel.cli; print(*sorted({'numpy', 'rich', 'tokenizers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_a_schema_file_is_enforced_however_it_was_saved(mixed_gguf, forked_command, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('\r\n{"enum":\r\n["né", 7]}\r\n', encoding="utf-16")
    result = forked_command("run", mixed_gguf, "Hi", "--schema", schema)
    assert json.loads(result.stdout) in ("né", 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{,}", "line 1, column 2"),
        ("[1]", "no JSON Schema"),
        ('{"name": "string"}', "no JSON Schema"),
        ("[" * 100_000, "too deep"),
        ('{"type": "string", "format": "colour"}', "colour"),
    ],
    ids=["syntax", "list", "no keyword", "deep", "unenforceable"],
)
def test_a_bad_schema_is_refused_before_the_model_is_looked_for(
    forked_command, tmp_path, text, cause
):
    (tmp_path / "schema.json").write_text(text)
    result = forked_command("run", "missing.gguf", "Hi", "--schema", tmp_path / "schema.json")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
