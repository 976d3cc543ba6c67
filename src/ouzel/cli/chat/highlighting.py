"""Colours for code, from the terminal's own palette, so that they suit light and dark."""

from collections.abc import Iterator
from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType
from rich.text import Text

# A closed list: a lexer that was loaded in mid-answer would be outside the budget.
_LANGUAGES = (
    "bash", "c", "cpp", "csharp", "css", "diff", "docker", "go", "haskell", "html", "ini", "java",
    "javascript", "json", "kotlin", "lua", "make", "php", "powershell", "python", "r", "ruby",
    "rust", "sql", "toml", "typescript", "xml", "yaml",
)  # fmt: skip
_LONGEST_LINE = 500  # some patterns take quadratic time

_STYLES = {
    Comment: "dim", Comment.Preproc: "magenta", Comment.PreprocFile: "green",
    Keyword: "magenta", Keyword.Type: "cyan", Operator.Word: "magenta",
    Name.Builtin: "cyan", Name.Class: "bold", Name.Function: "bold", Name.Decorator: "yellow",
    Name.Tag: "cyan", Name.Attribute: "yellow", Number: "yellow", String: "green",
    Generic.Inserted: "green", Generic.Deleted: "red", Generic.Subheading: "cyan",
}  # fmt: skip


def highlight(code: str, language: str) -> Iterator[Text]:
    """Yield the coloured lines of `code`, which must end in a newline."""
    lexer = _lexers().get(language.lower())
    if lexer is None or max(map(len, code.split("\n"))) > _LONGEST_LINE:
        yield from map(Text, code.split("\n")[:-1])
        return
    line = Text()
    for _, kind, text in lexer.get_tokens_unprocessed(code):
        *whole, rest = text.split("\n")
        for part in whole:
            yield line.append(part, _style(kind))
            line = Text()
        line.append(rest, _style(kind))


def highlight_quickly(lines: list[str], language: str) -> Iterator[Text]:
    """Highlight line by line, so that only the last is new work. Multiline strings are wrong."""
    yield from (_remembered(line, language) for line in lines[:-1])
    yield from highlight(lines[-1] + "\n", language)


@lru_cache(maxsize=256)  # more than a screen has rows
def _remembered(line: str, language: str) -> Text:
    return next(highlight(line + "\n", language))


@cache
def _lexers() -> dict[str, Lexer]:
    """Every lexer, loaded at once, by each name that a code block may give it."""
    return {alias: lexer for lexer in map(get_lexer_by_name, _LANGUAGES) for alias in lexer.aliases}


@cache
def _style(kind: _TokenType) -> str | None:
    return next((_STYLES[parent] for parent in reversed(kind.split()) if parent in _STYLES), None)
