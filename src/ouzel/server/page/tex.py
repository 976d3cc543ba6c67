"""Finds TeX in a paragraph and writes it as MathML. What is not clearly a formula stays text."""

import re
from html import escape

from markdown_it.rules_inline import StateInline
from math_core import LatexError, LatexToMathML

# What the sanitizer must let through. No `id`, which could take the name of a part of the page.
TAGS = {
    "b", "i", "math", "menclose", "mfrac", "mi", "mmultiscripts", "mn", "mo", "mover", "mpadded",
    "mphantom", "mprescripts", "mroot", "mrow", "mspace", "msqrt", "msub", "msubsup", "msup",
    "mtable", "mtd", "mtext", "mtr", "munder", "munderover",
}  # fmt: skip
ATTRIBUTES = {
    "accent", "accentunder", "data-style", "depth", "display", "displaystyle", "form", "height",
    "largeop", "linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits",
    "notation", "rspace", "scriptlevel", "stretchy", "symmetric", "voffset", "width",
}  # fmt: skip

_MAX_GROUPS = 200  # in one formula: the converter's stack grows with their depth

# The bounded repeats keep the search linear. Dollars are also prices and variables: a formula's
# hug it or are both padded, and touch no word, as in `$5-$10`, `US$5` and `$HOME/$USER`.
_FORMULA = re.compile(
    r"""
      \$\$ (?P<display> (?:[^$`\\]|\\.){1,2000}+ ) \$\$ (?!\$)
    | \\\[ (?P<brackets> (?:[^`\\]|\\[^][]){1,2000}+ ) \\\]
    | (?P<environment> \\begin\{(?P<name>\w+\*?)\} [^`]{1,2000}? \\end\{(?P=name)\} )
    | \\\( (?P<parentheses> (?:[^`\\]|\\[^()]){1,2000}+ ) \\\)
    | (?<![\w$]) \$ (?P<tight> (?!\s) (?:[^$`\\\n]|\\.){1,2000}+ (?<!\s) ) \$ (?!(?!th\b)[\w${(])
    | (?<![\w$]) (?<!\d\ ) \$ (?P<padded> (?=\ ) (?:[^$`\\\n]|\\.){3,2000}+ (?<=\ ) ) \$ (?![\w$])
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_TEX_SIGN = re.compile(r"[\\^_={]")
_PROSE = re.compile(r"(?<![-+*/<>] )(?<!\S)[^\W\d]{2,}(?=[\s:,.])(?! [-+*/<>])")
_LINE_END = re.compile(r"(?: *\n *)?")
# Macros can grow without bound, and a reference to another formula would read `??`.
_UNSUPPORTED = re.compile(r"\\(?:[gex]?def|[a-z]*let|[a-z]*command|Declare\w+|[a-z]*ref)(?![a-z])")
# What the converter would drop, misread, or number from (1) in every formula.
_REPAIRS = (
    (re.compile(r"(?<!\\)((?:\\\\)*)%"), r"\1\\%"),
    (re.compile(r"(?<=\\\\)\[-?[\d.]+[a-z]{2}\]|\\label\{[^{}]*\}"), ""),
    (re.compile(r"(\\(?:begin|end)\{(?:align|equation|gather|multline))\}"), r"\1*}"),
)
_STYLE = re.compile(r" style=(?=\"[^<>]*>)")

_converter = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)


def formula(state: StateInline, silent: bool) -> bool:
    """The parser's rule. A formula's elements count against the `room` that the text has left."""
    match = _FORMULA.match(state.src, state.pos, state.posMax)
    if not match or not _is_meant(match):
        return False
    is_display = match.lastgroup in ("display", "brackets", "environment")
    mathml = _as_mathml(match[match.lastgroup or 0], is_display)
    if not mathml or (elements := mathml.count("</")) > state.env["room"] // 2:
        return False
    state.pos = match.end()
    if is_display and (line_end := _LINE_END.match(state.src, state.pos, state.posMax)):
        state.pos = line_end.end()  # or a blank line would follow it
    if not silent:
        state.env["room"] -= elements
        classes = "formula display" if is_display else "formula"
        html = f'<span class="{classes}" title="{escape(match[0])}">{mathml}</span>'
        state.push("html_inline", "", 0).content = html
    return True


def _is_meant(match: re.Match[str]) -> bool:
    r"""Whether it is a formula, unlike the middle of `$$ or $$`, or a citation such as `\[1\]`."""
    source = match[match.lastgroup or 0]
    if match.lastgroup == "parentheses" or _TEX_SIGN.search(source):
        return True
    if match.lastgroup == "brackets" and not source[0].isspace():
        return False
    return any(map(str.isalnum, source)) and not _PROSE.search(source)


def _as_mathml(source: str, is_display: bool) -> str | None:
    if _UNSUPPORTED.search(source) or source.count("{") > _MAX_GROUPS:
        return None
    for pattern, replacement in _REPAIRS:
        source = pattern.sub(replacement, source)
    if "\\begin" not in source and "\\substack" not in source and re.search(r"\\\\|\\tag", source):
        source = f"\\begin{{gather*}}{source}\\end{{gather*}}"  # where those two have a meaning
    try:
        mathml = _converter.convert_with_local_state(source, displaystyle=is_display)
    except (LatexError, UnicodeError):
        return None
    return _STYLE.sub(" data-style=", mathml)  # the page's policy allows no style: see math.css
