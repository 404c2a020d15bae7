"""Plain-text tables that also render as Markdown."""

import unicodedata
from collections.abc import Sequence


def display_width(text: str) -> int:
    """Count a text's columns in a terminal, where Chinese and Japanese characters take two."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def padded(text: str, width: int, right: bool = False) -> str:
    fill = " " * (width - display_width(text))
    return fill + text if right else text + fill


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Format a Markdown table, with all columns but the first set to the right."""
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(display_width, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * (w - 1) + (":" if i else "-") for i, w in enumerate(widths)]
    lines = (
        " | ".join(padded(cell, widths[i], right=i > 0) for i, cell in enumerate(row))
        for row in (cells[0], rule, *cells[1:])
    )
    return "".join(f"| {line} |\n" for line in lines)
