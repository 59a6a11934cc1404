"""Columns of text into numbers, however the numbers were spelt."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

BLANK = frozenset({"", "?"})
MISSING = BLANK | {
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "nil",
    "-",
    "--",
    ".",
    "#n/a",
    "<na>",
    "\\n",
    "missing",
    "#div/0!",
}
_ORNAMENTS = re.compile(r"[$€£¥\s'\N{RIGHT SINGLE QUOTATION MARK}]")
_ACCOUNTANTS_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_NUMERIC = re.compile(r"[-+]?([\d.,]*\d[\d.,]*([eE][-+]?\d+)?|inf|infinity)%?", re.IGNORECASE)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{2,3}})*\{other}\d{{3}}(\{mark}\d*)?%?")
    for mark, other in (".,", ",.")
}


def _bare(text: str) -> str:
    text = _ORNAMENTS.sub("", text).replace("\N{MINUS SIGN}", "-")
    return _ACCOUNTANTS_MINUS.sub(r"-\1\2", text) if text.endswith(("-", ")")) else text


def looks_numeric(text: str) -> bool:
    return _number(text, ".") is not None or _number(text, ",") is not None


def _number(text: str, mark: str) -> float | None:
    """None unless the text is a number whose decimal mark is `mark`."""
    text, other = _bare(text), "." if mark == "," else ","
    if not _NUMERIC.fullmatch(text) or (other in text and not _GROUPED[mark].fullmatch(text)):
        return None
    with suppress(ValueError):
        plain = text.replace(other, "").replace(mark, ".")
        return float(plain[:-1] + "e-2" if plain.endswith("%") else plain)
    return None


def _cast(column: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """None unless every cell is a plainly spelt number, or a usual gap."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()).to_numpy()
    with suppress(pa.ArrowInvalid):
        return (
            compute.if_else(compute.is_in(column, pa.array(["", "?", "NA"])), None, column)
            .cast(pa.float64())
            .to_numpy()
        )
    return None


def _has_point(column: pa.ChunkedArray) -> bool:
    return bool(compute.any(compute.match_substring(column, ".")).as_py())


def _proven_mark(spellings: Iterable[str]) -> str | None:
    for text in spellings:
        readings = [mark for mark in ".," if _number(text, mark) is not None]
        if len(readings) == 1:
            return readings[0]
    return None


class TextColumn:
    """Plain numbers are converted at once. Otherwise each distinct spelling is examined once."""

    def __init__(self, name: str, column: pa.ChunkedArray) -> None:
        self.name, self._column = name, column
        self.spellings: list[str] = []
        self.codes: NDArray[np.int64] = np.zeros(0, np.int64)
        # A few cells first, since Arrow is slow to fail on many.
        self._plain = None if _cast(column[:8]) is None else _cast(column)
        self.needs_mark = self._plain is None
        if self._plain is None and _proven_mark(self._first_cells()) == "," and not _has_point(column):
            self._plain = _cast(compute.replace_substring(column, ",", "."))
        if self._plain is None:
            self._list_spellings()

    def _first_cells(self) -> list[str]:
        return self._column[:200].drop_null().to_pylist()

    def _list_spellings(self) -> None:
        encoded = self._column.fill_null("").combine_chunks().dictionary_encode()
        self.spellings = [
            " ".join(unicodedata.normalize("NFKC", text).split()) for text in encoded.dictionary.to_pylist()
        ]
        self.codes = encoded.indices.to_numpy().astype(np.int64)

    def _known(self) -> list[str]:
        return [text for text in self.spellings if text.casefold() not in MISSING]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that some value of this column proves."""
        if self._plain is None:
            return _proven_mark(self._known()[:5000])
        return _proven_mark(text for text in self._first_cells() if not text.isdecimal())

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of its values are numbers."""
        if self._plain is not None:
            return True
        counts = np.bincount(self.codes, minlength=len(self.spellings))
        known = [
            (count, looks_numeric(text))
            for count, text in zip(counts, self.spellings, strict=True)
            if text.casefold() not in MISSING
        ]
        return sum(count for count, is_number in known if is_number) > 0.8 * sum(count for count, _ in known)

    def are_names(self) -> bool:
        """Whether labels are more than numbers: words, None among them, or codes such as 1.1 and 1.10."""
        if not self.spellings:
            self._list_spellings()
        known = self._known()
        fractions = [value for text in known if (value := _number(text, ".")) and value % 1]
        return (
            "None" in self.spellings
            or not all(map(looks_numeric, known))
            or len(set(fractions)) < len(fractions)
        )

    def numbers(self, mark: str | None) -> NDArray[np.float64]:
        """NaN where missing. `mark` is the file's decimal mark, if known."""
        if self._plain is not None:
            if mark != "," or self.decimal_mark or not _has_point(self._column):
                return self._plain
            self._list_spellings()
        mark = self.decimal_mark or mark
        values = np.full(len(self.spellings), np.nan)
        for code, text in enumerate(self.spellings):
            if text.casefold() in MISSING:
                continue
            value = _number(text, mark or ".")
            if value is None or (mark is None and "," in text):
                where = f"{text!r} in column {self.name}, data row {np.argmax(self.codes == code) + 1},"
                if value is None:
                    raise ValueError(
                        f"{where} is not a number like the rest. Fix or remove that row, or see --skip-rows"
                    )
                raise ValueError(
                    f"{where} could have a decimal comma or a thousands separator. Pass --decimal , or --decimal ."
                )
            values[code] = value
        return values[self.codes]

    def texts(self, missing: frozenset[str]) -> NDArray[np.object_]:
        """None where missing."""
        return np.array([None if text.casefold() in missing else text for text in self.spellings], object)[
            self.codes
        ]


def common_mark(columns: Iterable[TextColumn]) -> str | None:
    numeric = [column for column in columns if column.is_numeric]
    if not any(column.needs_mark for column in numeric):
        return None
    marks = {column.decimal_mark for column in numeric} - {None}
    return marks.pop() if len(marks) == 1 else None
