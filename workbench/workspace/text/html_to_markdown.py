"""Converts a web page to Markdown for the model."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from workbench.workspace.text.text_file import text_in

# `head` is not among these. A page may leave out `</head>`, and the parser then puts the body inside it.
_DROPPED_TAGS = ("script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "title", "img")


def page_as_markdown(body: bytes, content_type: str, url: str) -> str | None:
    """Returns HTML as Markdown, and other text as it is. Returns None for anything that is not text."""
    charset = re.search(r"charset=\"?([\w-]+)", content_type, re.IGNORECASE)
    try:
        text = body.decode(charset[1], "replace") if charset else text_in(body)
    except (LookupError, ValueError):
        text = text_in(body)
    if text is None or not ("html" in content_type or re.match(r"(?i)\s*<(!doctype )?html", text)):
        return text

    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(text, "html.parser")
    title = page.title.get_text().strip() if page.title else ""
    for tag in page.find_all(_DROPPED_TAGS):
        tag.extract()
    for link in page.find_all("a", href=True):
        with suppress(ValueError):  # A malformed address stays as it is written.
            link["href"] = urljoin(url, str(link["href"]))
    try:
        converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
        content = converter.convert_soup(page)
    except RecursionError:
        content = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", f"{title}\n\n{content}").strip()
