"""A model's Markdown as HTML that runs nothing, loads nothing and hides no destination."""

import re
from collections import deque
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Any
from urllib.parse import urlsplit

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

LINE_END = re.compile(r"\r\n?|\n")
SHOWN_URL_CHARS = 200
LABEL_CHARS = 60


def to_html(text: str) -> SafeString:
    return mark_safe(_render(_parser.parse(text)))


class Growing:
    """The HTML of a text that is still being written. Each finished block is rendered once."""

    def __init__(self) -> None:
        self.finished: list[str] = []
        self.finished_chars = 0
        self.tail = ""

    def update(self, text: str) -> None:
        """`text` continues the one before. Then `finished` and `tail` add up to its `to_html`."""
        source = text[self.finished_chars :]
        tokens = _parser.parse(source)
        line_starts = [0, *(end.end() for end in LINE_END.finditer(source))]
        # Until two lines of a block are whole, it may yet turn out to continue the one before.
        cuts = [
            (at, line_starts[token.map[0]])
            for at, token in enumerate(tokens)
            if at and token.level == 0 and token.map and token.map[0] + 2 < len(line_starts)
        ]
        if cuts:
            at, chars = cuts[-1]
            self.finished.append(_render(tokens[:at]))
            self.finished_chars += chars
            tokens = tokens[at:]
        self.tail = _render(tokens)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _render(tokens: Sequence[Token]) -> str:
    _label_cells(tokens)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h2" if token.tag in ("h1", "h2") else "h3"  # The page has its own h1.
        elif alignment := token.attrs.pop("style", None):
            token.attrs["class"] = str(alignment).replace("text-align:", "align-")
    return _sanitiser.clean(_parser.renderer.render(tokens, _parser.options, {}))


def _label_cells(tokens: Sequence[Token]) -> None:
    """A phone stacks each row, with the column's name beside each cell."""
    names: deque[str] = deque()
    for token, inside in pairwise(tokens):
        if token.type == "table_open":
            names.clear()
        elif token.type == "th_open":
            names.append("".join(part.content for part in inside.children or ())[:LABEL_CHARS])
        elif token.type == "td_open":
            token.attrs["data-label"] = names[0]
            names.rotate(-1)


def _close_link(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    opened = next(back for back in range(at, -1, -1) if tokens[back].type == "link_open")
    url = str(tokens[opened].attrs["href"])
    if "".join(token.content for token in tokens[opened:at]) == url and "@" not in url:
        return "</a>"
    return f'</a> <span class="link-target">({escape(_destination(url))})</span>'


def _destination(url: str) -> str:
    """The address without the user name, which could be made to look like another host."""
    try:
        parts = urlsplit(url)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    except ValueError:
        pass
    return url if len(url) <= SHOWN_URL_CHARS else f"{url[:SHOWN_URL_CHARS]}…"


# Without the image rule an image reads as a link. Without references, no block depends on another.
_parser = _Parser("js-default", {"breaks": True}).disable(["image", "reference"])
_parser.add_render_rule("link_close", _close_link)
_parser.add_render_rule("table_open", lambda *_: '<div><table class="table">')
_parser.add_render_rule("table_close", lambda *_: "</table></div>")

_ALIGNMENTS = {"align-left", "align-center", "align-right"}
_sanitiser = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h2", "h3", "blockquote", "ul", "ol", "li", "pre", "code"),
        *("em", "strong", "s", "a", "span", "div", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"*": set(), "a": {"href"}, "ol": {"start"}, "td": {"data-label"}},
    allowed_classes={
        "table": {"table"},
        "span": {"link-target"},
        "th": _ALIGNMENTS,
        "td": _ALIGNMENTS,
    },
    set_tag_attribute_values={
        "a": {"target": "_blank"},
        "pre": {"tabindex": "0"},
        "div": {"tabindex": "0"},
    },
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)
