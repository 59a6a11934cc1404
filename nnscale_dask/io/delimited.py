"""Delimited text into columns of text: which delimiter, which rows are data, and whether one names the columns."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from .cells import MISSING, looks_numeric
from .options import ReadOptions

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_LINES, _FEWEST_SAMPLE_LINES, _SAMPLE_CHARACTERS = 300, 40, 100_000
_ASCII_SPACES = " \t\v\f\x1c\x1d\x1e\x1f"
_MOST_FOOTNOTES = 10
_BLANK = re.compile(r'\n(?:[ \t,;|\x1a]|"")*(?=\n)')  # Starting with a literal makes the scan fast.
_SPACES = re.compile(r'("[^"\n]*")|[ \t]+')
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_EMPTY_ROW = re.compile(r"^[\t,;|]+$", re.MULTILINE)
_EDGE_SPACES = re.compile(r"^[ \t]+|[ \t]+$", re.MULTILINE)


def _single_spaced(text: str) -> str:
    return _SPACES.sub(lambda match: match[1] or " ", _EDGE_SPACES.sub("", text))


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        lines = [_single_spaced(line) for line in lines]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows] or [[]]


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, float]:
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return width, count / len(rows)


def _guess_delimiter(lines: Sequence[str]) -> str:
    """The first that splits most lines alike. Commas and spaces come last, since values contain them."""
    present = [delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in lines)]
    shapes = {delimiter: _usual_width(_split(lines, delimiter)) for delimiter in present}
    shares = {delimiter: share for delimiter, (width, share) in shapes.items() if width > 1}
    return next(
        (delimiter for delimiter, share in shares.items() if share >= 0.8 * max(shares.values())), ","
    )


def _is_aside(row: Sequence[str], width: int) -> bool:
    """A title, comment or footnote: too few cells to be a row, and no data in them."""
    filled = [cell for cell in row if cell]
    if not filled or (len(row) != width and filled[0].startswith("#")):
        return True
    return (len(filled) <= max(1, width // 2) and not looks_numeric(filled[0])) and (
        width > 2 or len(row) < width
    )


def _has_header(rows: Sequence[Sequence[str]], target: str | int | None, body: str) -> bool:
    first, columns = rows[0], list(itertools.zip_longest(*rows[1:], fillvalue=""))
    if not columns or len(first) != len(columns):
        return not any(map(looks_numeric, first))
    if list(first[-3:]) == [str(number) for number in range(len(first))][-3:] and len(first) > 2:
        return True  # As pandas names columns.

    def is_numeric(column: Sequence[str]) -> bool:
        known = [cell for cell in column if cell.casefold() not in MISSING]
        return sum(map(looks_numeric, known)) > len(known) / 2

    is_word = [not looks_numeric(cell) and cell.casefold() not in MISSING for cell in first]
    is_new = [cell not in column for cell, column in zip(first, columns, strict=True)]
    names_target = [cell.casefold() == str(target).strip().casefold() for cell in first]
    if any(
        word and ((named and new) or is_numeric(column))
        for word, column, named, new in zip(is_word, columns, names_target, is_new, strict=True)
    ):
        return True
    if (
        is_word[-1]
        and is_new[-1]
        and len(set(columns[-1])) < len(columns[-1]) / 4
        and body.count(first[-1]) == 1
    ):
        return True  # Numbers may name the features, but this word is no class.
    return all(is_new) and not any(map(is_numeric, columns))


def _line_number(text: str, line: str, delimiter: str) -> int:
    spell = _single_spaced if delimiter == " " else str
    return next(
        (number for number, own in enumerate(text.split("\n"), 1) if spell(own) == line.split("\n")[0]), 0
    )


def _take_header(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    names = [name.lstrip("# ") or name for name in rows[0]]
    if len(names) == width - 1:  # A delimiter ends each row, or R left its row names unnamed.
        names.insert(width if all(not row[-1] for row in rows[1:]) else 0, "")
    if any(names[width:]) or len(names) < width:
        raise ValueError(
            f"its header has {len(names)} names, but its rows have {width} values. Fix it, or pass --delimiter"
        )
    return names[:width]


def _drop_footnotes(body: str, delimiter: str, width: int) -> tuple[str, int]:
    end, count = len(body) - 1, 0
    while (start := body.rfind("\n", 0, end)) > 0 and count < _MOST_FOOTNOTES:
        (row,) = _split([body[start + 1 : end]], delimiter)
        first = next(filter(None, row), "")
        if body.count('"', start, end) % 2 and not body.count('"') % 2:
            break  # It ends a quoted text of several lines.
        is_total = _TOTAL.fullmatch(first) and body.count(first) == 1  # And not a class of that name.
        if not (is_total or _is_aside(row, width)):
            break
        end, count = start, count + 1
    return body[: end + 1], count


def _looks_like_row(line: str, delimiter: str, are_numbers: Sequence[bool]) -> bool:
    cells = _split([line], delimiter)[0]
    return len(cells) == len(are_numbers) and all(
        looks_numeric(cell) or cell.casefold() in MISSING for cell in itertools.compress(cells, are_numbers)
    )


def _read_rows(text: str, body: str, delimiter: str, width: int) -> list[pa.ChunkedArray]:
    has_quotes = '"' in body
    if delimiter == " ":
        body = _single_spaced(body)
    elif has_quotes:
        body = body.replace(f'{delimiter} "', f'{delimiter}"')
    keys, ragged = [str(number) for number in range(width)], []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.startswith("#"):
            ragged.append(row)
        return "skip"

    block_size = 2**24 if has_quotes else min(2**20 + 2**12 * width, 2**28)
    table = arrow_csv.read_csv(
        pa.py_buffer((body or "\n").encode()),
        arrow_csv.ReadOptions(column_names=keys, block_size=block_size, use_threads=not has_quotes),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=has_quotes, invalid_row_handler=on_ragged
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    if ragged:
        first = min(ragged[:100], key=lambda row: body.find(row.text + "\n"))  # Threads report in any order.
        number, count = _line_number(text, first.text, delimiter), first.actual_columns
        raise ValueError(
            f"line {number} has {count} values, where the rest have {width}. Fix or remove that line"
        )
    # A stray quote swallows the lines below it, which then look like rows, as a text's own lines do not.
    usual = (
        [looks_numeric(column[0].as_py().strip()) for column in table.columns]
        if has_quotes and len(table)
        else []
    )
    is_unclosed = has_quotes and body.count('"') % 2
    for column in table.columns if has_quotes else ():
        for value in column.filter(compute.match_substring(column, "\n")).to_pylist():
            start, following = value.split("\n")[:2]
            if _looks_like_row(following, delimiter, usual) or (is_unclosed and value.endswith("\n")):
                number = text.count("\n", 0, max(0, text.find(f'"{start}\n'))) + 1
                raise ValueError(f"line {number} opens a quote that it does not close. Close or remove it")
    if (
        body.isascii()
        and not any(space in body for space in _ASCII_SPACES.replace(delimiter, ""))
        and not has_quotes
    ):
        return table.columns
    return [compute.utf8_trim_whitespace(column) for column in table.columns]


def _first_lines(body: str) -> list[str]:
    lines, start = list[str](), 0
    while start < len(body) and len(lines) < (
        _SAMPLE_LINES if start < _SAMPLE_CHARACTERS else _FEWEST_SAMPLE_LINES
    ):
        lines.append(body[start : body.index("\n", start) + 1])
        start += len(lines[-1])
    return lines


def parse_delimited(text: str, options: ReadOptions, notes: list[str]) -> pa.Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    text = text if text.endswith("\n") else text + "\n"
    body = _BLANK.sub("", "\n" + text.split("\n", options.skip_rows or 0)[-1])[1:]
    has_blanks = len(body) < len(text)
    if not (lines := _first_lines(body)):
        raise ValueError("it has no rows")
    delimiter = options.separator or _guess_delimiter(lines)
    rows = _split(lines, delimiter)
    width, _ = _usual_width(rows)
    n_titles = 0
    if options.skip_rows is None:
        n_titles = next((number for number, row in enumerate(rows) if not _is_aside(row, width)), 0)
    has_header = (
        _has_header(rows[n_titles:], options.target, body) if options.header is None else options.header
    )
    names = _take_header(rows[n_titles:], width) if has_header else [""] * width
    n_leading = sum(1 + "".join(row).count("\n") for row in rows[: n_titles + has_header])
    body, n_footnotes = _drop_footnotes(body.split("\n", n_leading)[-1], delimiter, width)
    columns = _read_rows(text, body, delimiter, width)
    if any(names) and not looks_numeric(names[-1]):  # Files joined end to end repeat their header.
        is_repeat = compute.and_(compute.equal(columns[0], names[0]), compute.equal(columns[-1], names[-1]))
        if compute.any(is_repeat).as_py():
            columns = [column.filter(compute.invert(is_repeat)) for column in columns]
    kind, header = _DELIMITERS.get(delimiter, repr(delimiter)), "a" if has_header else "no"
    notes.append(f"Read as values separated by {kind}, with {header} header row.")
    if n_titles + n_footnotes:
        notes.append(
            f"Left out {n_titles} title line(s) at the top, and {n_footnotes} of totals or notes at the end."
        )
    gap = (
        _EMPTY_ROW.search(text.strip(" \t,;|\n"), len("".join(lines[:n_leading])))
        if has_blanks and delimiter * (width - 1) in text
        else None
    )
    return pa.table(
        columns,
        names=names,
        metadata={"empty_line": str(gap.string.count("\n", 0, gap.end()) + 1)} if gap else None,
    )
