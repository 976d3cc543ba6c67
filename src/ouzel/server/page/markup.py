"""Turns untrusted Markdown into safe HTML. `rendering.py` imports this only in a child process.

Of Ouzel it imports only the parser's rules, which keeps its process small.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby, islice
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from pygments import token as kinds
from pygments.lexers import get_lexer_by_name

from ouzel.markdown import SCHEMES, MarkdownParser
from ouzel.server.page import tex

_MAX_NESTING = 20  # the parser's own limit
_MAX_PARTS = 6000  # tokens in one text: a short table can have tens of thousands of cells

# Each lexer stays in memory once it is used, so they are few. Each is followed by the other names
# that it serves: C#'s and Kotlin's own would take 5 MB.
_LANGUAGES = (
    "bash sh shell zsh", "c h", "cpp c++", "css", "diff patch", "docker dockerfile", "go golang",
    "html", "ini", "java c# cs csharp kotlin", "javascript js jsx", "json jsonc", "lua",
    "make makefile", "php", "python py python3", "ruby rb", "rust rs", "sql", "toml",
    "typescript ts tsx", "xml svg", "yaml yml",
)  # fmt: skip
_LEXERS = {alias: names.split()[0] for names in _LANGUAGES for alias in names.split()}
_COLOURS = {
    "comment": (kinds.Comment,),
    "keyword": (kinds.Keyword, kinds.Operator.Word, kinds.Name.Tag, kinds.Generic.Deleted),
    "name": (kinds.Name.Function, kinds.Name.Class, kinds.Name.Builtin, kinds.Name.Attribute),
    "number": (kinds.Number,),
    "string": (kinds.String, kinds.Generic.Inserted),
}
_TAGS = {
    "a", "blockquote", "br", "code", "em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol",
    "p", "pre", "s", "span", "strong", "table", "tbody", "td", "th", "thead", "tr", "ul",
}  # fmt: skip


class _TooComplexError(Exception):
    pass


class _Parts(list[Token]):
    """A list that stops the parser when a text has too many parts, or nests them too deep."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def append(self, part: Token) -> None:
        self._env["room"] -= 1
        if self._env["room"] < 0 or part.level >= _MAX_NESTING - 1:  # the parser would drop text
            raise _TooComplexError
        super().append(part)


def render(text: str) -> dict[str, Any] | None:
    """HTML for the blocks that more text cannot change, their line count, and HTML for the rest."""
    env = {"room": _MAX_PARTS}
    try:
        parts = _PARSER.parse(text, env)
    except _TooComplexError:
        return None
    # Until a block's first line is whole, it may yet turn out to continue the block before.
    whole_lines = text.count("\n")
    starts = [(index, p.map[0]) for index, p in enumerate(parts) if p.map and p.level == 0]
    index, lines = max((start for start in starts if start[1] < whole_lines), default=(0, 0))
    return {"settled": _html(parts[:index], env), "lines": lines, "open": _html(parts[index:], env)}


def render_json(text: str) -> bytes:
    return json.dumps(render(text)).encode()


def _html(parts: Sequence[Token], env: dict[str, int]) -> str:
    return nh3.clean(
        _PARSER.renderer.render(parts, _PARSER.options, env),
        tags=_TAGS | tex.TAGS,
        attributes={
            "*": set(),
            "a": {"href"},
            "li": {"value"},
            "ol": {"start"},
            "pre": {"data-language"},
            "span": {"data-style", "title"},
            "td": {"align"},
            "th": {"align"},
            **dict.fromkeys(tex.TAGS, tex.ATTRIBUTES),
        },
        allowed_classes={"span": {*_COLOURS, "display", "formula"}},
        url_schemes=SCHEMES,
        set_tag_attribute_values={"a": {"target": "_blank"}},
    )


def _count_blocks(state: StateCore) -> None:
    state.tokens = _Parts(state.env)


def _prepare_blocks(state: StateCore) -> None:
    for part in state.tokens:
        if part.type == "inline":
            part.children = _Parts(state.env)
        if part.type == "list_item_open" and part.info:  # or the browser would number it anew
            part.attrs["value"] = part.info
        if style := part.attrs.pop("style", None):  # of a cell; the page's policy allows no style
            part.attrs["align"] = str(style).removeprefix("text-align:")


def _link_close(renderer: Any, parts: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """A link's title follows it as text, since a touch screen has no tooltips."""
    opener = next(part for part in reversed(parts[:index]) if part.level == parts[index].level)
    title = str(opener.attrs.get("title", ""))
    return f"</a> ({escape(title)})" if title else "</a>"


def _fence(renderer: Any, parts: Sequence[Token], index: int, options: Any, env: Any) -> str:
    code, caption = parts[index].content, parts[index].info.strip()
    html, language = escape(code), caption.lower().partition(" ")[0]
    if language in _LEXERS:
        lexer = get_lexer_by_name(_LEXERS[language], stripnl=False, ensurenl=False)
        runs = list(islice(_coloured(lexer.get_tokens(code)), _MAX_PARTS))
        if len(runs) < env["room"]:
            env["room"] -= len(runs)
            html = "".join(runs)
    return f'<pre data-language="{escape(caption)}"><code>{html}</code></pre>'


def _coloured(words: Iterable[tuple[Any, str]]) -> Iterator[str]:
    def colour(word: tuple[Any, str]) -> str | None:
        return next((c for c, group in _COLOURS.items() if any(word[0] in k for k in group)), None)

    for name, run in groupby(words, colour):
        html = escape("".join(text for _, text in run))
        yield f'<span class="{name}">{html}</span>' if name else html


def _make_parser() -> MarkdownIt:
    parser = MarkdownParser()
    parser.core.ruler.before("block", "count_blocks", _count_blocks)
    parser.core.ruler.before("inline", "prepare_blocks", _prepare_blocks)
    parser.inline.ruler.before("escape", "formula", tex.formula)
    parser.add_render_rule("link_close", _link_close)
    parser.add_render_rule("fence", _fence)
    return parser


_PARSER = _make_parser()
