"""A table's columns as they stand in the file, features or not, for what they say about its rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..findings.reading import FreeText, Id
from ..io.formats.source import Kind, Raw
from ..io.tables.categories import GAP, Categories
from ..io.tables.columns import Columns, Slot
from ..io.tables.guesses import IdSign
from ..io.tables.pieces import as_arrow, number_chunks, read_categories
from ..io.tables.table import Table
from ..kernels.runtime.jit import Floats, Integers

_MOST_UNUSED = 30
_LONGEST_UNUSED_BYTES = 64  # A row. More is a document, which names no subject.
_CLOCK_NAME = re.compile(r"(^|[\W_])(time|day|week|month|year|step|t)($|[\W_])", re.IGNORECASE)
_CALENDAR_NAME = re.compile(r"(^|[\W_])(timestamp|datetime|date)($|[\W_])", re.IGNORECASE)
_BIRTH_NAME = re.compile(r"birth|born|dob", re.IGNORECASE)


class SideColumn(NamedTuple):
    name: str
    values: Floats  # Numbers, or the codes of categories; NaN in a gap.
    names: list[str] | None = None  # Of the categories.
    is_feature: bool = True
    is_id: bool = False
    is_date: bool = False
    is_part: bool = False  # Of a vector.

    @property
    def is_calendar(self) -> bool:
        """Whether it says when, wherever the rows stand. A mere "time" or "day" may be a duration."""
        return self.is_date or bool(self.names is None and _CALENDAR_NAME.search(self.name))

    @property
    def tells_time(self) -> bool:
        is_named_so = bool(self.names is None and _CLOCK_NAME.search(self.name))
        return (self.is_calendar or is_named_so) and not _BIRTH_NAME.search(self.name)


def read_raw(columns: Columns, slot: Slot) -> Raw:
    """With its spelling, since an id may have more digits than a float."""
    (raw,) = columns.source.reader(0, columns.source.n_rows, [slot.position], [slot.position])()
    return raw if slot.part is None else raw[:, slot.part]


def codes_of(columns: Columns, slot: Slot, raw: Raw) -> Categories:
    return read_categories(columns.as_stored(slot)._replace(parts=None), raw, [])


def count_repeats(raw: Raw) -> int:
    cells = as_arrow(raw).drop_null()
    return 0 if pa.types.is_null(cells.type) else len(cells) - compute.count_distinct(cells).as_py()


def _from_categories(name: str, values: Categories, **facts: bool) -> SideColumn:
    codes = np.where(values.codes == GAP, np.nan, values.codes)
    return SideColumn(name, codes, [str(own) for own in values.names], **facts)


def feature_columns(table: Table, rows: Integers) -> list[SideColumn]:
    """`rows` count among those that are used."""
    piece = table.survey.sample.take(rows)
    numbers = iter(np.array(piece.numbers.T, float, order="C"))
    columns = []
    for field in table.choice.numbers:
        is_part = field.kind is Kind.VECTOR and field.parts is None
        for name in field.names():
            columns.append(SideColumn(name, next(numbers), is_date=field.kind is Kind.TIME, is_part=is_part))
    for field, values in zip(table.choice.categories, piece.categories, strict=True):
        columns.append(_from_categories(field.name, values))
    return columns


def left_out_as_ids(table: Table) -> set[str | None]:
    return {finding.column for finding in table.findings if isinstance(finding, Id | FreeText)}


def unused_columns(table: Table, rows: Integers) -> Iterator[SideColumn]:
    """Only the given rows of them are converted, and one that cannot be is passed over."""
    columns, ids = table.columns, left_out_as_ids(table)
    used = {*table.chosen.slots, columns.target()}
    slots = [
        slot
        for slot in (*columns.indexes, *columns.slots)
        if slot not in used
        and columns.is_scalar(slot)
        and columns.source.columns[slot.position].row_bytes <= _LONGEST_UNUSED_BYTES
        and columns.sign_by_name(slot) is not IdSign.NAMELESS
    ]
    in_file = table.survey.used.in_table(rows)
    for slot in slots[:_MOST_UNUSED]:
        is_id = slot.name in ids or columns.sign_by_name(slot) is not None
        with suppress(ValueError, pa.ArrowException):
            columns.look_at([slot])
            field = columns.describe(slot)
            (raw,) = columns.source.reader(0, table.n_rows, [slot.position])()
            if field.kind is Kind.CATEGORY:
                categories = read_categories(field, raw.take(in_file), [])
                is_id |= len(categories.names) > len(rows) / 2
                yield _from_categories(slot.name, categories, is_feature=False, is_id=is_id)
            elif field.kind is not Kind.VECTOR:
                values = np.concatenate(number_chunks(field, raw.take(in_file))).astype(float)
                is_id |= (
                    field.kind is Kind.NUMBER
                    and not (values % 1).any()
                    and len(np.unique(values)) == len(rows)
                )
                yield SideColumn(slot.name, values, None, False, is_id, is_date=field.kind is Kind.TIME)
