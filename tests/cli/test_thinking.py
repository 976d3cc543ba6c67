import json
import re

import pytest

import ouzel
from tests.chat import thinking

FLAGS = ("--max-tokens=200", "--temperature=100", "--ignore-eos", "--memory=1GiB")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return thinking.write_model(tmp_path_factory.mktemp("thinking"))


@pytest.fixture(scope="module")
def found(path):
    with ouzel.load(path) as model:
        seed, answer = thinking.find_answer(model)
    return (*FLAGS, f"--seed={seed}"), answer


def test_reasoning_goes_dimmed_to_standard_error(command, path, found):
    flags, answer = found
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": ""}
    result = command("run", path, "Why?", "--think", *flags, env=terminal)
    assert result.stdout == answer.text.removesuffix("\n") + "\n"
    dimmed = "".join(re.findall("\x1b\\[2m(.*?)\x1b\\[0m", result.stderr, re.DOTALL))
    letters = re.compile("[a-zA-Z]").findall
    assert letters(dimmed.partition("cut short")[0]) == letters(answer.reasoning) != []


def test_json_has_the_reasoning_and_no_think_turns_it_off(forked_command, path, found):
    flags, answer = found
    printed = json.loads(forked_command("run", path, "Why?", "--json", *flags).stdout)
    assert (printed["reasoning"], printed["text"]) == (answer.reasoning, answer.text)
    printed = json.loads(forked_command("run", path, "Why?", "--json", "--no-think", *flags).stdout)
    assert printed["reasoning"] == ""


@pytest.mark.parametrize("more", [(), ("--json",)])
def test_an_answer_cut_while_reasoning_is_explained(forked_command, path, found, more):
    result = forked_command("run", path, "Why?", *found[0], "--max-tokens=20", *more)
    assert "no answer: the reasoning reached --max-tokens" in result.stderr


def test_a_chat_remembers_only_the_answer(forked_command, path, found):
    flags, answer = found
    result = forked_command("chat", path, "--think", *flags, stdin=b"Why?\nSo?\n")
    with ouzel.load(path) as model:
        turns = [{"role": "assistant", "content": answer.text}, {"role": "user", "content": "So?"}]
        expected = model.chat(thinking.QUESTION + turns, max_tokens=1).stats.prompt_tokens
    new, cached = re.search(r"prompt: (\d+) tokens.*, (\d+) more", result.stderr).groups()
    assert int(new) + int(cached) == expected
