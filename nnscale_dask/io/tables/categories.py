"""Categories and labels: each distinct value once, and every row's place among them."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...findings.base import Finding
from ...findings.reading import LookAlikes, Slip
from ..formats.numbers import (
    BLANK,
    NO_CATEGORY,
    TRUTHS,
    is_gap,
    looks_numeric,
    parse_number,
    proven_mark,
    spellings_of,
    tidy,
)

MOST_CATEGORIES = 200  # Of a feature. Text with more values is taken for an id or free text.
GAP = -1
LARGEST_EXACT = 2**53  # Up to it, a float holds every whole number.
_MOST_RESPELT = 10_000  # A column with more values holds ids, which are never shown.
_CACHED_ROWS = 2**15  # Their temporary arrays stay in the cache.
Name = str | int | float
_PADDED = re.compile(r"0\d+")


class Categories(NamedTuple):
    codes: NDArray[np.integer]  # Into `names`, or GAP.
    names: list[Name]

    @property
    def is_gap(self) -> NDArray[np.bool_]:
        return self.codes == GAP

    def counts(self) -> dict[Name, int]:
        """Of the names that occur."""
        counts = np.zeros(len(self.names) + 1, np.int64)
        step = max(_CACHED_ROWS, len(counts))
        for start in range(0, len(self.codes), step):
            counts += np.bincount(self.codes[start : start + step] + 1, minlength=len(counts))
        return {name: count for name, count in zip(self.names, counts[1:].tolist(), strict=True) if count}

    def take(self, rows: NDArray[np.integer | np.bool_] | slice) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def renamed(self, names: Sequence[Name | None]) -> "Categories":
        """Equal new names merge, and None becomes a gap."""
        places = {name: place for place, name in enumerate(dict.fromkeys(n for n in names if n is not None))}
        if len(places) == len(names):
            return Categories(self.codes, list(places))
        codes = [GAP if name is None else places[name] for name in names]
        return Categories(np.array([*codes, GAP], np.int32)[self.codes], list(places))


def plain_name(value: object) -> Name | None:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return int(value) if value.is_integer() and abs(value) < LARGEST_EXACT else value
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text or None


def declared_categories(column: pa.ChunkedArray) -> Categories:
    """Values as they are stored. Only a null, NaN or empty text is a gap."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type):
        return Categories(np.full(len(column), GAP), [])
    if pa.types.is_decimal(column.type) or pa.types.is_float16(column.type):
        column = column.cast(pa.float64())
    encoded = compute.dictionary_encode(column, null_encoding="encode").combine_chunks()
    names = [plain_name(value) for value in encoded.dictionary.to_pylist()]
    return Categories(np.asarray(np.from_dlpack(encoded.indices), np.int32), []).renamed(names)


def _without_slips(values: Categories, column: str, findings: list[Finding]) -> Categories:
    """A rare spelling that differs only in case or a final stop is a slip. Single letters may mean their case."""
    if len(values.names) > 2 * MOST_CATEGORIES:
        return values
    counts = {str(name): count for name, count in values.counts().items()}
    usual: dict[str, str] = {}
    corrections = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        stem = text.rstrip(".")
        kept = usual.setdefault(stem.casefold() if len(stem) > 2 else text, text)
        if kept != text and counts[text] > counts[kept] / 4:
            findings.append(LookAlikes(column, value=text, usual=kept))
        elif kept != text:
            findings.append(Slip(column, value=text, usual=kept, count=counts[text]))
            corrections[text] = kept
    return values.renamed([corrections.get(str(name), name) for name in values.names])


def _as_written(values: Categories, cells: pa.ChunkedArray) -> Categories:
    """Spellings are compared once tidied. Each name then goes back to its commonest spelling in the file."""
    if len(values.names) > _MOST_RESPELT:
        return values
    written: dict[Name, str] = {}
    counted = compute.value_counts(cells.drop_null()).to_pylist()
    for own in sorted(counted, key=lambda own: (-own["counts"], own["values"])):
        written.setdefault(tidy(own["values"]), own["values"].strip())
    return Categories(values.codes, [written[name] for name in values.names])


def spelt_categories(
    cells: pa.ChunkedArray, column: str, findings: list[Finding], not_gaps: Collection[str] = ()
) -> Categories:
    spellings, codes = spellings_of(cells)
    names = [None if text.casefold() in NO_CATEGORY and text not in not_gaps else text for text in spellings]
    return _as_written(_without_slips(Categories(codes, []).renamed(names), column, findings), cells)


def _label_numbers(spellings: Sequence[str], mark: str | None) -> list[Name | None] | None:
    """None if they are more than numbers: words, None among them, or codes such as 1.1 and 1.10, or 011 and 11."""
    known = [text for text in dict.fromkeys(spellings) if not is_gap(text)]
    if "None" in spellings or not all(map(looks_numeric, known)):
        return None
    mark = proven_mark(known) or mark
    if mark is None and any("," in text for text in known):
        return None
    first_spellings: dict[Name, str] = {}
    numbers: dict[str, Name | None] = {}
    for text in known:
        value = parse_number(text, mark or ".")
        if value is None:
            return None
        numbers[text] = number = int(text) if text.isdecimal() else plain_name(value)
        other = text if number is None else first_spellings.setdefault(number, text)
        if other != text and (value % 1 or _PADDED.fullmatch(text) or _PADDED.fullmatch(other)):
            return None
    return [numbers.get(text) for text in spellings]


def spelt_labels(
    cells: pa.ChunkedArray, column: str, mark: str | None, are_names: bool, findings: list[Finding]
) -> Categories:
    """`are_names` keeps numerals as text, as the reference's labels were."""
    spellings, codes = spellings_of(cells)
    if not are_names and (numbers := _label_numbers(spellings, mark)) is not None:
        return Categories(codes, []).renamed(numbers)
    names = [None if text in BLANK else text for text in spellings]
    return _as_written(_without_slips(Categories(codes, []).renamed(names), column, findings), cells)


def _loosely(name: Name) -> Name:
    """What survives saving a value with another tool."""
    if isinstance(name, str):
        text = tidy(name).rstrip(".").casefold().removesuffix(" 00:00:00")
        try:
            name = float(text)
        except ValueError:
            return TRUTHS.get(text, text)
    return float(np.float32(name)) if name % 1 > 0 else name


def match_names(names: Iterable[Name], known: Sequence[Name]) -> list[int]:
    """Each name's place among the known, or GAP. Another spelling counts only if it fits just one of them."""
    places = {str(name): place for place, name in enumerate(known)}
    alike: dict[Name, int] = {}
    for place, name in enumerate(known):
        key = _loosely(name)
        alike[key] = GAP if key in alike else place
    return [places[str(name)] if str(name) in places else alike.get(_loosely(name), GAP) for name in names]


def in_order(names: Iterable[Name]) -> list[Name]:
    """Numbers come before text."""
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def as_array(names: Sequence[Name]) -> NDArray[np.generic]:
    """Text as objects, which is how pandas and Zarr hold it."""
    return np.array(names, object if any(isinstance(name, str) for name in names) else None)
