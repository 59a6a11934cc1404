"""A result's tables as CSV that a spreadsheet can open safely."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import schema
from ..law.sweeps import sweep_dims
from .records import records

if TYPE_CHECKING:
    import xarray as xr

Rows = Sequence[Mapping[str, object]]
# Some spreadsheets also accept the full-width signs.
FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def inert(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    is_formula = isinstance(value, str) and (
        value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(FORMULA_SIGNS)
    )
    return f"'{value}" if is_formula else value


def to_csv(rows: Rows) -> bytes:
    """Text is quoted, and gains an apostrophe if it could be a formula. The byte-order mark is for Excel."""
    text = io.StringIO()
    lines = [rows[0], *(row.values() for row in rows)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(inert, line) for line in lines)
    return text.getvalue().encode("utf-8-sig", "replace")


def holds_row_scores(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(4096)
    return header.startswith(b'\xef\xbb\xbf"row",') and b'"label","suspicion","suggested","value"' in header


def study_tables(study: xr.Dataset, needed: Rows) -> dict[str, Rows]:
    swept = sweep_dims(study)
    cells, fits = records(study, (*swept, *schema.CELL)), records(study, (*swept, *schema.CURVE))
    return {"cells": cells, "fits": fits, "needed": needed}
