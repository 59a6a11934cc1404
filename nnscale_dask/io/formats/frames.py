"""Data frames as sources: pandas, Dask, and whatever offers Arrow's stream interface, as Polars does."""

import sys
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .source import Column, Kind, Loaded, Raw, Reader, Role, Source, kind_of, rows_of

if TYPE_CHECKING:
    import pandas as pd

_CELLS_TO_TYPE = 100


def _is_mixed(series: "pd.Series") -> bool:
    """As a column read from a spreadsheet is, with numbers beside "?"."""
    from pandas.api.types import infer_dtype

    if series.dtype != object or infer_dtype(series) not in ("mixed", "mixed-integer"):
        return False
    return all(isinstance(cell, str | int | float) for cell in series.dropna())


def _describe(name: str, series: "pd.Series", role: Role | None) -> Column:
    if _is_mixed(series):
        return Column(name, Kind.TEXT, role, is_spelt=True)
    try:
        some = series.dropna().head(_CELLS_TO_TYPE) if series.dtype == object else series.head(0)
        return Column(name, kind_of(pa.array(some, from_pandas=True).type), role)
    except (pa.ArrowException, TypeError):
        return Column(name, Kind.UNUSABLE, role)


class _Pandas(Source):
    """Column by column, so that one which Arrow cannot hold matters only if it is used."""

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._series = [frame.iloc[:, position] for position in range(frame.shape[1])]
        self.columns = [_describe(str(series.name), series, None) for series in self._series]
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                self._series.append(frame.index.get_level_values(level).to_series())
                self.columns.append(_describe(str(name), self._series[-1], Role.INDEX))
        self.n_rows = len(frame)
        self.findings = []

    def _convert(self, position: int) -> Raw:
        series = self._series[position]
        array = pa.array(
            series.astype("string") if self.columns[position].is_spelt else series, from_pandas=True
        )
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(list, [rows_of(self._convert(position), start, stop) for position in positions])


def open_frame(frame: Any) -> Source:
    if hasattr(frame, "npartitions"):  # Dask's.
        frame = frame.compute()
    elif hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # Polars' lazy frame.
        frame = frame.collect()
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        return _Pandas(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ValueError("it is neither a path nor a data frame. Pass one of pandas, Polars, Dask or Arrow")
    return Loaded.from_arrow(pa.table(frame))
