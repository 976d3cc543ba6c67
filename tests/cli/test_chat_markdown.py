import io
import re
import signal
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console

from ouzel import Piece
from ouzel.cli import display
from ouzel.cli.chat import highlighting, streaming
from ouzel.cli.chat.markdown import markdown_rows

DOCUMENT = """\
Title
=====
Some **bold** words that go on for long enough to be wrapped, `code`,
#tag and 水の中の鳥 too.

$$
a

- b
$$
1. one
   - inner

   ```c
   int x;
   ```
1. two

| name | count |
|------|------:|
| a    | 1 |
| a longer name | 1000 |

> quoted
>
> - again

```python
def f():

    return "a line of code that is wider than the terminal is"
# not a heading
a = 1
b = 2
```
---
The end.
"""


class Terminal(io.StringIO):
    """Follows the cursor, and refuses to move it to a row that has scrolled away."""

    encoding = "utf-8"

    def __init__(self, width=40, height=8, **options):
        super().__init__()
        self.rows, self.frames = [], []
        self.console = Console(file=self, width=width, height=height, _environ={}, **options)

    def isatty(self):
        return True

    def write(self, frame):
        self.frames.append(frame)
        if up := re.match(r"\x1b\[(\d+)F\x1b\[J", frame):
            assert int(up[1]) < self.console.height
            assert all(cell_len(row) <= self.console.width for row in self.rows[-int(up[1]) :])
            del self.rows[-int(up[1]) :]
        self.rows += re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", frame).split("\n")[:-1]


@pytest.fixture
def every_piece_is_drawn(monkeypatch):
    monkeypatch.setattr(streaming, "_LONGEST_PAUSE_SECONDS", 0)


def show(text, step=None, writer=streaming.answer_writer, **options):
    terminal, step = Terminal(**options), step or len(text)
    stream = writer(terminal.console)
    for start in range(0, len(text), step):
        stream.write(text[start : start + step])
    stream.end()
    return terminal


def test_markdown_is_laid_out():
    assert show(DOCUMENT).rows == [
        "Title",
        "Some bold words that go on for long",
        "enough to be wrapped, code,",
        "#tag and 水の中の鳥 too.",
        "",
        *("$$", "a", "", "- b", "$$"),
        "1. one",
        "   • inner",
        "",
        "   ── c " + "─" * 32,
        "   int x;",
        "   " + "─" * 37,
        "1. two",
        "",
        "name            count",
        "─" * 21,
        "a                   1",
        "a longer name    1000",
        "",
        "│ quoted",
        "│",
        "│ • again",
        "",
        "── python " + "─" * 30,
        "def f():",
        "",
        '    return "a line of code that is wider than the terminal is"',
        "# not a heading",
        "a = 1",
        "b = 2",
        "─" * 40,
        "─" * 40,
        "The end.",
        "",
    ]


@pytest.mark.parametrize(("step", "height"), [(1, 5), (7, 30), (31, 3)])
@pytest.mark.parametrize("writer", [streaming.answer_writer, streaming.reasoning_writer])
def test_streaming_leaves_the_rows_of_the_whole(every_piece_is_drawn, writer, step, height):
    streamed = show(DOCUMENT, step, writer, height=height)
    whole = Terminal()
    monolith = writer(whole.console)
    monolith._measure = lambda source: 0
    monolith.write(DOCUMENT)
    monolith.end()
    assert streamed.rows == whole.rows


def test_finished_blocks_are_printed_once(every_piece_is_drawn):
    terminal = show("".join(f"- item {number}.\n" for number in range(30)), 4)
    assert max(frame.count("\n") for frame in terminal.frames) <= 3


def test_a_draft_of_a_long_block_highlights_only_its_end():
    source = "```python\n" + "".join(f"x = {number}\n" for number in range(5000))
    rows = [row.plain for row in markdown_rows(Terminal().console, source, tail=2)]
    assert rows[1:-1] == ["x = 4998", "x = 4999"]


def test_quick_pieces_share_a_frame():
    assert len(show("word " * 400, 1).frames) < 20


@pytest.mark.parametrize(
    "text",
    [
        "<div>a List<T> b</div>",
        "<!-- note -->",
        "<script>",
        "[bold red]x[/] [/nothing] :smile:",
        "[1]: https://example.com/a",
        "&amp; &#27;[2J",
        "__init__ and 2*3*4 and 2**3 + 4**5",
        r"\(x\) in C:\dir\\ \[y\]",
        "| a |\n|---|\n| b | spare |",
        ">" * 30 + " deep",
    ],
)
def test_what_is_not_markdown_stays_as_written(text):
    assert show(text).rows == [*text.split("\n"), ""]


def test_links_and_images_show_where_they_lead():
    rows = show('[a](http://b/é "c") ![d](http://e) <http://f>').rows
    assert rows[0] == "a (http://b/é c) !d (http://e) http://f"


@pytest.mark.parametrize("width", [12, 20, 40])
def test_a_table_that_is_too_wide_loses_nothing(width):
    source = f"| a | b | c |\n|-|-|-|\n| {'x' * 50} | {'水' * 20} | {'z ' * 9} |"
    shown = "".join(show(source, width=width).rows)
    assert [shown.count(sign) for sign in "x水z"] == [50, 20, 9]


@pytest.mark.parametrize("writer", [streaming.answer_writer, streaming.reasoning_writer])
def test_control_characters_are_shown_and_not_obeyed(writer):
    assert show("a\x1b]0;b\x07\x9b2J\x08c\r\nd", 1, writer).rows == ["a␛]0;b␇�2J␈c", "d", ""]


def test_reasoning_is_dimmed_and_left_as_written():
    assert "\x1b[2m# **a**\x1b[0m" in show("# **a**", writer=streaming.reasoning_writer).frames[0]


def test_reasoning_in_mid_answer_erases_nothing(every_piece_is_drawn):
    terminal = Terminal()
    writers = (
        streaming.reasoning_writer(terminal.console),
        streaming.answer_writer(terminal.console),
    )
    parts = [("a", ""), ("", "b"), ("\n\nc", ""), ("", "d")]
    pieces = [Piece(reasoning=reasoning, text=text, token=0) for reasoning, text in parts]
    assert list(display._echoed(pieces, *writers)) == pieces
    assert terminal.rows == ["a", "", "b", "", "c", "", "d"]


def test_without_colour_code_keeps_its_quotes():
    source = "`a`\n```python\nimport b\n```"
    coloured, plain = show(source), show(source, no_color=True)
    assert "\x1b[35mimport" in "".join(coloured.frames)
    assert not re.search(r"\x1b\[[\d;]*3\dm", "".join(plain.frames))
    assert (coloured.rows[0], plain.rows[0]) == ("a", "`a`")


def test_highlighting_keeps_the_code_and_loads_no_module():
    languages = [*highlighting._lexers(), "cobol", "nonsense"]
    code, modules = '<?php /* a\n\n<style>b{}</style> "c\n  $d = `e` \\\n', set(sys.modules)
    for language in languages:
        lines = [line.plain for line in highlighting.highlight(code, language)]
        assert lines == code.splitlines(), language
    assert set(sys.modules) == modules


def test_ctrl_c_in_mid_frame_repeats_no_row(monkeypatch):
    terminal = Terminal()
    stream = streaming.answer_writer(terminal.console)
    with monkeypatch.context() as patch:
        patch.setattr(terminal, "flush", lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            stream.write("one\n\ntwo\n")
    stream.end()
    assert terminal.rows == ["one", "", "two", ""]
