"""The page and the terminal show every character of an answer that is not markup, and the same."""

import io
import random
import re
from html.parser import HTMLParser

import pytest
from rich.console import Console

from ouzel.cli.chat.markdown import markdown_rows
from ouzel.server.page import markup

# What models write bare, and CommonMark would change: alone, or beside another of these.
LITERALS = r"""
2*3*4 a*b*c (a+b)*c*(d) π*r*r x**2+y**2 2**10 (*p)*(*q) COUNT(*) "*" '**' *.py *.* **/*.js
src/*/a/*.c __init__.py __name__ obj.__dict__ snake_case_name a~~b~~c ~/.ssh C:\Users\me\.ssh
C:\dir\_private C:\*.txt \\server\share C:\dir\ \(a\) \[x^*\] $a_{i}+b_{j}$ $$a*b*c$$ a^{*} \d+\.\d+
\{1\} 50\% \#1 \_ &amp; &#27; <b> List<T> handlers[0](event) calls[1]() [1] ![a](b.png) word 水
""".split()  # noqa: SIM905
BLOCKS = [
    ">= 5 is large",
    "Try:\n>>> 1 + 1\n2",
    "$$\na\n=\nb\n$$",
    "$$\nx\n+ y\n- z\n\n> 0\n$$",
    "So: $$\na\n---\n* b\n$$",
    "\\[\na \\\\\n- b\n\\]",
    "\\begin{align}\na\n+ b\n\\end{align}",
    "x\n=\ny",
    "5\n-\n3",
    "| a |\n|---|\n| b | spare |",
    "| a | b |\n|---|---|\n| |x| | ? |",
    "[1]: https://example.com/a",
    "cd C:\\dir\\\nls",
]
FORMULA = re.compile(r'<span class="formula( display)?" title="([^"]*)">.*?</math></span>', re.S)


def as_tex(formula):
    return formula[2].replace("<", "&lt;") + ("\n" if formula[1] else "")


def on_the_page(source):
    """A formula counts as the TeX in its tooltip. `test_tex.py` checks what it shows."""
    rendered, parts, parser = markup.render(source), [], HTMLParser()
    parser.handle_data = parts.append
    parser.feed(FORMULA.sub(as_tex, rendered["settled"] + rendered["open"]))
    parser.close()
    return "".join(parts)


def in_the_terminal(source):
    console = Console(file=io.StringIO(), width=4000, _environ={})
    return "\n".join(row.plain for row in markdown_rows(console, source))


fronts = pytest.mark.parametrize("show", [on_the_page, in_the_terminal])


@fronts
def test_sums_names_paths_and_tex_are_shown_as_written(show):
    for text in (*LITERALS, *BLOCKS, "2*3*4 = 24"):
        assert show(text).split() == text.split()


def random_line(chance):
    """Literals among real markup, and the words that it should show."""
    source, shown = ["So"], ["So"]
    for _ in range(chance.randint(1, 8)):
        literal = chance.choice(LITERALS)
        marks = chance.choice(["", "", "", "*", "**", "***", "_", "~~", "`"])
        source.append(f"{marks}one {literal} two{marks}" if marks else literal)
        shown += ["one", literal, "two"] if marks else [literal]
    return " ".join(source), shown


@fronts
@pytest.mark.parametrize("seed", range(3))
def test_a_random_answer_loses_its_markup_and_no_other_character(show, seed):
    chance = random.Random(seed)
    for _ in range(100):
        blocks, expected = [], []
        for _ in range(chance.randint(1, 4)):
            line, shown = random_line(chance)
            start = chance.choice(["", "", "## ", "- ", "> ", "> - "])
            if chance.random() < 0.25:
                start, line = "", chance.choice(BLOCKS)
                shown = line.split()
            blocks.append(start + line)
            expected += shown
        source = "\n\n".join(blocks)
        assert re.sub("[•│]", "", show(source)).split() == expected, source


@fronts
def test_random_signs_lose_no_letter_and_no_sign_that_is_never_markup(show):
    chance = random.Random(0)
    parts = [*"ab2 \n\n*_~`\\$&;<>[]()!#-=+/^{}", "$$", "**", "\n- ", "\n> ", "\n|a|\n|-|\n"]
    for _ in range(1000):
        source = "".join(chance.choices(parts, k=20)).replace("```", "").replace("~~~", "")
        kept = re.compile(r"[ab\\$&;<\[\]!/^{}]").findall
        assert kept(show(source)) == kept(source), source


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**Note (a)**: *b*, _c_.", "<strong>Note (a)</strong>: <em>b</em>, <em>c</em>."),
        ('(**`a`**) **"b"**.', '(<strong><code>a</code></strong>) <strong>"b"</strong>.'),
        ("**.env**—~~*a*~~", "<strong>.env</strong>—<s><em>a</em></s>"),
        ("这是**水**的", "这是<strong>水</strong>的"),
        ("- Cost: $$\n- **a**", "<li><strong>a</strong></li>"),
        ("`echo $$`\n- a", "<li>a</li>"),
        ("$$\na\n$$\n# b", "<h1>b</h1>"),
        ("| a |\n|-|\n| b \\| c |", "<td>b | c</td>"),
        ("1. a\n7. b", '<li value="7">b</li>'),
        ("```c title=Main.c\nx\n```", 'data-language="c title=Main.c"'),
        ('[a](https://b.invalid "c")', "a</a> (c)"),
    ],
)
def test_real_markup_is_still_rendered_with_all_that_it_says(source, html):
    rendered = markup.render(source)
    assert html in rendered["settled"] + rendered["open"]
