"""Data frames as sources: pandas, Dask, and whatever offers Arrow's stream interface, as Polars does."""

import sys
from collections.abc import Collection, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...interface import setting
from .source import Column, Kind, Loaded, Raw, Reader, Role, Source, kind_of, rows_of

if TYPE_CHECKING:
    import pandas as pd

_CELLS_TO_TYPE = 100
_NO_ARROW_TYPE = (pa.ArrowException, TypeError, OverflowError)


def _is_mixed(series: "pd.Series") -> bool:
    """As a column read from a spreadsheet is, with numbers or dates beside "?"."""
    from pandas.api.types import infer_dtype, is_scalar

    if series.dtype != object or infer_dtype(series) not in ("mixed", "mixed-integer"):
        return False
    return all(map(is_scalar, series.dropna()))


def _in_arrows_terms(series: "pd.Series") -> "pd.Series":
    """The types that only pandas has become their nearest plain ones."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if isinstance(dtype, pd.IntervalDtype):
        return _in_arrows_terms(series.astype("category"))
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.dtype
        if levels == np.dtype(object) or isinstance(levels, pd.IntervalDtype | pd.PeriodDtype):
            is_plain = dtype.categories.inferred_type in ("string", "boolean", "integer", "floating")
            return series if is_plain else series.map(str, na_action="ignore").astype("category")
    return series.astype(float) if dtype == np.longdouble else series


def _describe(name: str, series: "pd.Series", role: Role | None) -> Column:
    if _is_mixed(series):
        return Column(name, Kind.TEXT, role, is_spelt=True)
    try:
        some = series.dropna().head(_CELLS_TO_TYPE) if series.dtype == object else series.head(0)
        return Column(name, kind_of(pa.array(some, from_pandas=True).type), role)
    except _NO_ARROW_TYPE:
        return Column(name, Kind.UNUSABLE, role)


class _Pandas(Source):
    """Column by column, so that one which Arrow cannot hold matters only if it is used."""

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._series = [_in_arrows_terms(frame.iloc[:, position]) for position in range(frame.shape[1])]
        self.columns = [_describe(str(series.name), series, None) for series in self._series]
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                self._series.append(_in_arrows_terms(frame.index.get_level_values(level).to_series()))
                self.columns.append(_describe(str(name), self._series[-1], Role.INDEX))
        self.integer_labels = frozenset(int(label) for label in frame.columns if isinstance(label, Integral))
        self.n_rows = len(frame)
        self.findings = []

    def _convert(self, position: int) -> Raw:
        series, column = self._series[position], self.columns[position]
        try:
            array = pa.array(series.astype("string") if column.is_spelt else series, from_pandas=True)
        except _NO_ARROW_TYPE:
            raise ValueError(
                f"its column {column.name} holds objects that are not all numbers, text, dates or vectors. "
                f"Convert it with .astype(str) or .astype(float), or leave it out with {setting('ignore')}"
            ) from None
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(list, [rows_of(self._convert(position), start, stop) for position in positions])


def _is_of(library: str, kind: str, frame: object) -> bool:
    """A library that is not imported has made no frame."""
    return library in sys.modules and isinstance(frame, getattr(sys.modules[library], kind))


def _without_wide_integers(frame: object) -> object:
    """Arrow has none of Polars' integers of 128 bits."""
    import polars as pl

    def narrowed(kind: object) -> pl.DataType | None:
        if isinstance(kind, pl.List | pl.Array):
            inner = narrowed(kind.inner)
            return None if inner is None else pl.List(inner)
        return pl.Float64() if kind in (pl.Int128, pl.UInt128) else None

    assert isinstance(frame, pl.DataFrame)
    return frame.cast(
        {name: own for name, kind in frame.schema.items() if (own := narrowed(kind)) is not None}
    )


def open_frame(frame: object) -> Source:
    """A series or a list counts as a frame of one column."""
    if hasattr(frame, "npartitions") and hasattr(frame, "compute"):  # Dask's.
        frame = frame.compute()
    elif hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # Polars' lazy frame.
        frame = frame.collect()
    if isinstance(frame, list | tuple | np.ndarray) or _is_of("pandas", "Categorical", frame):
        import pandas as pd

        frame = pd.DataFrame(frame).rename(
            columns=lambda label: f"column{label + 1}" if type(label) is int else label
        )
    if hasattr(frame, "to_frame"):
        frame = frame.to_frame()
    if _is_of("pandas", "DataFrame", frame):
        return _Pandas(frame)
    if _is_of("polars", "DataFrame", frame):
        frame = _without_wide_integers(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ValueError("it is neither a path nor a data frame. Pass one of pandas, Polars, Dask or Arrow")
    return Loaded.from_arrow(pa.table(frame))
