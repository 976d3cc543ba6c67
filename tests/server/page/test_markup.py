from html.parser import HTMLParser

import pytest
from pygments.lexers import get_all_lexers

from ouzel.server.page import markup
from tests.server.hostile import HOSTILE

DOCUMENT = """\
Title
=====
1. one

2. two
   - inner

$$
a

- b
$$
text
| a | b |
|---|--:|
| 1 | 2 |

```python
def f():

    return "<1>"
```
> quoted

    indented
end
"""


def html(text):
    rendered = markup.render(text)
    return rendered["settled"] + rendered["open"]


def tags_of(text):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(html(text))
    return tags


def assert_inert(tags):
    for name, attributes in tags:
        assert name not in {"script", "img", "svg", "iframe", "style", "base", "mglyph"}
        assert attributes.keys() <= {"href", "target", "rel", "class", "align", "data-language"}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_gives_only_inert_tags(name):
    tags = tags_of(HOSTILE[name])
    assert_inert(tags)
    assert "math" not in dict(tags)  # which only TeX may give
    assert all(attributes["href"].startswith("https://") for tag, attributes in tags if tag == "a")


def test_the_sanitizer_holds_even_if_the_parser_lets_html_through(monkeypatch):
    monkeypatch.setitem(markup._PARSER.options, "html", True)
    assert_inert(tags_of("\n\n".join(HOSTILE.values())))


def test_html_is_shown_as_it_was_written():
    assert html("a <b>c</b>") == "<p>a &lt;b&gt;c&lt;/b&gt;</p>\n"


def test_an_image_becomes_a_link_that_tells_nothing_of_the_page():
    link = {"href": "https://a.invalid/b.png", "target": "_blank", "rel": "noopener noreferrer"}
    assert tags_of("![a bird](https://a.invalid/b.png)") == [("p", {}), ("a", link)]


def test_code_is_coloured_and_cells_are_aligned():
    assert '<span class="keyword">def</span>' in html(DOCUMENT)
    assert '<td align="right">2</td>' in html(DOCUMENT)


def test_every_listed_language_has_a_lexer():
    known = {alias for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases}
    assert set(markup._LEXERS.values()) <= known


def test_text_that_settles_while_it_grows_ends_as_if_it_had_come_whole():
    lines, settled = 0, ""
    for length in range(len(DOCUMENT) + 1):
        rendered = markup.render("\n".join(DOCUMENT[:length].split("\n")[lines:]))
        lines, settled = lines + rendered["lines"], settled + rendered["settled"]
    assert lines == DOCUMENT.count("\n") - 1
    assert settled + rendered["open"] == html(DOCUMENT)


@pytest.mark.parametrize(
    "text",
    ["> " * 30 + "deep", "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 200, "*" * 9000 + "a"],
    ids=["nested", "cells", "marks"],
)
def test_a_text_of_too_many_or_too_deep_parts_is_refused(text):
    assert markup.render(text) is None


def test_code_of_too_many_words_is_left_uncoloured():
    assert [name for name, _ in tags_of("```json\n" + "1," * 4000)] == ["pre", "code"]
