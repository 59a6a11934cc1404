"""Dates and times as days since 1970, from text or from a declared type."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...interface import ask_for, setting
from ...specs.reading import DateOrder
from ..formats.numbers import bad_cell, is_gap, spellings_of, stray_cell
from ..formats.source import Floats, Values
from .clocks import clock_days, looks_like_clock

UNITS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_CLOCK = r"(,?[ T]\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_CLOCK}", re.IGNORECASE)
# With stops, a short year needs padded fields: 1.2.10 is a version.
_YEAR_LAST = re.compile(
    rf"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_CLOCK}", re.IGNORECASE
)
_IN_WORDS = re.compile(
    rf"(\d\d?[- ]{_MONTH}\.?[- ](\d{{4}}|\d\d)|{_MONTH}\.? \d\d?,? \d{{4}}){_CLOCK}", re.IGNORECASE
)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ](?:\d\d?[-/.]|[a-z]+\.?[- ]))(\d\d)\b", re.IGNORECASE)
FIRST_SHORT_YEAR = 1950  # As in RFC 5280. pandas would take the century around today, which moves each year.


def _looks_like_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _IN_WORDS))


def are_dates(cells: Sequence[str]) -> bool:
    return sum(map(_looks_like_date, cells)) > 0.8 * len(cells)


def are_clocks(cells: Sequence[str]) -> bool:
    return sum(map(looks_like_clock, cells)) > 0.8 * len(cells)


def has_short_year(text: str) -> bool:
    return _SHORT_YEAR.match(text) is not None


def _with_century(text: str) -> str:
    return _SHORT_YEAR.sub(
        lambda date: f"{date[1]}{FIRST_SHORT_YEAR + (int(date[2]) - FIRST_SHORT_YEAR) % 100}", text
    )


def proven_order(spellings: Iterable[str]) -> DateOrder | None:
    """A field over 12 is a day. Failing that, stops between the fields mean that the day comes first."""
    order: DateOrder | None = None
    for match in filter(None, map(_YEAR_LAST.fullmatch, spellings)):
        if int(match[1]) > 12:
            return "day-first"
        if int(match[3]) > 12:
            return "month-first"
        if match[2] == ".":
            order = "day-first"
    return order


def declared_days(values: Values) -> Floats:
    """Of NumPy's datetimes or durations."""
    spans = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
    return spans / np.timedelta64(1, "D")


def arrow_days(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_time(column.type):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    return declared_days(column.to_numpy())


def _parse(spellings: Sequence[str], order: DateOrder | None) -> Floats:
    import pandas as pd

    days = np.full(len(spellings), np.nan)
    is_year_last = np.array([_YEAR_LAST.fullmatch(text) is not None for text in spellings], bool)
    is_date = np.array([_looks_like_date(text) for text in spellings], bool)
    # Told that the day comes first, pandas would read 2024-01-02 as 1 February.
    for chosen, day_first in ((is_year_last, order == "day-first"), (is_date & ~is_year_last, False)):
        texts = [_with_century(text) for text in itertools.compress(spellings, chosen)]
        times = pd.to_datetime(texts, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
        days[chosen] = declared_days(times.tz_localize(None).to_numpy())
    return days


def parse_clocks(column: pa.ChunkedArray) -> tuple[Floats, NDArray[np.int64]]:
    """The days, with NaN where there are none, and the rows whose text is neither a time nor a gap."""
    spellings, codes = spellings_of(column)
    days = clock_days(spellings)
    is_odd = np.isnan(days) & ~np.array([is_gap(text) for text in spellings], bool)
    return days[codes], np.flatnonzero(is_odd[codes])


def parse_dates(
    column: pa.ChunkedArray, order: DateOrder | None, name: str, first_row: int
) -> tuple[Floats, NDArray[np.int64]]:
    """As `parse_clocks`, for dates. `order` serves where the column proves none."""
    with suppress(pa.ArrowInvalid):
        column[:8].cast(pa.timestamp("us"))  # A few cells first, since Arrow is slow to fail on many.
        return arrow_days(column.cast(pa.timestamp("us"))), np.zeros(0, np.int64)
    spellings, codes = spellings_of(column)
    order = proven_order(spellings) or order
    days = _parse(spellings, order)
    is_odd = np.isnan(days)
    for code, text in enumerate(spellings):
        if is_gap(text) or text.startswith("0000-00-00"):  # MySQL's missing date.
            is_odd[code] = False
        match = _YEAR_LAST.fullmatch(text)
        if match and order is None and match[1] != match[3]:
            choices = f"{ask_for('dates', 'day-first')} or {setting('dates', 'month-first')}"
            complaint = f"could have its day or its month first. {choices}"
            raise bad_cell(text, name, first_row + int(np.argmax(codes == code)), complaint)
        # A date in the other order casts doubt on all those that could be read either way.
        if match and int(match[3 if order == "day-first" else 1]) > 12 and not is_odd[code]:
            raise stray_cell(text, name, first_row + int(np.argmax(codes == code)), "a date")
    return days[codes], np.flatnonzero(is_odd[codes])
