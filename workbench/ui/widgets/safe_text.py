"""Escapes text from a model, a file or a tool, so that Qt shows it as it is and hides none of it."""

import re

# Python counts these characters as printable, but they draw nothing.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180d\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# A Qt document would treat these characters as structure, or cannot hold them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufdd0\ufdd1\ufffc]")
# Laying out one unbroken line of 200 KB takes seconds.
LONGEST_LINE = 2000


def character_name(character: str) -> str:
    """Return the placeholder that is shown for an invisible character."""
    code = ord(character)
    if 0xDC80 <= code <= 0xDCFF:  # These surrogates stand for bytes that are not valid UTF-8.
        return f"‹0x{code - 0xDC00:02X}›"
    return f"‹U+{code:04X}›"


def is_invisible(character: str) -> bool:
    return not character.isprintable() or _BLANKS.match(character) is not None


def visible(text: str) -> str:
    """Spell out every invisible or direction-changing character. Use it for anything the user approves."""
    if text.replace("\n", "").replace("\t", "").isprintable() and not _BLANKS.search(text):
        return text
    invisible = filter(is_invisible, set(text) - {"\n", "\t"})
    return text.translate({ord(character): character_name(character) for character in invisible})


def safe(text: str) -> str:
    """Spell out only what Qt cannot show. Use it for prose, which needs its joiners and direction marks."""
    return _UNSAFE.sub(lambda match: character_name(match[0]), text.replace("\r\n", "\n"))


def wrap_long_lines(text: str) -> str:
    """Break lines that are longer than `LONGEST_LINE`, and put a mark at each break."""
    return "\n".join(map(_wrap_line, text.split("\n")))


def _wrap_line(line: str) -> str:
    return "↩\n".join(line[start : start + LONGEST_LINE] for start in range(0, len(line), LONGEST_LINE))


def unwrap_long_lines(lines: list[str]) -> str:
    """Join lines into a text, and remove the breaks that `wrap_long_lines` added."""
    parts = []
    for line in lines:
        was_wrapped = len(line) == LONGEST_LINE + 1 and line.endswith("↩")
        parts.append(line[:-1] if was_wrapped else f"{line}\n")
    return "".join(parts).removesuffix("\n")


def tooltip(text: str) -> str:
    """Return the text as escaped HTML, because Qt interprets any tooltip that looks like HTML."""
    import html  # Imported late, to keep it off the path to the first paint.

    if not text:
        return ""
    return f'<p style="white-space: pre-wrap">{html.escape(visible(text[:1000]))}</p>'


def menu_text(text: str) -> str:
    """Return the text for a menu item, a button or a tab, where a single "&" would mark a mnemonic."""
    return visible(text).replace("&", "&&")


def qt_length(text: str) -> int:
    """Return the length of a text in UTF-16 units, which is how Qt counts positions."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
