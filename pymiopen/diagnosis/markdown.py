"""Putting text into Markdown so that it stays text: no link, image, mention, HTML or heading can come from it."""

import re
from collections.abc import Iterable, Sequence

from pymiopen.results.text import printable


def _backticks(text: str, least: int) -> str:
    """More than the text has in a row."""
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    return "`" * max(longest + 1, least)


def code(text: str) -> str:
    """Within a line."""
    text = printable(text).strip() or "-"
    marks = _backticks(text, 1)
    return f"{marks} {text} {marks}" if "`" in text else f"{marks}{text}{marks}"


def block(lines: Iterable[str], language: str = "text") -> str:
    text = "\n".join(map(printable, lines))
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _row(cells: Iterable[str]) -> str:
    # A bar would end the cell even within code. A backslash of the text's must not undo its escape.
    return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """`align` has a < (left) or a > (right) for each column."""
    rule = "|" + "|".join("--:" if side == ">" else "---" for side in align) + "|"
    return "\n".join([_row(header), rule, *map(_row, rows)])
