"""The chosen features as a pandas frame, for a model of the user's that does its own encoding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ..formats.numbers import TRUTHS, sample_cells
from ..formats.source import Floats, Kind, Raw, is_text
from .categories import LARGEST_EXACT, Categories, in_order
from .dates import UNITS_PER_DAY
from .pieces import Field, as_arrow
from .whole import WholeTable


def _numbers(field: Field, values: Floats, stored: pa.ChunkedArray) -> pd.Series:
    """A column without gaps keeps its integers or truths, as `pandas.read_csv` would."""
    if np.isnan(values).any():
        return pd.Series(values)
    spells_truths = is_text(stored.type) and all(cell.casefold() in TRUTHS for cell in sample_cells(stored))
    if spells_truths or pa.types.is_boolean(stored.type):
        return pd.Series(values, dtype=bool)
    are_whole = (np.floor(values) == values).all() and (abs(values) < LARGEST_EXACT).all()
    if are_whole and (field.is_spelt or pa.types.is_integer(stored.type)):
        return pd.Series(values, dtype=np.int64)
    return pd.Series(values)


def _times(field: Field, days: Floats, stored: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_timestamp(stored.type) or pa.types.is_duration(stored.type):
        return stored.to_pandas()
    spans = np.round(days * UNITS_PER_DAY["ms"]).astype("timedelta64[ms]").astype("timedelta64[us]")
    return pd.Series(
        spans if field.is_clock or pa.types.is_time(stored.type) else np.datetime64(0, "us") + spans
    )


def _categories(values: Categories, stored: Raw, *, is_declared: bool) -> pd.Series:
    if isinstance(stored, pa.ChunkedArray) and pa.types.is_dictionary(stored.type):
        with suppress(
            pa.ArrowException
        ):  # The declared order of the levels is kept, where pandas can hold it.
            return stored.to_pandas()
    series = pd.Series(pd.Categorical.from_codes(values.codes, pd.Index(values.names)))
    return series.cat.reorder_categories(in_order(values.names)) if is_declared else series.astype("str")


def _columns(whole: WholeTable) -> Iterator[tuple[str, pd.Series]]:
    table = whole.table
    source, piece = table.columns.source, table.survey.sample
    rows = table.survey.used.in_table(np.arange(table.survey.n_rows))
    numbers, categories = iter(piece.numbers.T), iter(piece.categories)
    texts = iter(piece.texts)
    for field in table.choice.features:
        if field.kind is Kind.VECTOR:
            yield from ((name, pd.Series(_with_gaps(next(numbers)))) for name in field.names())
            continue
        if field.kind is Kind.PROSE:
            yield field.name, pd.Series(next(texts).cells, dtype="str")
            continue
        (raw,) = source.reader(0, source.n_rows, [field.position])()
        stored = raw.take(rows)
        if field.kind is Kind.CATEGORY:
            is_declared = table.columns.declares_category(field.position)
            yield field.name, _categories(next(categories), stored, is_declared=is_declared)
        elif field.kind is Kind.TIME:
            yield field.name, _times(field, _with_gaps(next(numbers)), as_arrow(stored))
        else:
            yield field.name, _numbers(field, _with_gaps(next(numbers)), as_arrow(stored))


def _with_gaps(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan).astype(float, copy=False)


def _distinct(names: Sequence[str]) -> Iterator[str]:
    """A repeated name becomes a, a.1, a.2, as in `pandas.read_csv`."""
    seen = Counter[str]()
    for name in names:
        yield f"{name}.{seen[name]}" if seen[name] else name
        seen[name] += 1


def user_frame(whole: WholeTable) -> pd.DataFrame:
    """The frame has a row for each of `whole.points`, and the table's own column names in their order.

    Text stays text, declared categories are pandas categories, dates are datetimes and gaps are NaN.
    A gap in prose is an empty text, since scikit-learn's vectorisers refuse NaN.
    A column of vectors is spread into its parts.
    """
    names, columns = zip(*_columns(whole), strict=True)
    return pd.DataFrame(dict(zip(_distinct(names), columns, strict=True)))
