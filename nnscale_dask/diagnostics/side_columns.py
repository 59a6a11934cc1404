"""A table's columns as they stand in the file, features or not, for what they say about its rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ..findings.reading import FreeText, Id
from ..io.formats.source import Kind, Raw
from ..io.tables.categories import GAP, Categories
from ..io.tables.columns import Columns, Slot
from ..io.tables.guesses import SUBJECT_NAME, IdSign
from ..io.tables.pieces import as_arrow, number_chunks, read_categories
from ..io.tables.table import Table
from ..kernels.runtime.jit import Floats, Integers

_MOST_UNUSED = 30
_LONGEST_UNUSED_BYTES = 64  # A row. More is a document, which names no subject.
_CLOCK_NAME = re.compile(r"(^|[\W_])(time|day|week|month|year|step|t)($|[\W_])", re.IGNORECASE)
_CALENDAR_NAME = re.compile(r"(^|[\W_])(timestamp|datetime|date)($|[\W_])", re.IGNORECASE)
_BIRTH_NAME = re.compile(r"birth|born|dob", re.IGNORECASE)
_NAMED_ID = re.compile(r"(?i:(^|[\W_])u?u?id($|[\W_]))|[a-z](Id|ID)$")  # And not a mere row counter.
# All but the last word of S01_3, or the last letters and digits of P07b and P07V2.
_PREFIX = re.compile(r"(.+)[\W_][^\W_]+|(.*\d)[^\W\d_]+\d*")
_FEWEST_REPEATS = 0.02  # Of the rows. Fewer are slips, and move no figure.
_FIRST_ROWS = 2_000_000


class Hint(IntEnum):
    """What a column's name or use says of it as a group, the strongest first."""

    SUBJECT = 0
    ID = 1
    NONE = 2


class SideColumn(NamedTuple):
    name: str
    values: Floats  # Numbers, or the codes of categories; NaN in a gap.
    names: list[str] | None = None  # Of the categories.
    is_feature: bool = True
    is_id: bool = False
    is_date: bool = False

    @property
    def hint(self) -> Hint:
        if SUBJECT_NAME.fullmatch(self.name.strip()):
            return Hint.SUBJECT
        # The reader makes categories of a column such as travel_type_id.
        is_kind = self.is_feature and self.names is not None
        return Hint.ID if self.is_id or (_NAMED_ID.search(self.name) and not is_kind) else Hint.NONE

    @property
    def is_calendar(self) -> bool:
        """Whether it says when, wherever the rows stand. A mere "time" or "day" may be a duration."""
        return self.is_date or bool(self.names is None and _CALENDAR_NAME.search(self.name))

    @property
    def tells_time(self) -> bool:
        is_named_so = bool(self.names is None and _CLOCK_NAME.search(self.name))
        return (self.is_calendar or is_named_so) and not _BIRTH_NAME.search(self.name)


def numbered(codes: NDArray[np.integer]) -> Integers:
    """From zero on. A row with a gap is a group of its own."""
    own = codes.max() + 1 + np.arange(len(codes))
    return np.unique(np.where(codes == GAP, own, codes), return_inverse=True)[1]


def prefixes(names: Sequence[object]) -> list[str]:
    """Of a file's name, the prefix is that of its stem."""
    stems = (re.sub(r"\.[A-Za-z]\w{1,3}$", "", str(name)) for name in names)
    return [(match[1] or match[2]) if (match := _PREFIX.fullmatch(stem)) else stem for stem in stems]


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
    """`rows` count among those that are used. A vector has no column of its own for each part, and gives none."""
    piece, columns, start = table.survey.sample, [], 0
    for field in table.choice.numbers:
        if field.kind is not Kind.VECTOR or field.parts is not None:
            numbers = np.array(piece.numbers[rows, start : start + field.width].T, np.float64, order="C")
            is_date = field.kind is Kind.TIME
            columns += [
                SideColumn(name, own, is_date=is_date)
                for name, own in zip(field.names(), numbers, strict=True)
            ]
        start += field.width
    for field, values in zip(table.choice.categories, piece.categories, strict=True):
        columns.append(_from_categories(field.name, values.take(rows)))
    return columns


def left_out_as_ids(table: Table) -> set[str | None]:
    return {finding.column for finding in table.findings if isinstance(finding, Id | FreeText)}


def has_repeating_ids(table: Table) -> bool:
    """Among a large table's first rows, in a column that is named for a subject or is no feature."""
    columns, n_rows, ids = table.columns, min(table.n_rows, _FIRST_ROWS), left_out_as_ids(table)
    for slot in (*columns.indexes, *columns.slots):
        is_id = slot.name in ids and columns.sign_by_name(slot) is not IdSign.NAMELESS
        is_named = SideColumn(slot.name, np.zeros(0)).hint is Hint.SUBJECT
        if (is_id or is_named) and slot != columns.target() and columns.is_scalar(slot):
            (raw,) = columns.source.reader(0, n_rows, [slot.position], [slot.position])()
            n_repeats = count_repeats(raw if slot.part is None else raw[:, slot.part])
            if _FEWEST_REPEATS * n_rows**2 / table.n_rows < n_repeats < n_rows - 2:
                return True
    return False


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
