"""Tables of rows for a person to work from: the rows' own cells, beside what we have to say of them."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from ..curves.model import Model
from ..io.formats.sampled import SampledSource
from ..io.formats.source import Kind, Values
from ..io.tables.earlier_picks import ROW
from ..io.tables.pieces import as_arrow, read_ids
from ..io.tables.table import Table
from ..kernels.runtime.jit import Integers
from .assessment import Assessment
from .parts import in_file
from .row_scores import score_rows

Record = dict[str, object]
_SHAPLEY_K = 5
_MOST_COLUMNS = 100  # Of a wider table, a reviewer is shown no numbers.
_NEGATIVE = re.compile(r"-\d*\.?\d+([eE][-+]?\d+)?")


def _cell(value: object) -> object:
    """A negative number that the file spells out must not be escaped as a formula."""
    if isinstance(value, str) and _NEGATIVE.fullmatch(value):
        return int(value) if value[1:].isdigit() else float(value)
    return value


def row_records(
    table: Table, rows: Integers, said: Mapping[str, Values], hidden: Collection[str] = ()
) -> list[Record]:
    """Each has its number in the table, its id, what is `said` of it, and its other cells but for vectors."""
    columns, row_id, ascending = table.columns, table.choice.row_id, np.sort(rows)
    source, places = SampledSource(columns.source, ascending), np.searchsorted(ascending, rows)
    cells: dict[str, list[object]] = {ROW: in_file(table, rows).tolist()}

    def add(name: str, values: list[object]) -> None:
        while name in cells or name in said:
            name = f"table's {name}"
        cells[name] = values

    if row_id:
        (raw,) = source.reader(0, len(rows), [row_id.position], [row_id.position])()
        add(row_id.name, read_ids(row_id, raw)[places].tolist())
    cells |= {name: values.tolist() for name, values in said.items()}
    shown = [
        slot
        for slot in columns.slots
        if columns.is_scalar(slot) and slot.part is None and slot.name not in hidden
        if slot != columns.target() and not (row_id and slot.position == row_id.position)
    ]
    positions = [slot.position for slot in shown]
    spelt = {field.position for field in table.choice.categories}.intersection(positions)
    for slot, raw in zip(shown, source.reader(0, len(rows), positions, spelt)(), strict=True):
        add(slot.name, list(map(_cell, as_arrow(raw).take(places).to_pylist())))
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def row_table(assessment: Assessment, model: Model) -> list[Record]:
    """The rows that the curve used, with the likeliest to be mislabelled first."""
    reading, source = assessment.reading, assessment.view.whole.table
    table = reading.whole._replace(rows=assessment.source_rows)
    scores = score_rows(table, reading.features, model, min(_SHAPLEY_K, len(table.points) - 1))
    scores = scores.isel(row=np.argsort(-scores.suspicion.values, kind="stable"))
    numbers = [field.name for field in source.choice.features if field.kind is Kind.NUMBER]
    said = {str(name): own.values for name, own in scores.items()}
    return row_records(source, scores.row.values, said, set(numbers) if len(numbers) > _MOST_COLUMNS else ())
