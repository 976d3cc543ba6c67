"""TeX in an answer becomes MathML, and what only looks like it stays text."""

import random
import re
import unicodedata
from html import unescape

import pytest

from ouzel.server.page import markup, tex
from tests.server.page.test_markup import html, tags_of

FORMULAS = {  # as models write them, and the characters that they show
    r"x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}": "x=−b±b2−4ac2a",
    r"\sum_{i=1}^{n} a_i * b_i": "∑i=1nai∗bi",
    r"\int_0^\infty e^{-x}\,dx": "∫0∞e−xdx",
    r"\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}": "(1234)",
    r"\begin{aligned} a &= b \\[2pt] &< c \end{aligned}": "a=b<c",
    r"\begin{cases} 1 & \text{if } x \\ 0 & \text{else} \end{cases}": "{1ifx0else",
    r"\begin{array}{c|c} a & b \\ \hline c & d \end{array}": "abcd",
    r"\boxed{42}": "42",
    r"\lim_{x \to 0} \sin x": "limx→0sinx",
    r"\mathbb{R}^n \ni \vec{v}": "Rn∋v→",
    r"\binom{n}{k} \tag{3}": "(nk)(3)",
    r"p = 50% + 5\%": "p=50%+5%",
    r"a = 1 \\ b = 2": "a=1b=2",
    r"\text{cost: \$5}": "cost:$5",
}
PROSE = [
    "It costs $5, or $10 with tax.", "$5-$10", "US$5 and US$6", "5 $ or 6 $ each", "$HOME/$USER",
    "echo $a $b", "${a}${b}", "$(a)$(b)", "Prices are $$ or $$ here", r"See \[1\] and \[2\].",
    "$a = $b;", "$ ls and $ cd",
]  # fmt: skip
UNRENDERED = [
    r"$\nosuchcommand{a}$", r"$$\frac{a}{b$$", r"$\def\a{\a\a}\a$", r"$$x = \frac{1",
    r"$\href{javascript:pwned=1}{a}$", "$" + "{" * 900 + "a" + "}" * 900 + "$",
]  # fmt: skip


def text_of(rendered):
    return unescape(re.sub(r'<(?:[^">]|"[^"]*")*>', "", rendered)).strip()


def signs_of(rendered):
    """Without spaces, invisible operators and the styles of letters."""
    text = unicodedata.normalize("NFKC", text_of(rendered))
    return re.sub(r"[\s\u200b\u2061-\u2064\ufe00\ufe01]", "", text).replace("\u20d7", "→")


def displays(text):
    return [attributes.get("display") for name, attributes in tags_of(text) if name == "math"]


@pytest.mark.parametrize("source", FORMULAS)
def test_a_formula_shows_every_sign_and_the_sanitizer_keeps_all_of_it(source):
    rendered = html(f"$$\n{source}\n$$")
    assert signs_of(rendered) == FORMULAS[source]
    names = re.compile(r"<\w+|[\w-]+(?==\")").findall
    assert names(rendered[rendered.index("<math") :]) == names(tex._as_mathml(source, True))


@pytest.mark.parametrize("text", ["$x$", "$ x + 1 $", r"\(x\)", "- **$a_1$**", "|$n$th|\n|-|"])
def test_inline_formulas_are_found(text):
    assert displays(text) == [None]


@pytest.mark.parametrize(
    "text", ["So $$x$$.", r"\[ x \]", "\\[\na\n- b\n\\]", "\\begin{align}\na &= b\n\\end{align}"]
)
def test_displayed_formulas_are_found(text):
    assert displays(text) == ["block"]


@pytest.mark.parametrize("text", PROSE + UNRENDERED, ids=lambda text: text[:30])
def test_prices_variables_and_tex_that_cannot_be_rendered_stay_as_written(text):
    assert (displays(text), text_of(html(text))) == ([], text)


@pytest.mark.parametrize("text", ["`$x$`", "```\n$$x$$\n```", "$a `b$ c`"])
def test_code_holds_no_formula(text):
    assert displays(text) == []


def test_html_in_a_formula_is_text():
    written = '<img src=x onerror="pwned=1"> style="a"'
    text = f"$\\text{{{written}}}$"
    assert {name for name, _ in tags_of(text)} <= {"p", "span", "math", "mrow", "mtext"}
    assert "<imgsrc=x" in signs_of(html(text))


def test_formulas_past_the_limit_of_parts_stay_as_written():
    rendered = html(r"$\frac{a+b}{c+d}$ " * 1000)
    assert 0 < rendered.count("<math") < 1000
    assert rendered.count(r"\frac") == 1000  # in a tooltip, or as text


def test_random_tex_never_fails_and_loses_no_digit():
    chance = random.Random(0)
    parts = [*"7x^_{}&%#~' \n", r"\\", r"\frac", r"\sqrt", r"\text", r"\left(", r"\right)", "水"]
    for _ in range(1000):
        source = "$$" + "".join(chance.choices(parts, k=chance.randint(1, 8))) + "$$"
        rendered = markup.render(source)
        shown = text_of(rendered["settled"] + rendered["open"])
        assert shown.count("7") == source.count("7"), source
