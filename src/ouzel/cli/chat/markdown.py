"""Markdown as rows of styled text.

`rich.markdown` would drop HTML, a table's spare cells and what is nested deep, and pad every row.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ouzel.cli.chat.highlighting import highlight, highlight_quickly
from ouzel.markdown import MarkdownParser

_NARROWEST = 6  # the least width of nested text, and of a table's column with its gap
_RULE_WIDTH = 40
_NOT_WORDS = re.compile(r"[\W_]+")
_STYLES = {"em": "italic", "strong": "bold", "s": "strike", "a": "underline"}

_parser = MarkdownParser().disable("inline")  # spans are parsed only in the paragraphs shown
_inline_parser = MarkdownParser()


def finished_length(source: str) -> int:
    """The length of the start that no later text can change: up to the last block or list item."""
    lines = source.split("\n")[:-1]  # an unfinished line may yet turn out to be anything
    starts = [
        token.map[0]
        for token in _parser.parse("\n".join(lines))
        if token.map and token.level == (token.type == "list_item_open")
    ]
    last = max(starts, default=0)
    if last and not lines[last - 1].strip():  # the gap before a block goes with it
        last -= 1
    return sum(len(line) + 1 for line in lines[:last])


def markdown_rows(console: Console, source: str, tail: int = 0) -> Iterator[Text]:
    """Lay out Markdown. With `tail`, only that many last rows must be right, which saves work."""
    tokens = _parser.parse(source)
    kept = "".join(token.info + token.content for token in tokens)
    if len(_NOT_WORDS.sub("", kept)) < len(_NOT_WORDS.sub("", source)):  # the parser dropped some
        return wrapped(console, Text(source.rstrip()), console.width)
    return _BlockLayout(console, source.split("\n"), tail).blocks(
        Node(tokens).children, console.width
    )


def wrapped(console: Console, text: Text, width: int) -> Iterator[Text]:
    for row in text.wrap(console, max(width, _NARROWEST), overflow="fold", tab_size=4):
        row.rstrip()
        yield row


def ending(text: str, length: int) -> str:
    """The last `length` or more characters, or all for 0. The cut seldom moves, as that rewraps."""
    return text[max(0, len(text) // length - 1) * length :] if length else text


@dataclass(frozen=True)
class _BlockLayout:
    console: Console
    lines: list[str]  # of the source
    tail: int

    def blocks(self, nodes: Sequence[Node], width: int) -> Iterator[Text]:
        for node in nodes[-self.tail :]:
            is_first_inside = node.level > 0 and node is nodes[0]
            start = node.map[0] if node.map else 0
            if start and not is_first_inside and not self.lines[start - 1].strip("> \t"):
                yield Text()
            yield from self._block(node, width)

    def _block(self, node: Node, width: int) -> Iterable[Text]:
        match node.type:
            case "bullet_list" | "ordered_list":
                return self.blocks(node.children, width)
            case "list_item":
                marker = node.info + node.markup if node.info else self._sign("•", "-")
                return self._indented(node, width, f"{marker} ", " " * (len(marker) + 1))
            case "blockquote":
                bar = self._sign("│ ", "> ")
                return self._indented(node, width, bar, bar)
            case "fence":
                return self._fence(node, width)
            case "code_block":
                return (Text("    ") + line for line in self._code(node))
            case "table":
                return self._table(node, width)
            case "hr":
                return [self._rule("", width)]
        text = self._text(node)
        if node.type == "heading":
            text.stylize("bold underline" if node.tag in ("h1", "h2") else "bold")
        return wrapped(self.console, text, width)

    def _indented(self, node: Node, width: int, first: str, others: str) -> Iterator[Text]:
        rows = self.blocks(node.children, width - len(first))
        yield Text.assemble((first, "dim"), next(rows, ""))
        for row in rows:
            yield Text.assemble((others if row else others.rstrip(), "dim"), row)

    def _fence(self, node: Node, width: int) -> Iterator[Text]:
        yield self._rule(node.info.strip(), width)
        yield from self._code(node)
        yield self._rule("", width)

    def _code(self, node: Node) -> Iterator[Text]:
        """Long lines are left for the terminal to wrap, so that they can be copied whole."""
        code = node.content.removesuffix("\n").expandtabs(4)
        language = node.info.strip().partition(" ")[0]
        if self.tail:
            return highlight_quickly(code.split("\n")[-self.tail :], language)
        return highlight(code + "\n", language)

    def _table(self, node: Node, width: int) -> Iterator[Text]:
        head, *body = (row.children for part in node.children for row in part.children)
        rows = [[self._text(cell) for cell in row] for row in (head, *body[-self.tail :])]
        if width < _NARROWEST * len(head):
            for row in rows:
                yield from wrapped(self.console, Text(" | ").join(row), width)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for cell, title in zip(head, rows[0], strict=True):
            alignment: Any = str(cell.attrs.get("style", "left")).removeprefix("text-align:")
            table.add_column(title, justify=alignment, overflow="fold")
        for row in rows[1:]:
            table.add_row(*row)
        for line in self.console.render_lines(table, self.console.options.update(width=width)):
            text = Text.assemble(*((part.text, part.style or "") for part in line))
            text.rstrip()
            yield text

    def _text(self, node: Node) -> Text:
        source = ending(node.children[0].content, self.tail * self.console.width)
        return _styled(source, has_colour=not self.console.no_color)

    def _rule(self, title: str, width: int) -> Text:
        dash = self._sign("─", "-")
        start = f"{dash * 2} {title} " if title else dash * 3
        return Text.assemble((start.ljust(min(width, _RULE_WIDTH), dash), "dim"))

    def _sign(self, fine: str, in_ascii: str) -> str:
        return fine if self.console.encoding.startswith("utf") else in_ascii


def _styled(source: str, *, has_colour: bool) -> Text:
    """Style the emphasis, code and links within a paragraph."""
    text = Text()
    opened: list[tuple[Token, int]] = []  # each open tag, with its offset in the text
    for token in _inline_parser.parseInline(source)[0].children or ():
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
