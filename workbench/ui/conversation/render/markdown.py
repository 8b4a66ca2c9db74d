"""Turns Markdown into paragraphs and tables.

HTML stays text, images are never loaded, and a link can only lead to the web, to mail or to a file.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from workbench.ui.conversation.file_links import UNCHECKED, FileLinks
from workbench.ui.conversation.render.code_words import WEB_ADDRESS, keep_code_like_words
from workbench.ui.conversation.render.paragraphs import (
    Kind,
    Paragraph,
    Piece,
    Spans,
    Table,
    TextSpan,
    code_lines,
    panel,
    split_long_paragraph,
)
from workbench.ui.widgets.safe_text import LONGEST_LINE, safe

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

_EXTERNAL_SCHEMES = ("http://", "https://", "mailto:")
_STYLES = {"strong": "bold", "em": "italic", "s": "struck"}
_HEADINGS: dict[str, Kind] = {"h1": "h1", "h2": "h2"}
_MAX_TABLE_CELLS = 1000
_MAX_NESTING = 60
# About this much is parsed and laid out within one frame.
_STEP_CHARACTERS = 3000
_BLANK_LINE = re.compile(r"\n\r?\n")
_LINK_DEFINITION = re.compile(r"^[ \t>*+\-\d.)]*\[(?:\\.|[^\]\\]){1,999}\]:", re.MULTILINE)
# Qt breaks the line at this character without starting a new paragraph.
_LINE_SEPARATOR = "\u2028"


def is_external_link(address: str) -> bool:
    return address.lower().startswith(_EXTERNAL_SCHEMES)


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    markdown.inline.ruler.before("escape", "code_like_words", keep_code_like_words)
    return markdown.enable(["table", "strikethrough"])


def _parse_blocks(text: str) -> list["SyntaxTreeNode"]:
    """Return the top-level blocks of a text. Raise RecursionError if it is nested too deeply."""
    from markdown_it.tree import SyntaxTreeNode

    tokens = parser().parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        raise RecursionError  # The parser would silently drop the rest.
    return SyntaxTreeNode(tokens).children


class StreamingMarkdown:
    """Renders a growing text. Finished blocks are cached, so only the unfinished tail is parsed again."""

    def __init__(self, file_links: FileLinks | None = None) -> None:
        self.file_links = file_links
        self._finished_text = ""
        self._unfinished_length = 0
        # The finished blocks as they were parsed, and the same with their paths turned into links.
        self._finished_unlinked: list[Piece] = []
        self._finished: list[Piece] = []

    def refresh_links(self) -> None:
        """Link the paths that have turned out to be files, which is far faster than parsing again."""
        self._finished = self._add_links(self._finished_unlinked)

    def _add_links(self, pieces: list[Piece]) -> list[Piece]:
        if not self.file_links:
            return pieces
        return [self.file_links.add_links(piece) for piece in pieces]

    def next_step(self, text: str, shown: int) -> int:
        """Return how much of a text to render next, if `shown` characters of it have been."""
        blank_line = _BLANK_LINE.search(text, shown + _STEP_CHARACTERS)
        # Steps do not help where each would parse the earlier ones again.
        is_in_long_block = self._unfinished_length > _STEP_CHARACTERS
        if blank_line is None or is_in_long_block or _has_link_definition(text):
            return len(text)
        return blank_line.start()

    def render(self, text: str) -> list[Piece]:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.startswith(self._finished_text) or _has_link_definition(text):
            self._finished_text = ""
            self._finished_unlinked = []
            self._finished = []
        tail = text[len(self._finished_text) :]
        lines = tail.split("\n")
        try:
            blocks = _parse_blocks(tail)
            rendered = [list(_render_block(block, lines, 0, quoted=False)) for block in blocks]
        except RecursionError:
            return self._finished + panel("code", code_lines(tail, ""))
        # A block is finished once the first line of a later block is complete.
        incomplete_line = len(lines) - 1
        start_lines = [block.map[0] for block in blocks if block.map and block.map[0] < incomplete_line]
        finished_count = len(start_lines) - 1
        if finished_count > 0:
            self._finished_text += "\n".join(lines[: start_lines[-1]]) + "\n"
            finished = _flatten(rendered[:finished_count])
            self._finished_unlinked += finished
            self._finished += self._add_links(finished)
            rendered = rendered[finished_count:]
        self._unfinished_length = len(text) - len(self._finished_text)
        return self._finished + self._add_links(_flatten(rendered))


def _has_link_definition(text: str) -> bool:
    """A line such as "[name]: address" can change a link in a block that is already finished."""
    return "]:" in text and _LINK_DEFINITION.search(text) is not None


def _flatten(blocks: list[list[Piece]]) -> list[Piece]:
    return [piece for block in blocks for piece in block]


def _render_block(node: "SyntaxTreeNode", source: Sequence[str], depth: int, quoted: bool) -> Iterator[Piece]:
    match node.type:
        case "paragraph" | "heading":
            kind = "text" if node.type == "paragraph" else _HEADINGS.get(node.tag, "h3")
            for spans in split_long_paragraph(_render_inline(node, TextSpan(""))):
                yield Paragraph(kind, spans, depth, quoted)
        case "fence" | "code_block":
            info_words = node.info.split()
            language = info_words[0] if info_words else ""
            yield from panel("code", code_lines(node.content.removesuffix("\n"), language), depth)
        case "hr":
            yield Paragraph("rule", depth=depth)
        case "blockquote":
            for child in node.children:
                yield from _render_block(child, source, depth + 1, quoted=True)
        case "bullet_list" | "ordered_list":
            first_number = int(node.attrs.get("start", 1))
            for number, item in enumerate(node.children, first_number):
                marker = f"{number}." if node.type == "ordered_list" else "•"
                yield from _render_list_item(item, source, marker, depth + 1, quoted)
        case "table":
            yield from _render_table(node, source, depth)


def _render_table(node: "SyntaxTreeNode", source: Sequence[str], depth: int) -> list[Piece]:
    """Render a table. One that would be slow to lay out is shown as its Markdown source."""
    rows = []
    for head_or_body in node.children:
        rows += [row.children for row in head_or_body.children]
    header = rows[0]
    lines = source[slice(*node.map)] if node.map else ()
    if len(rows) * len(header) > _MAX_TABLE_CELLS or any(map(_has_long_cell, rows)):
        return panel("code", code_lines("\n".join(lines), ""), depth)
    rendered_rows = []
    for row in rows:
        rendered_rows.append(tuple(_render_cell(cell) for cell in row))
    # The parser gives a column's alignment as a style such as "text-align:right".
    alignments = tuple(str(cell.attrs.get("style", "")).partition(":")[2] for cell in header)
    return [Table(tuple(rendered_rows), alignments, depth)]


def _has_long_cell(row: Sequence["SyntaxTreeNode"]) -> bool:
    return any(len(inline.content) > LONGEST_LINE for cell in row for inline in cell.children)


def _render_cell(cell: "SyntaxTreeNode") -> Spans:
    return tuple(span for span in _render_inline(cell, TextSpan("")) if span.text)


def _render_list_item(
    item: "SyntaxTreeNode", source: Sequence[str], marker: str, depth: int, quoted: bool
) -> list[Piece]:
    pieces: list[Piece] = []
    for child in item.children:
        pieces += _render_block(child, source, depth, quoted)
    spans: Spans = (TextSpan(f"{marker}\t", colour="muted"),)
    first = pieces[0] if pieces else None
    if isinstance(first, Paragraph) and first.kind == "text":  # It goes on the marker's line.
        spans += first.spans
        pieces = pieces[1:]
    return [Paragraph("item", spans, depth, quoted), *pieces]


def _render_inline(node: "SyntaxTreeNode", base: TextSpan) -> Iterator[TextSpan]:
    """Yield the spans inside a node. `base` has the styles and the link that they inherit."""
    for child in node.children:
        match child.type:
            case "text":
                yield from _link_addresses(base._replace(text=safe(child.content).replace("\n", " ")))
            case "code_inline":
                yield from _link_addresses(
                    base._replace(text=safe(child.content), styles=base.styles | {"code"})
                )
            case "softbreak" | "hardbreak":
                yield base._replace(text=_LINE_SEPARATOR)
            case "link":
                yield from _render_link(child, base)
            case "image":
                yield _render_image(child, base)
            case other if other in _STYLES:
                yield from _render_inline(child, base._replace(styles=base.styles | {_STYLES[other]}))
            case _:
                yield from _render_inline(child, base)


def _link_addresses(span: TextSpan) -> Iterator[TextSpan]:
    """Make a link of each bare web address in a span that is not a link itself."""
    position = 0
    if not span.link:
        for match in WEB_ADDRESS.finditer(span.text):
            yield span._replace(text=span.text[position : match.start()])
            yield span._replace(text=match[0], link=match[0], colour="accent")
            position = match.end()
    yield span._replace(text=span.text[position:])


def _render_link(node: "SyntaxTreeNode", base: TextSpan) -> Iterator[TextSpan]:
    address = str(node.attrs.get("href") or "")
    if is_external_link(address):
        return _render_inline(node, base._replace(link=address, colour="accent"))
    return _render_inline(node, base._replace(link=UNCHECKED + unquote(address)))


def _render_image(node: "SyntaxTreeNode", base: TextSpan) -> TextSpan:
    """Return a placeholder for an image, which links to it if it is on the web."""
    address = str(node.attrs.get("src") or "")
    text = safe(f"[image: {node.content or address}]").replace("\n", " ")
    if is_external_link(address):
        return base._replace(text=text, link=address, colour="accent")
    return base._replace(text=text)
