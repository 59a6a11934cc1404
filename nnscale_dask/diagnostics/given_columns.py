"""The columns of groups or of time that a user names."""

import numpy as np

from ..findings.checks import Groups, InTime
from ..interface import setting
from ..io.formats.source import Kind
from ..io.tables.columns import Columns, Slot
from ..io.tables.pieces import number_chunks
from ..specs.reading import Column
from .side_columns import codes_of, numbered, prefixes, read_raw
from .view import View

FILE_ORDER = "file-order"


def _find_one(columns: Columns, name: Column, option: str) -> Slot:
    slot, *others = columns.find(name)
    if others or not (columns.is_scalar(slot) or slot.part is not None):
        raise ValueError(
            f"its column {name} does not hold one value a row. Choose another with {setting(option)}"
        )
    if slot == columns.target():
        raise ValueError(f"its column {name} holds the labels. Choose another with {setting(option)}")
    return slot


def by_group(view: View, column: Column) -> View:
    """Ids that never repeat are grouped by their prefix."""
    table = view.whole.table
    slot = _find_one(table.columns, column, "group")
    values = codes_of(table.columns, slot, read_raw(table.columns, slot)).take(
        table.survey.used.in_table(view.kept)
    )
    groups, by_prefix = numbered(values.codes), False
    if groups.max() + 1 == len(groups) and all(isinstance(name, str) for name in values.names):
        starts = numbered(values.renamed(list(prefixes(values.names))).codes)
        if 0 < starts.max() < groups.max():
            groups, by_prefix = starts, True
    finding = Groups(slot.name, count=int(groups.max()) + 1, by_prefix=by_prefix, was_asked=True)
    return view.grouped(groups, slot.name).noting(finding)


def by_time(view: View, column: Column) -> View:
    table = view.whole.table
    rows = table.survey.used.in_table(view.kept)
    if column == FILE_ORDER and not table.columns.named(FILE_ORDER):
        return view.timed(rows.astype(np.float64), None).noting(InTime())
    slot = _find_one(table.columns, column, "time")
    table.columns.look_at([slot])
    field = table.columns.describe(slot)
    if field.kind is Kind.CATEGORY:
        raise ValueError(
            f"its column {slot.name} holds neither dates nor numbers. Choose another with {setting('time')}, "
            f"or sort the rows and use {setting('time', FILE_ORDER)}"
        )
    (raw,) = table.columns.source.reader(0, table.n_rows, [slot.position])()
    times = np.concatenate(number_chunks(field, raw), axis=None).astype(np.float64)[rows]
    if np.isfinite(times).sum() < 2:
        raise ValueError(
            f"its column {slot.name} has hardly any times. Choose another with {setting('time')}"
        )
    return view.noting(InTime(slot.name)).timed(times, slot.name)
