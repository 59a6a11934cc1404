"""A target's values: classes by name, or numbers, which may be as many as the rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...interface import setting
from ..formats.numbers import are_numbers, filled_cells, looks_numeric, parse_numbers, sample_cells
from ..formats.source import Floats, Values
from .categories import GAP, LARGEST_EXACT, MOST_CATEGORIES, Categories, Name, as_array, plain_name

MOST_CLASSES = 10_000
MOST_NUMBERED_CLASSES = 20  # Of the numbers that a word may stand among as one more class.
_QUANTILES = [0.2, 0.4, 0.6, 0.8]
QUOTED_CELLS = 5


class Numbers(NamedTuple):
    """Whether whole numbers are codes or quantities is left open."""

    values: NDArray[np.number]
    is_gap: NDArray[np.bool_]

    @classmethod
    def of(cls, values: NDArray[np.number]) -> "Numbers":
        return cls(values, ~np.isfinite(values))

    def take(self, rows: NDArray[np.integer | np.bool_] | slice) -> "Numbers":
        return Numbers(self.values[rows], self.is_gap[rows])

    def counts(self) -> dict[Name, int]:
        """Counting stops at one value more than there can be classes."""
        counted = compute.value_counts(self.values[~self.is_gap] + 0)[: MOST_CLASSES + 1]  # -0.0 + 0 is 0.0.
        names = map(plain_name, counted.field("values").to_pylist())
        counts = counted.field("counts").to_pylist()
        return {name: count for name, count in zip(names, counts, strict=True) if name is not None}


Labels = Categories | Numbers


def declared_numbers(column: pa.ChunkedArray) -> Numbers:
    if pa.types.is_integer(column.type):
        return Numbers(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return Numbers.of(column.cast(pa.float64(), safe=False).to_numpy())


def as_categories(labels: Labels) -> Categories:
    if isinstance(labels, Categories):
        return labels
    encoded = compute.dictionary_encode(labels.values)
    codes = np.where(labels.is_gap, GAP, encoded.indices.to_numpy())
    return Categories(codes, []).renamed([plain_name(value) for value in encoded.dictionary.to_pylist()])


def as_floats(labels: Labels) -> Floats:
    """NaN stands for a gap, and for a class that is no number."""
    if isinstance(labels, Numbers):
        return np.where(labels.is_gap, np.nan, labels.values.astype(float, copy=False))
    numbers = [np.nan if isinstance(name, str) else name for name in labels.names]
    return np.array([*numbers, np.nan], float)[labels.codes]


def as_given(labels: Labels) -> Values:
    """Labels without gaps become text, truths, integers if every one is whole, or else floats."""
    if isinstance(labels, Categories):
        return as_array(labels.names)[labels.codes]
    values = labels.values
    if values.dtype.kind == "f":
        are_whole = (np.floor(values) == values).all() and (np.abs(values) < LARGEST_EXACT).all()
    else:
        are_whole = values.max(initial=0) < 2**63
    return values.astype(np.int64) if are_whole else values.copy()


def strata(labels: Labels) -> NDArray[np.integer]:
    """Each row's class or, where the values are too many to count rows by, its fifth of them. GAP if it has none."""
    if isinstance(labels, Categories):
        return labels.codes
    known = labels.values[~labels.is_gap]
    if compute.count_distinct(known).as_py() <= max(MOST_NUMBERED_CLASSES, len(known) ** 0.5):
        return as_categories(labels).codes
    return np.where(labels.is_gap, GAP, np.searchsorted(np.quantile(known, _QUANTILES), labels.values))


def look_like_quantities(cells: pa.ChunkedArray) -> bool:
    sample = sample_cells(cells)
    return sum(map(looks_numeric, set(sample))) > MOST_NUMBERED_CLASSES and are_numbers(sample)


def words_in_target(cells: pa.ChunkedArray, rows: NDArray[np.int64], name: str, first_row: int) -> ValueError:
    """`rows` are those of the cells that are no numbers."""
    quoted = ", ".join(
        f"{cells[row].as_py()[:40]!r} in data row {first_row + row + 1}"
        for row in rows[:QUOTED_CELLS].tolist()
    )
    more = f" and {len(rows) - QUOTED_CELLS:,} more" if len(rows) > QUOTED_CELLS else ""
    return ValueError(
        f"its target {name} is taken as a quantity, but has cells that are no numbers: {quoted}{more}. "
        f"Correct or empty those cells, or take every value as a class with {setting('task', 'classes')}"
    )


def spelt_quantities(cells: pa.ChunkedArray, mark: str | None, name: str, first_row: int) -> Numbers:
    values, odd_rows = parse_numbers(cells, mark, name, first_row)
    if len(odd_rows):
        raise words_in_target(cells, odd_rows, name, first_row)
    return Numbers.of(values)


def may_be_codes(cells: pa.ChunkedArray, numbers: Numbers) -> bool:
    """Whether reading them as numbers would lose what tells classes apart, as in 1.1 and 1.10, or long digits."""
    known = numbers.values[~numbers.is_gap]
    if (np.abs(known) >= LARGEST_EXACT).any():
        return bool(compute.all(compute.ascii_is_decimal(filled_cells(cells))).as_py())
    n_numbers = compute.count_distinct(known).as_py()
    return n_numbers <= MOST_CATEGORIES and compute.count_distinct(filled_cells(cells)).as_py() > n_numbers
