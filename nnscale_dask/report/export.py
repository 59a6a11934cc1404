"""A result's tables as CSV that a spreadsheet can open safely."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from .words import forecast_records, records

_CSV_ROWS = 10_000
Rows = Sequence[dict[str, Any]]
# Some spreadsheets also accept the full-width signs.
_FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def _inert(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    is_formula = isinstance(value, str) and (
        value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_SIGNS)
    )
    return f"'{value}" if is_formula else value


def to_csv(rows: Rows, *, is_start: bool = True) -> bytes:
    """Text is quoted, and gains an apostrophe if it could be a formula. The byte-order mark is for Excel."""
    text = io.StringIO()
    lines = [*[rows[0]] * is_start, *(row.values() for row in rows)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, line) for line in lines)
    return text.getvalue().encode("utf-8-sig" if is_start else "utf-8", "replace")


def query_csv(answers: xr.Dataset) -> Iterator[bytes]:
    """A row per answered query, in pieces, since the store may not fit in memory."""
    names = [name for name in ("label", "posterior", "row", "distance", "log_density") if name in answers]
    size, is_start = answers[names[0]].encoding["chunks"][0], True
    for start in range(0, answers.sizes["query"], size):
        part = answers.isel(query=slice(start, start + size)).load()
        columns: dict[str, Any] = {"query": start + np.arange(part.sizes["query"])}
        for name in names:
            values = part[name].values
            ends = [""] if values.ndim == 1 else [f" {label}" for label in part[part[name].dims[1]].values]
            columns |= {
                name + end: column
                for end, column in zip(ends, values.reshape(len(values), -1).T, strict=True)
            }
        if all(part[name].notnull().all() for name in names) and not (part.get("row", np.array(0)) < 0).any():
            for first in range(0, part.sizes["query"], _CSV_ROWS):
                lists = (column[first : first + _CSV_ROWS].tolist() for column in columns.values())
                yield to_csv(
                    [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)],
                    is_start=is_start,
                )
                is_start = False


def study_tables(study: xr.Dataset, needed: Rows) -> dict[str, Rows]:
    return {"cells": records(study, schema.CELL), "fits": records(study, schema.CURVE), "needed": needed}


def curve_tables(curve: xr.Dataset) -> dict[str, Rows]:
    return {"curve": records(curve, schema.CELL), "forecast": forecast_records(curve)}


def name_tables(curve: xr.Dataset) -> dict[str, Rows]:
    """Names come first in a row: only there do quotes hold where a spreadsheet splits at semicolons."""
    check = json.loads(curve.attrs.get("data_check", "{}"))
    if not check:
        return {}
    return {
        "columns": [{"column": name, "role": "feature"} for name in check["features"]]
        + [{"column": check["target"], "role": "target"}],
        "classes": [{"class": name, "n_rows": size} for name, size in check["classes"].items()],
    }
