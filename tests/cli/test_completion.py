"""What the shells are told. tests/slow/test_terminal.py presses Tab in them."""

import pytest
from click.testing import CliRunner

from ouzel.cli.entry import ouzel


def complete(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    result = CliRunner().invoke(ouzel, env={"_OUZEL_COMPLETE": "bash_complete", **words})
    assert result.exit_code == 0
    return result.stdout.split()


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ouzel ch", ["plain,chat"]),
        ("ouzel chat m --kv-type ", ["plain,float16", "plain,float32"]),
        ("ouzel serve a b", ["file,b"]),
        ("ouzel run m --schema s", ["file,s"]),
        ("ouzel chat m --prompt-cache d", ["dir,d"]),
        ("ouzel pull gemma4-2", ["plain,gemma4-26b"]),
        ("ouzel run m prompt", []),
    ],
)
def test_each_word_completes_as_what_it_is(line, offers):
    assert complete(line) == offers


def test_the_default_shell_is_the_users_own():
    def script(*arguments, shell):
        return CliRunner().invoke(ouzel, ["completion", *arguments], env={"SHELL": shell})

    assert script(shell="/bin/zsh").stdout.startswith("#compdef ouzel")
    assert "_OUZEL_COMPLETE=fish_complete" in script("fish", shell="/bin/zsh").stdout
    assert "name one of them" in script(shell="/bin/tcsh").stderr
