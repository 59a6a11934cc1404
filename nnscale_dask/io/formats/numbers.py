"""Text into numbers, however the numbers were spelt."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...interface import ask_for, setting

BLANK = frozenset({"", "?"})
NO_CATEGORY = BLANK | {
    "na",
    "n/a",
    "nan",
    "nat",
    "null",
    "#n/a",
    "<na>",
    "<null>",
    "\\n",
    "missing",
    "#div/0!",
}
MISSING = NO_CATEGORY | {"none", "nil", "-", "--", "."}  # Among categories, these may mean something.
MISSING_SPELLINGS = sorted(
    {
        space + spell(text)
        for text in (*MISSING, "NaN", "NaT")
        for spell in (str, str.upper, str.capitalize)
        for space in ("", " ")
    }
)
TRUTHS = {"false": 0.0, "true": 1.0}
_SAMPLE_CELLS = 500
_ORNAMENTS = re.compile(r"[$€£¥\s'\N{RIGHT SINGLE QUOTATION MARK}]")
_ACCOUNTANTS_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_NUMERIC = re.compile(r"[-+]?([\d.,]*\d[\d.,]*([eE][-+]?\d+)?|inf|infinity)%?", re.IGNORECASE)
_TICKS = re.compile(r"\d\d?(, ?\d\d?)*")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{2,3}})*\{other}\d{{3}}(\{mark}\d*)?%?")
    for mark, other in (".,", ",.")
}


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def is_gap(text: str) -> bool:
    return text.casefold() in MISSING


def _bare(text: str) -> str:
    text = _ORNAMENTS.sub("", text).replace("\N{MINUS SIGN}", "-")
    return _ACCOUNTANTS_MINUS.sub(r"-\1\2", text) if text.endswith(("-", ")")) else text


def parse_number(text: str, mark: str) -> float | None:
    """None unless the text is a number whose decimal mark is `mark`."""
    text = _bare(text)
    other = "." if mark == "," else ","
    if not _NUMERIC.fullmatch(text) or (other in text and not _GROUPED[mark].fullmatch(text)):
        return None
    with suppress(ValueError):
        plain = text.replace(other, "").replace(mark, ".")
        return float(plain[:-1] + "e-2" if plain.endswith("%") else plain)
    return None


def looks_numeric(text: str) -> bool:
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def proven_mark(spellings: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for text in spellings:
        if "." in text or "," in text:
            readings = [mark for mark in ".," if parse_number(text, mark) is not None]
            if len(readings) == 1:
                return readings[0]
    return None


def could_be_ticks(cells: Iterable[str]) -> bool:
    """Whether cells such as 4,5 may list a form's ticked boxes: they ascend, and do not all end alike as halves do."""
    lists = []
    for cell in cells:
        if not _TICKS.fullmatch(cell):
            return False
        if "," in cell:
            lists.append([int(box) for box in cell.split(",")])
    return len({boxes[-1] for boxes in lists}) > 1 and all(boxes == sorted(set(boxes)) for boxes in lists)


def are_ticks(cells: Sequence[str], mark: str | None) -> bool:
    """`mark` is the decimal mark of the file."""
    return (mark == "." or any(cell.count(",") > 1 for cell in cells)) and could_be_ticks(cells)


def mark_of_columns(columns: Iterable[Sequence[str]]) -> str | None:
    """The one that they all prove. A column that could be ticked boxes counts only if no other proves any."""
    sure, doubtful = set[str | None](), set[str | None]()
    for cells in columns:
        mark = proven_mark(cells)
        (doubtful if mark == "," and could_be_ticks(filter(None, cells)) else sure).add(mark)
    marks = sure - {None} or doubtful - {None}
    return marks.pop() if len(marks) == 1 else None


def filled_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_empty = compute.is_in(column, pa.array(MISSING_SPELLINGS, column.type))
    return column.filter(compute.invert(is_empty)).drop_null()


def sample_cells(column: pa.ChunkedArray) -> list[str]:
    """Some filled cells, from all over the column."""
    cells = filled_cells(column)
    spread = np.unique(np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLE_CELLS), dtype=np.int64))
    return [text for text in map(tidy, cells.take(spread).to_pylist()) if not is_gap(text)]


def are_numbers(cells: Sequence[str]) -> bool:
    """A few words among them are slips to be named, and do not make the column one of categories."""
    if all(cell.casefold() in TRUTHS for cell in cells):
        return True
    if all(cell.endswith("-") for cell in cells):
        return False  # Classes that start at a value, as the ages 50- and 55- do, and no debts.
    verdicts = {cell: looks_numeric(cell) for cell in set(cells)}
    return sum(verdicts[cell] for cell in cells) > 0.8 * len(cells)


def spellings_of(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """Each distinct text once, tidied, and every cell's place among them."""
    encoded = compute.dictionary_encode(column, null_encoding="encode").combine_chunks()
    spellings = [tidy(text or "") for text in encoded.dictionary.to_pylist()]
    return spellings, np.asarray(np.from_dlpack(encoded.indices), np.int32)


def bad_cell(text: str, name: str, row: int, complaint: str) -> ValueError:
    return ValueError(f"{text[:60]!r} in column {name}, data row {row + 1}, {complaint}")


def stray_cell(text: str, name: str, row: int, expected: str) -> ValueError:
    remedy = f"Fix that cell, or leave the column out with {setting('ignore')}"
    return bad_cell(text, name, row, f"is not {expected} like the rest. {remedy}")


def _plainly_spelt(column: pa.ChunkedArray, mark: str | None) -> NDArray[np.float64] | None:
    cells = compute.utf8_trim_whitespace(column)
    cells = compute.if_else(compute.is_in(cells, pa.array(MISSING_SPELLINGS, cells.type)), None, cells)
    if mark == ",":
        if compute.any(compute.match_substring(cells, ".")).as_py():
            return None
        cells = compute.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        cells[:8].cast(pa.float64())  # A few cells first, since Arrow is slow to fail on many.
        return cells.cast(pa.float64()).to_numpy()
    return None


def parse_numbers(
    column: pa.ChunkedArray, mark: str | None, name: str, first_row: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The numbers, with NaN where there is none, and the rows whose text is neither a number nor a gap.

    `mark` is the file's decimal mark, and yields to one that this column proves.
    """
    mark = proven_mark(sample_cells(column)) or mark
    if (plain := _plainly_spelt(column, mark)) is not None:
        return plain, np.zeros(0, np.int64)
    spellings, codes = spellings_of(column)
    mark = proven_mark(spellings) or mark
    values = np.full(len(spellings), np.nan)
    is_odd = np.zeros(len(spellings), bool)
    for code, text in enumerate(spellings):
        if is_gap(text):
            continue
        value = TRUTHS.get(text.casefold(), parse_number(text, mark or "."))
        if value is None:
            is_odd[code] = True
        elif mark is None and "," in text:
            raise bad_cell(text, name, first_row + int(np.argmax(codes == code)), ambiguous_comma())
        else:
            values[code] = value
    return values[codes], np.flatnonzero(is_odd[codes])


def ambiguous_comma() -> str:
    choices = f"{ask_for('decimal', ',')} or {setting('decimal', '.')}"
    return f"could have a decimal comma or a thousands separator. {choices}"
