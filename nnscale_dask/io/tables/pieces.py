"""Some rows of the chosen columns, converted: the numbers side by side, the categories, the prose and the labels."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...cores import thread_count
from ...findings.base import Finding
from ...findings.reading import OddCells
from ...interface import setting
from ...kernels.runtime.threads import in_parts
from ...specs.reading import DateOrder, Task
from ...text.texts import Texts
from ..formats.numbers import parse_numbers, stray_cell
from ..formats.source import Floats, Kind, Numeric, Raw, Values, is_text, kind_of
from .categories import Categories, declared_categories, spelt_categories, spelt_labels
from .dates import arrow_days, declared_days, parse_clocks, parse_dates
from .prose import read_texts
from .targets import (
    QUOTED_CELLS,
    Labels,
    Numbers,
    as_floats,
    declared_numbers,
    look_like_quantities,
    may_be_codes,
    spelt_quantities,
)
from .vectors import read_vectors, unequal_lengths

_SECONDS_PER_COPIED_VALUE = 2e-9
_FEWEST_ROWS_TO_SHARE = 5000  # Shorter columns cost more in Python than in copying.


class Field(NamedTuple):
    """How to read one column."""

    name: str
    position: int
    kind: Kind  # As stored: TEXT and UNUSABLE are settled by now.
    width: int = 1
    parts: tuple[int, ...] | None = None  # Of a matrix.
    is_spelt: bool = False
    mark: str | None = None
    date_order: DateOrder | None = None
    is_clock: bool = False  # Its text gives times of day or durations.
    gap_code: float | None = None  # Such as -999.
    factor: float = 1  # Between days and a count of seconds or their fractions.
    n_classes: int = 0
    are_names: bool = False
    task: Task | None = None  # Of a target, if that is settled.
    not_gaps: frozenset[str] = frozenset()  # Such as NA, where the reference declares it a category.
    model: str | None = None  # That embeds its prose, in place of TF-IDF.

    def names(self) -> list[str]:
        if self.parts is not None:
            return [f"{self.name if self.is_spelt else 'column'}{part + 1}" for part in self.parts]
        if self.kind is Kind.VECTOR:
            return [f"{self.name}[{at}]" for at in range(self.width)]
        return [self.name]


class Piece(NamedTuple):
    numbers: Numeric  # (rows, all fields but categories and prose); not finite in a gap.
    categories: list[Categories]
    labels: Labels | None
    texts: Sequence[Texts] = ()

    def take(self, rows: NDArray[np.integer | np.bool_] | slice) -> "Piece":
        labels = None if self.labels is None else self.labels.take(rows)
        categories = [column.take(rows) for column in self.categories]
        return Piece(self.numbers[rows], categories, labels, [column.take(rows) for column in self.texts])


def as_arrow(raw: Raw) -> pa.ChunkedArray:
    """With dictionaries and extensions unpacked, and text in a type that all of Arrow's functions take."""
    if isinstance(raw, np.ndarray):
        values = raw.astype(str) if raw.dtype.kind == "S" else raw
        is_object = values.dtype.kind in "OUT"
        values = values.astype(object if is_object else values.dtype.newbyteorder("="), copy=False)
        return pa.chunked_array([pa.array(values, from_pandas=True)])
    if pa.types.is_dictionary(raw.type):
        if pa.types.is_string_view(raw.type.value_type):
            raw = raw.cast(pa.dictionary(pa.int32(), pa.large_string()))
        raw = raw.cast(raw.type.value_type)
    if isinstance(raw.type, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in raw.to_pylist()]], pa.string())
    if isinstance(raw.type, pa.BaseExtensionType):
        raw = pa.chunked_array([chunk.storage for chunk in raw.chunks], raw.type.storage_type)
    return raw.cast(pa.large_string()) if pa.types.is_string_view(raw.type) else raw


def _parsed(field: Field, cells: pa.ChunkedArray, first_row: int, findings: list[Finding] | None) -> Floats:
    if field.is_clock:
        values, odd_rows = parse_clocks(cells)
    elif field.kind is Kind.TIME:
        values, odd_rows = parse_dates(cells, field.date_order, field.name, first_row)
    else:
        values, odd_rows = parse_numbers(cells, field.mark, field.name, first_row)
    if len(odd_rows):
        expected = "a time" if field.is_clock else "a date" if field.kind is Kind.TIME else "a number"
        texts, rows = cells.take(odd_rows[:QUOTED_CELLS]).to_pylist(), first_row + odd_rows[:QUOTED_CELLS]
        if findings is None:
            raise stray_cell(texts[0], field.name, rows[0], expected)
        findings.append(
            OddCells(
                field.name, expected=expected, count=len(odd_rows), cells=texts, rows=(rows + 1).tolist()
            )
        )
    return values


def number_chunks(
    field: Field, raw: Raw, first_row: int = 0, findings: list[Finding] | None = None
) -> list[Numeric]:
    """A field's numbers, in the runs of rows that cost no copy.

    Text that is no number or date becomes a gap if there are `findings` to report it in, and is otherwise an error.
    """
    chunks = _stored_numbers(field, raw, first_row, findings)
    if field.gap_code is None:
        return chunks
    return [np.where(chunk == field.gap_code, np.nan, chunk) for chunk in chunks]


def _stored_numbers(field: Field, raw: Raw, first_row: int, findings: list[Finding] | None) -> list[Numeric]:
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "biufMm":
        if raw.ndim == 2 and field.parts is not None and field.width < raw.shape[1]:
            return [raw[:, field.parts]]
        return [declared_days(raw) if raw.dtype.kind in "Mm" else raw]
    column = as_arrow(raw)
    if field.kind is Kind.VECTOR:
        return [read_vectors(column, field.name, first_row, field.width)]
    if (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)) and not column.null_count:
        # Unlike to_numpy, it imports no pandas.
        return [cast(Numeric, np.from_dlpack(chunk)) for chunk in column.chunks]
    if is_text(column.type):
        return [_parsed(field, column, first_row, findings)]
    if kind_of(column.type) is Kind.TIME:
        return [arrow_days(column)]
    return [column.cast(pa.float64(), safe=False).to_numpy()]


def _side_by_side(
    fields: Sequence[Field], raws: Mapping[int, Raw], n_rows: int, first_row: int, findings: list[Finding]
) -> Numeric:
    columns = [number_chunks(field, raws[field.position], first_row, findings) for field in fields]
    for field, chunks in zip(fields, columns, strict=True):
        if chunks[0].size != len(chunks[0]) * field.width:
            raise unequal_lengths(field.name, first_row, chunks[0][0].size, field.width)
        if field.factor != 1:
            chunks[:] = [chunk * float(field.factor) for chunk in chunks]
    if len(fields) == 1 and len(columns[0]) == 1:
        return columns[0][0].reshape(n_rows, -1)
    starts = list(itertools.accumulate((field.width for field in fields), initial=0))
    dtype = np.float32 if all(chunks[0].dtype == np.float32 for chunks in columns) else np.float64
    # Each source is then copied in the order that it is stored.
    order: Literal["C", "F"] = "F" if starts[-1] == len(fields) else "C"
    # Arrow's pool reuses the pages that decoding has just freed, where fresh ones would cost more than the copy.
    buffer = pa.allocate_buffer(n_rows * starts[-1] * np.dtype(dtype).itemsize)
    numbers = np.ndarray((n_rows, starts[-1]), dtype, buffer, order=order)

    def copy(first: int, stop: int) -> None:
        for at in range(first, stop):
            place = slice(starts[at], starts[at + 1]) if columns[at][0].ndim == 2 else starts[at]
            np.concatenate(columns[at], out=numbers[:, place], casting="unsafe")

    seconds = _SECONDS_PER_COPIED_VALUE * numbers.size * (n_rows >= _FEWEST_ROWS_TO_SHARE)
    in_parts(copy, len(fields), thread_count(), seconds)
    return numbers


def _scalars(field: Field, raw: Raw) -> pa.ChunkedArray:
    column = as_arrow(raw if field.parts is None else raw[:, field.parts[0]])
    if kind_of(column.type) in (Kind.VECTOR, Kind.UNUSABLE) and not pa.types.is_binary(column.type):
        raise ValueError(
            f"its column {field.name} holds {column.type}, and not one value a row. Check {setting('target')}"
        )
    return column


def _declared(field: Field, column: pa.ChunkedArray) -> Categories:
    values = declared_categories(column)
    if not field.n_classes:
        return values
    return values.renamed([name if name in range(field.n_classes) else None for name in values.names])


def read_categories(field: Field, raw: Raw, findings: list[Finding]) -> Categories:
    column = _scalars(field, raw)
    if field.is_spelt and is_text(column.type):
        return spelt_categories(column, field.name, findings, field.not_gaps)
    return _declared(field, column)


def _text_labels(field: Field, cells: pa.ChunkedArray, first_row: int, findings: list[Finding]) -> Labels:
    if field.task == "numbers":
        return spelt_quantities(cells, field.mark, field.name, first_row)
    if field.task is None and look_like_quantities(cells):
        numbers = spelt_quantities(cells, field.mark, field.name, first_row)
        # pandas leaves numbers as text if a gap among them is spelt "?". Other declared text is believed.
        has_spelt_gaps = numbers.is_gap.sum() > cells.null_count
        if (field.is_spelt or has_spelt_gaps) and not may_be_codes(cells, numbers):
            return numbers
    if field.is_spelt:
        return spelt_labels(cells, field.name, field.mark, field.are_names, findings)
    return _declared(field, cells)


def read_labels(field: Field, raw: Raw, first_row: int, findings: list[Finding]) -> Labels:
    labels = _stored_labels(field, _scalars(field, raw), first_row, findings)
    if field.gap_code is None:
        return labels
    values = as_floats(labels)
    return Numbers(values, labels.is_gap | (values == field.gap_code))


def _stored_labels(field: Field, column: pa.ChunkedArray, first_row: int, findings: list[Finding]) -> Labels:
    if is_text(column.type):
        return _text_labels(field, column, first_row, findings)
    if field.task == "classes" or field.n_classes:
        return _declared(field, column)
    if field.task == "numbers" and kind_of(column.type) is Kind.TIME:
        return Numbers.of(arrow_days(column))
    is_number = kind_of(column.type) is Kind.NUMBER and not pa.types.is_boolean(column.type)
    return declared_numbers(column) if is_number or field.task == "numbers" else _declared(field, column)


def read_ids(field: Field, raw: Raw) -> Values:
    """Whole numbers where the file declares them or spells them plainly, and otherwise text."""
    column = _scalars(field, raw)
    if pa.types.is_integer(column.type) and column.type != pa.uint64():
        return column.cast(pa.int64()).fill_null(-1).to_numpy()
    if not is_text(column.type):
        return np.array(["" if value is None else str(value) for value in column.to_pylist()], object)
    if field.is_spelt:
        column = compute.utf8_trim_whitespace(column)
        with suppress(pa.ArrowInvalid):
            numbers = column.cast(pa.int64())
            if numbers.cast(column.type).equals(column):
                return numbers.to_numpy()
    return column.fill_null("").to_numpy()


class Choice(NamedTuple):
    features: Sequence[Field]
    target: Field | None = None
    row_id: Field | None = None

    @property
    def numbers(self) -> list[Field]:
        return [field for field in self.features if field.kind not in (Kind.CATEGORY, Kind.PROSE)]

    @property
    def categories(self) -> list[Field]:
        return [field for field in self.features if field.kind is Kind.CATEGORY]

    @property
    def texts(self) -> list[Field]:
        return [field for field in self.features if field.kind is Kind.PROSE]

    @property
    def positions(self) -> list[int]:
        return sorted({field.position for field in (*self.features, self.target) if field})

    @property
    def as_text(self) -> set[int]:
        return {field.position for field in (*self.categories, *self.texts, self.target) if field}

    def convert(self, raws: Mapping[int, Raw], first_row: int, findings: list[Finding]) -> Piece:
        n_rows = len(next(iter(raws.values())))
        return Piece(
            _side_by_side(self.numbers, raws, n_rows, first_row, findings),
            [read_categories(field, raws[field.position], findings) for field in self.categories],
            self.target and read_labels(self.target, raws[self.target.position], first_row, findings),
            [
                read_texts(_scalars(field, raws[field.position]), is_spelt=field.is_spelt)
                for field in self.texts
            ],
        )
