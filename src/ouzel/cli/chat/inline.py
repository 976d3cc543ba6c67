"""The Markdown within a paragraph, as styled text. Whatever is not clearly markup stays."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.text import Text

_STYLES = {"em": "italic", "strong": "bold", "s": "strike", "a": "underline"}
_ESCAPED = set("*_`~|#.-")  # before other signs, a backslash is likelier to be LaTeX or a path


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


_parser = _Parser("commonmark", {"html": False}).enable("strikethrough")
_parser.disable(["entity", "image", "text_join"])


def styled(source: str, *, has_colour: bool) -> Text:
    text = Text()
    opened: list[tuple[Token, int]] = []  # each with the place where it starts
    for token in _parser.parseInline(source)[0].children or ():
        if token.nesting == 1:
            token.meta["is_literal"] = _is_literal(token, text)
            if token.meta["is_literal"]:
                text.append(token.markup)
            opened.append((token, len(text)))
        elif token.nesting == -1:
            _close(text, *opened.pop())
        elif token.type == "code_inline":
            quote = "" if has_colour else token.markup
            text.append(quote + token.content + quote, "cyan")
        elif token.type == "text_special":
            text.append(token.content if token.content in _ESCAPED else token.markup)
        else:
            text.append("\n" if token.type.endswith("break") else token.content)
    return text


def _is_literal(opener: Token, before: Text) -> bool:
    """Whether this is `__init__` or `2*3*4`, which CommonMark takes for emphasis."""
    last = before.plain[-1:]
    is_in_word = last.isascii() and last.isalnum()
    return opener.markup == "__" or (opener.markup.startswith("*") and is_in_word)


def _close(text: Text, opener: Token, start: int) -> None:
    if opener.meta["is_literal"]:
        text.append(opener.markup)
        return
    text.stylize(_STYLES[opener.tag], start)
    target = " ".join(map(str, opener.attrs.values()))  # a link's address and title
    if target and target.removeprefix("mailto:") != text.plain[start:]:
        text.append(f" ({target})", "dim")
