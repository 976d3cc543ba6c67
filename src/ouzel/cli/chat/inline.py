"""The Markdown within a paragraph, as styled text."""

from markdown_it.token import Token
from rich.text import Text

from ouzel.markdown import Parser

_STYLES = {"em": "italic", "strong": "bold", "s": "strike", "a": "underline"}

_parser = Parser()


def styled(source: str, *, has_colour: bool) -> Text:
    text = Text()
    opened: list[tuple[Token, int]] = []  # each with the place where it starts
    for token in _parser.parseInline(source)[0].children or ():
        if token.nesting == 1:
            opened.append((token, len(text)))
        elif token.nesting == -1:
            _close(text, *opened.pop())
        elif token.type == "code_inline":
            quote = "" if has_colour else token.markup
            text.append(quote + token.content + quote, "cyan")
        else:
            text.append("\n" if token.type.endswith("break") else token.content)
    return text


def _close(text: Text, opener: Token, start: int) -> None:
    text.stylize(_STYLES[opener.tag], start)
    target = " ".join(map(str, opener.attrs.values()))  # a link's address and title
    if target and target.removeprefix("mailto:") != text.plain[start:]:
        text.append(f" ({target})", "dim")
