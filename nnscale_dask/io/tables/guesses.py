"""What a column's name and first values suggest: its kind, if it is text, and whether it is an id."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ..formats.numbers import TRUTHS, are_numbers, are_ticks, filled_cells, looks_numeric, sample_cells
from ..formats.source import Kind, Raw, is_text
from .categories import MOST_CATEGORIES
from .dates import are_clocks, are_dates
from .vectors import are_vectors

_UNNAMED = re.compile(r"unnamed: \d+|__index.*|__null_dask_index__", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:^(#|no\.?|nr\.?|row|rownames|index|idx|serial|(s|sr|sl|serial|row)[\W_]*(no|nr|num|number)\.?)$"
    r"|(^|[\W_])u?u?id($|[\W_]))|[a-z](Id|ID)$"
)
_SERIAL_NAME = re.compile(r"(^|[\W_])(number|no|nr|num|code|key|index)\.?$", re.IGNORECASE)
_ACCOUNT_NAME = re.compile(r"(?i:num|number|[\W_]n[or]\.?)$|[a-z]N[or]$")
_KIND_NAME = re.compile(r"(?i:[^\W_][\W_]id)$|[a-z](Id|ID)$")
SUBJECT_NAME = re.compile(
    r"(patient|subject|speaker|participant|person|individual|respondent|user|customer|client|student|player|donor"
    r"|writer|author|household|animal|device|sensor|session)[\W_]*(id|no|nr|num|number|code|name|key)?[.#]?",
    re.IGNORECASE,
)
_FEWEST_ROWS_TO_TELL = 12
_MOST_LEVELS = 12
FIRST_LOOK = 64  # Rows, which rule out most columns.
_SMALLEST_SERIAL = 10_000  # Distinct whole numbers below it, in a nameless column, may be measurements.


class IdSign(IntEnum):
    """Why a column is taken for an id. The lowest makes the best name for a row."""

    NAME = 0
    DECLARED = 1
    SERIAL = 2
    NAMELESS = 3
    DISTINCT_TEXT = 4


def sign_by_name(name: str, *, leads_a_header: bool = False) -> IdSign | None:
    """pandas and R leave the name of their index empty."""
    if _UNNAMED.fullmatch(name) or (leads_a_header and not name):
        return IdSign.NAMELESS
    return IdSign.NAME if _ID_NAME.search(name) else None


def _are_levels(cells: Sequence[str]) -> bool:
    """Such as 0, 1, 2 and 3+: a few values, where the words recur as no slip would."""
    counts = Counter(cells)
    if len(counts) > _MOST_LEVELS:
        return False
    of_words = [
        count for cell, count in counts.items() if not (looks_numeric(cell) or cell.casefold() in TRUTHS)
    ]
    return max(of_words, default=0) > 1


def kind_of_text(column: pa.ChunkedArray, find_mark: Callable[[], str | None], *, is_spelt: bool) -> Kind:
    """Text that a format declares is never taken for numbers. Dates and vectors have no type in some formats."""
    if not is_text(column.type):
        return Kind.CATEGORY
    cells = sample_cells(column)
    if is_spelt and any("," in cell for cell in cells) and are_ticks(cells, find_mark()):
        return Kind.CATEGORY
    if is_spelt and are_numbers(cells):
        filled = filled_cells(column)
        # Words in a mostly empty column are not worth stopping for, since it will be left out.
        is_mixed = 2 * len(filled) < len(column) and not all(map(looks_numeric, filled.unique().to_pylist()))
        return Kind.CATEGORY if is_mixed or _are_levels(cells) else Kind.NUMBER
    if cells and (are_dates(cells) or are_clocks(cells)):
        return Kind.TIME
    return Kind.VECTOR if cells and are_vectors(cells) else Kind.CATEGORY


def is_distinct_text(column: pa.ChunkedArray, *, is_declared: bool) -> bool:
    """A declared category is believed, unless nearly every row has its own."""
    cells = filled_cells(column) if is_text(column.type) else column.drop_null()
    if len(cells) < _FEWEST_ROWS_TO_TELL or pa.types.is_null(cells.type):
        return False
    share = 0.9 if is_declared else 0.5
    return compute.count_distinct(cells).as_py() > min(2 * MOST_CATEGORIES, share * len(cells))


def has_fractions(values: NDArray[np.number]) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def starts_with_a_fraction(column: Raw) -> bool:
    """It settles most columns of a wide table at a glance."""
    first = column[0].as_py() if isinstance(column, pa.ChunkedArray) else None
    return isinstance(first, float) and first % 1 > 0


def could_be_serial(first_values: NDArray[np.number]) -> bool:
    known = first_values[np.isfinite(first_values)]
    return len(np.unique(known)) >= 0.75 * len(known)


def is_flag(values: NDArray[np.number], n_rows: int) -> bool:
    """Zeros and ones name no row, even in a column such as state_ID. Sorted ids may start so, in a longer table."""
    known = values[np.isfinite(values)]
    if len(known) < _FEWEST_ROWS_TO_TELL or not np.isin(known, (0, 1)).all():
        return False
    return len(values) == n_rows or bool((known[1:] < known[:-1]).any())


def are_kinds(name: str, column: pa.ChunkedArray, labels: pa.ChunkedArray | None, n_rows: int) -> bool:
    """Whether a column such as travel_type_id codes a few kinds of row. `column` and `labels` are their first rows.

    It does not if it names subjects, or if it settles the label, as label_id does.
    """
    if not _KIND_NAME.search(name) or SUBJECT_NAME.fullmatch(name.strip()):
        return False
    n_values = compute.count_distinct(column, "all").as_py()
    if not 1 < n_values <= min(_MOST_LEVELS, len(column) / _FEWEST_ROWS_TO_TELL):
        return False
    n_runs = 1 + compute.sum(compute.not_equal(column[1:], column[:-1]), min_count=0).as_py()
    if len(column) < n_rows and n_runs <= n_values:
        return False  # Sorted ids may start so, in a longer table.
    if labels is None:
        return True
    return (
        len(pa.table([column, labels], ["kind", "label"]).group_by(["kind", "label"]).aggregate([]))
        > n_values
    )


def is_serial(values: NDArray[np.number], n_rows: int, name: str, *, is_first: bool) -> bool:
    """Whether whole numbers, from the first of `n_rows`, number the rows."""
    known = values[np.isfinite(values)].astype(float)
    if _ACCOUNT_NAME.search(name) and len(np.unique(known)) == len(known) >= FIRST_LOOK:
        return True  # A count, such as room_number, would have repeated by then.
    if len(known) < _FEWEST_ROWS_TO_TELL or not (is_first or np.ptp(known) < n_rows):
        return False
    n_distinct = 1 + np.count_nonzero(np.diff(np.sort(known)))
    # Among so many rows, chance would have repeated a number that came from so narrow a range.
    widest_run = len(known) if len(values) == n_rows else n_rows
    if n_distinct == len(known) and np.ptp(known) < widest_run:
        return True
    if not is_first or n_distinct < 0.9 * len(known):
        return False
    is_named_so = _SERIAL_NAME.search(name) if name else known.min() >= _SMALLEST_SERIAL
    return bool(is_named_so or (np.diff(known) > 0).all())
