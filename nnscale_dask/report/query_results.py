"""The answers of a query job as a table with a row per query, and its score in words."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from .export import FORMULA_SIGNS, inert
from .numbers import percent

if TYPE_CHECKING:
    import xarray as xr

_ANSWERS = ("label", "prediction", "posterior", "neighbor_id", "row", "distance", "log_density")
_FORMULA = rf"^([\t\r\n]|[\s\pZ]*[{re.escape(''.join(FORMULA_SIGNS))}])"
_SIGNATURE = {b"generator": b"nnscale-dask"}
_CSV_START = re.compile(
    rb'\xef\xbb\xbf"query",("[^\n]*",)?"(label","posterior |row 1"|log_density"|prediction")'
)


def _columns(part: xr.Dataset, start: int, is_answered: np.ndarray) -> dict[str, pa.Array]:
    columns = {}
    for name in (name for name in _ANSWERS if name in part):
        values = part[name].values.reshape(len(is_answered), -1)
        stem = f"neighbor {part[name].attrs['column']}" if name == "neighbor_id" else name
        titles = [stem]
        if part[name].ndim > 1:
            titles = [f"{stem} {end}" for end in part[part[name].dims[1]].values]
        for title, column in zip(titles, values.T, strict=True):
            columns[title] = _as_arrow(column, ~is_answered)
    leading = {"query": pa.array(start + np.arange(len(is_answered)))}
    if "query_id" in part:
        title = part.query_id.attrs["column"]
        if title in leading or title in columns:
            title = f"query {title}"
        leading[title] = _as_arrow(part.query_id.values, None)
    return leading | columns


def _as_arrow(values: np.ndarray, is_blank: np.ndarray | None) -> pa.Array:
    if values.dtype.kind in "OUT":
        return pa.array(values.astype(object), pa.string(), mask=is_blank)
    return pa.array(values, mask=is_blank)


def answer_tables(answers: xr.Dataset) -> Iterator[pa.Table]:
    """In pieces, since the store may not fit in memory. An unfinished one gives only the rows that it has."""
    is_finished = answers.attrs["status"] == "finished"
    if not is_finished:  # The ids are written last.
        answers = answers.drop_vars(["query_id", "neighbor_id"], errors="ignore")
    measures = [name for name in ("posterior", "prediction", "distance", "log_density") if name in answers]
    size = answers[measures[0]].encoding["chunks"][0]
    for start in range(0, answers.sizes["query"], size):
        part = answers.isel(query=slice(start, start + size)).load()
        is_answered = ~np.isnan(part[measures[0]].values.reshape(part.sizes["query"], -1)[:, 0])
        if "row" in part:
            is_answered &= part.row.values[:, 0] >= 0
        table = pa.table(_columns(part, start, is_answered))
        yield table if is_finished else table.filter(is_answered)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = [
        compute.replace_substring_regex(column, _FORMULA, r"'\1") if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, names=[inert(name) for name in table.column_names])


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    file.write(codecs.BOM_UTF8)  # For Excel.
    for number, table in enumerate(tables):
        csv.write_csv(_for_spreadsheets(table), file, csv.WriteOptions(include_header=number == 0))


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    tables = iter(tables)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema.with_metadata(_SIGNATURE)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix.lower() == ".csv":
            return bool(_CSV_START.match(file.readline(2**22)))
        try:
            return (parquet.read_schema(file).metadata or {}) == _SIGNATURE
        except pa.ArrowException:
            return False


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:.4g}"


def _errors_sentence(score: Mapping[str, float], rows: str) -> str:
    text = (
        f"RMSE: {_amount(score['rmse'])} on {score['n_scored']:,} {rows}. The MAE is {_amount(score['mae'])}"
    )
    if "r2" not in score:
        return f"{text}. Their values are all alike, so there is no R²."
    text = f"{text}, and R² is {score['r2']:.3f}."
    if score["r2"] < 0:
        return f"{text} Their own mean would do better, so try more neighbours or a wider window."
    return text


def score_sentence(score: Mapping[str, float], *, leaves_one_out: bool) -> str:
    rows = "labelled rows, each left out in turn" if leaves_one_out else "labelled queries"
    if "rmse" in score:
        return _errors_sentence(score, rows)
    return (
        f"Accuracy: {percent(score['accuracy'])} on {score['n_scored']:,} {rows}. The error is "
        f"{percent(score['error'])}, and {percent(score['balanced_error'])} with every class weighted alike."
    )
