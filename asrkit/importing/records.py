"""Rows of named cells, from CSV, TSV, JSON Lines or a JSON list, as people save them."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import decode_blocks, read_text

Row = tuple[int, list[str]]
_DELIMITERS = "\t,;|"
_TITLE_ROWS = 30
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_NAMES_AUDIO = re.compile(r"\.(wav|flac|mp3|ogg|opus|sph|m4a|mp4|webm)\b", re.IGNORECASE)
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_QUOTED_FOR_ITS_QUOTES = re.compile(r'"(?=.*""(?!$))((?:[^"]|"")*)"')


@dataclass
class Records:
    """A manifest's rows, each with its place and its cells by column. Broken ones are problems."""

    columns: list[str]
    rows: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)


def column_key(name: str) -> str:
    """Normalise a column's name, so that `Audio File`, `audio_file` and `audioFile` are one."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_records(path: Path, is_key_column: Callable[[str], bool] | None) -> Records:
    """Read a manifest. Its header is the first row with a key column; with None, there is none."""
    if path.suffix.lower() in _WORKBOOKS:
        raise UserError("a workbook is not read", where=path, cure="Save it as CSV in UTF-8.")
    text = _unpacked(path) if path.suffix.lower() == ".gz" else read_text(path)
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _read_json(text, path)
    if not text.strip():
        raise UserError("is empty", where=path)
    csv.field_size_limit(2**31 - 1)  # the transcript of a long recording is one cell
    lines = text.split("\n")
    if is_key_column is None:
        first = next(line for line in lines if line.strip())
        delimiter = next((each for each in "\t|;" if each in first), ",")
        header, start = [str(n + 1) for n in range(len(_cells(first, delimiter)))], 0
    else:
        delimiter, header, start = _find_header(lines, is_key_column, path)
    return _name_cells(header, _split_rows(lines, start, delimiter, path), path)


def _unpacked(path: Path) -> str:
    try:
        with gzip.open(path) as file:
            return "".join(decode_blocks(file, path))
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot be read ({cause})", where=path) from None


def _find_header(
    lines: list[str], is_key_column: Callable[[str], bool], path: Path
) -> tuple[str, list[str], int]:
    """Return the header's delimiter, cells and line. The widest wins: a title may be `Audio`."""
    candidates = [
        (delimiter, cells, number)
        for number, line in enumerate(lines[:_TITLE_ROWS], 1)
        for delimiter in _DELIMITERS
        if any(map(is_key_column, cells := _cells(line, delimiter)))
        and (number == 1 or not _NAMES_AUDIO.search("".join(lines[:number])))
    ]
    if not candidates:
        first = next(line for line in lines if line.strip())
        raise UserError(
            f"no header names the column of the audio files; it starts with '{first[:100]}'",
            where=path,
            cure="Give --audio-column and --text-column: names, or numbers if there is no header.",
        )
    return max(candidates, key=lambda each: (sum(map(bool, each[1])), len(each[1])))


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _split_rows(lines: list[str], start: int, delimiter: str, path: Path) -> list[Row]:
    """Split rows into cells. Spreadsheets quote cells, but Common Voice's quotes are text."""
    if delimiter != "\t" or not lines[start - 1].startswith("client_id\t"):
        try:
            return list(_quoted_rows(lines, start, delimiter, path))
        except UserError:
            if delimiter in ",;":
                raise
    return [
        (number, [_unquote(cell) for cell in line.split(delimiter)])
        for number, line in enumerate(lines[start:], start + 1)
    ]


def _quoted_rows(lines: list[str], start: int, delimiter: str, path: Path) -> Iterator[Row]:
    # The csv module takes a space after a closing quote for a mistake.
    padding = re.compile(f'(?<=") +(?={re.escape(delimiter)}|$)')
    body = io.StringIO("\n".join(padding.sub("", line) for line in lines[start:]), newline="")
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            later_lines = (line for cell in cells for line in cell.split("\n")[1:])
            if any(delimiter in line and _NAMES_AUDIO.search(line) for line in later_lines):
                raise csv.Error  # a stray quote has swallowed the rows up to the next one
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error:
        raise UserError(
            "a cell starts with a quote, and does not end with one",
            where=f"{path}:{number}",
            cure='Put the whole cell in quotes, and write each quote within it as "".',
        ) from None


def _unquote(cell: str) -> str:
    quoted = _QUOTED_FOR_ITS_QUOTES.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _name_cells(header: list[str], rows: list[Row], path: Path) -> Records:
    records = Records([name for name in header if name])
    width = max(n for n, name in enumerate(header, 1) if name)
    for number, cells in rows:
        cells, where = [cell.strip() for cell in cells], f"{path}:{number}"
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]):
            cause = f"the row has {len(cells)} cells, and the header names {width}"
            cure = "Put quotes around a cell that holds the separator, or name every column."
            records.problems.append(UserError(cause, where=where, cure=cure))
        else:
            records.rows.append((where, dict(zip(header, cells, strict=False))))
    return records


def _read_json(text: str, path: Path) -> Records:
    """Read objects in a list, or one after another. Numbers stay as they were written."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
    records, position, line = Records([]), 0, 1
    part, offset = text, 0  # an error costs as much as all the text that the decoder has before it
    while (gap := _BETWEEN_OBJECTS.match(text, position)) and (start := gap.end()) < len(text):
        line += gap[0].count("\n")
        if start >= offset + len(part):
            part, offset = text[start : _end_of_object(text, start)], start
        try:
            row, end = decoder.raw_decode(part, start - offset)
            position, cause = offset + end, "expected a JSON object"
        except (json.JSONDecodeError, RecursionError) as error:
            row, position, part = None, _end_of_object(text, start), ""
            cause = f"invalid JSON ({getattr(error, 'msg', 'nested too deeply')})"
        if isinstance(row, dict):
            records.rows.append((f"{path}:{line}", row))
        else:
            records.problems.append(UserError(cause, where=f"{path}:{line}"))
        line += text.count("\n", start, position)
    records.columns = list(dict.fromkeys(key for _, row in records.rows for key in row))
    return records


def _end_of_object(text: str, start: int) -> int:
    """Guess from the layout where a JSON object ends: with its line, or its indented lines."""
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(margin) - len(margin.lstrip()) if margin.strip() else len(margin)
    within = rf"\n(?=[ \t]{{{indent + 1}}}|[ \t]*[\"}}\]])" if text[start] == "{" else "(?!)"
    lines = re.compile(rf"[^\n]*(?:{within}[^\n]*)*").match(text, start)
    return lines.end() if lines else len(text)
