"""The one choice of a table's target, features and ids."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pyarrow import compute

from ...findings.base import Finding
from ...findings.reading import DeclaredLabel, FreeText, GapCode, Id, MostlyEmpty, ShortYears, Unusable
from ...interface import ask_for, setting
from ...specs.reading import TFIDF, LabelledOptions, ReadOptions
from ...text.tfidf import N_AXES
from ..formats.names import column_position, listing, named_positions
from ..formats.numbers import TRUTHS, are_numbers, are_ticks, looks_numeric, sample_cells
from ..formats.source import Kind, Raw, Role, Source, is_text, rows_of
from . import guesses
from .dates import FIRST_SHORT_YEAR, are_clocks, has_short_year, proven_order
from .gap_codes import find_gap_code
from .guesses import IdSign
from .pieces import Choice, Field, as_arrow, number_chunks, read_labels
from .prose import is_prose
from .targets import MOST_NUMBERED_CLASSES, Numbers, as_floats
from .vectors import read_vectors

_HEAD_ROWS, _FEWEST_HEAD_ROWS, _HEAD_BYTES = 2**16, 2**10, 2**24
_READ_AT_ONCE_BYTES = 2**27
_LONGEST_ID = 100  # Characters. Longer text is a document.


class Slot(NamedTuple):
    """What a user can name: a column, or one part of a matrix."""

    name: str
    position: int
    part: int | None = None


class Columns:
    """A source's columns as a user names and counts them, with their first rows once those are needed."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source = source
        self.options = options
        self.raws: dict[int, Raw] = {}  # Whole columns, if the table is small or in memory.
        self._heads: dict[int, Raw] = {}
        self.slots: list[Slot] = []
        self.indexes: list[Slot] = []  # They have names, but no place in the count.
        is_blank = [not column.name and column.kind is Kind.UNUSABLE for column in source.columns]
        filled = [position for position, blank in enumerate(is_blank) if not blank] or [0]
        for position, column in enumerate(source.columns):
            if is_blank[position] and (source.has_header or not filled[0] <= position <= filled[-1]):
                continue  # As at the edges of a sheet.
            if column.role is Role.INDEX:
                self.indexes.append(Slot(column.name, position))
            elif column.n_parts:
                stem = column.name if column.is_spelt else "column"
                self.slots += [Slot(f"{stem}{part + 1}", position, part) for part in range(column.n_parts)]
            else:
                self.slots.append(Slot(column.name or f"column{len(self.slots) + 1}", position))
        self.categorical = self.find_all(options.categorical)
        self.prose = self.find_all(options.text)

    def named(self, name: str) -> list[Slot]:
        """Each column of this name. A matrix stands for all its parts."""
        slots = [*self.slots, *self.indexes]
        if matches := named_positions(name, [slot.name for slot in slots]):
            return [slots[at] for at in matches]
        matrices = named_positions(name, [column.name for column in self.source.columns]) if name else []
        return [slot for slot in slots if slot.position in matrices]

    def find(self, column: str | int) -> list[Slot]:
        if column in self.source.integer_labels:
            column = str(column)
        matches = self.named(column) if isinstance(column, str) else []
        if len({slot.position for slot in matches}) == 1:
            return matches
        return [self.slots[column_position(column, [slot.name for slot in self.slots])]]

    def find_all(self, columns: Iterable[str | int]) -> set[Slot]:
        return {slot for column in columns for slot in self.find(column)}

    def role(self, slot: Slot) -> Role | None:
        return self.source.columns[slot.position].role

    def is_scalar(self, slot: Slot) -> bool:
        return self.source.columns[slot.position].kind not in (Kind.VECTOR, Kind.UNUSABLE)

    def declares_category(self, position: int) -> bool:
        """Whether the file or the user says that a column holds categories, whatever its values look like."""
        is_named = any(slot.position == position for slot in self.categorical)
        return is_named or self.source.columns[position].kind is Kind.CATEGORY

    def declared_target(self) -> Slot | None:
        return next((slot for slot in self.slots if self.role(slot) is Role.TARGET), None)

    def target(self) -> Slot | None:
        if self.options.target is None:
            return self.declared_target()
        slot, *others = self.find(self.options.target)
        if others:
            raise ValueError(
                f"its {self.options.target} is a matrix, and not one label a row. Check {setting('target')}"
            )
        return slot

    def missing_target(self) -> ValueError:
        names = listing([slot.name for slot in self.slots])
        return ValueError(f"its label column is not named. {ask_for('target')} with one of: {names}")

    def row_bytes(self, positions: Iterable[int]) -> float:
        return max(8, sum(self.source.columns[position].row_bytes for position in positions))

    def look_at(self, slots: Iterable[Slot]) -> None:
        positions = sorted({slot.position for slot in slots} - self._heads.keys())
        n_rows, row_bytes = self.source.n_rows, self.row_bytes(positions)
        n_first = min(n_rows, _HEAD_ROWS, max(_FEWEST_HEAD_ROWS, int(_HEAD_BYTES / row_bytes)))
        if not self.source.is_lazy or n_rows * row_bytes <= _READ_AT_ONCE_BYTES:
            self.raws.update(zip(positions, self.source.reader(0, n_rows, positions)(), strict=True))
            self._heads.update({position: rows_of(self.raws[position], 0, n_first) for position in positions})
        else:
            self._heads.update(zip(positions, self.source.reader(0, n_first, positions)(), strict=True))

    def _vector_width(self, slot: Slot) -> int:
        head = self._heads[slot.position]
        if isinstance(head, np.ndarray) and head.ndim == 2:
            return head.shape[1]
        if width := read_vectors(as_arrow(head)[: guesses.FIRST_LOOK], slot.name, 0).shape[1]:
            return width
        for start, stop in itertools.pairwise(self.source.edges(len(head))):
            (raw,) = self.source.reader(start, stop, [slot.position])()
            if width := read_vectors(as_arrow(raw), slot.name, start).shape[1]:
                return width
        return 1

    def as_stored(self, slot: Slot) -> Field:
        """For a label or an id, which needs no look at the values."""
        column = self.source.columns[slot.position]
        parts = None if slot.part is None else (slot.part,)
        return Field(
            slot.name, slot.position, column.kind, 1, parts, column.is_spelt, n_classes=column.n_classes
        )

    def as_labels(self, slot: Slot) -> Field:
        """Only a comma among the labels makes it worth finding the file's decimal mark."""
        task = self.options.task if isinstance(self.options, LabelledOptions) else None
        if task is None and self.declares_category(slot.position):
            task = "classes"
        field = self.as_stored(slot)._replace(task=task)
        if field.is_spelt and field.kind is Kind.TEXT:
            (cells,) = self.source.reader(0, min(self.source.n_rows, _FEWEST_HEAD_ROWS), [slot.position])()
            if any("," in cell for cell in as_arrow(cells).drop_null().unique().to_pylist()):
                mark = self.source.decimal_mark()
                if task != "numbers" and are_ticks(sample_cells(as_arrow(cells)), mark):
                    return field._replace(are_names=True, task="classes")
                return field._replace(mark=mark)
        return field

    def describe(self, slot: Slot, kind: Kind | None = None) -> Field:
        """`kind` is what text is to be read as, if a reference has settled that."""
        field = self.as_stored(slot)
        if slot in self.categorical:
            if field.kind is Kind.VECTOR:
                raise ValueError(
                    f"its column {slot.name} belongs to a matrix or holds vectors, and cannot be a category. "
                    f"Save it as a column of its own, or drop it from {setting('categorical')}"
                )
            return field._replace(kind=Kind.CATEGORY)
        if slot.part is not None:
            return field._replace(name=self.source.columns[slot.position].name)
        if field.kind is Kind.TEXT:
            cells = as_arrow(self.raws.get(slot.position, self._heads[slot.position]))
            kind = kind or guesses.kind_of_text(cells, self.source.decimal_mark, is_spelt=field.is_spelt)
            field = field._replace(kind=kind)
            if field.kind is Kind.NUMBER:
                return field._replace(mark=self.source.decimal_mark())
            if field.kind is Kind.TIME and is_text(cells.type):
                sample = sample_cells(cells)
                order = self.options.dates or proven_order(sample)
                return field._replace(date_order=order, is_clock=are_clocks(sample))
        return field._replace(width=self._vector_width(slot)) if field.kind is Kind.VECTOR else field

    def as_prose(self, slot: Slot) -> Field:
        """Its width serves only to plan for memory, since its encoding settles that."""
        kind = self.source.columns[slot.position].kind
        if kind in (Kind.VECTOR, Kind.UNUSABLE) or slot in self.categorical:
            raise ValueError(
                f"its column {slot.name} cannot be read as prose. Drop it from {setting('text')}"
            )
        model = None if self.options.embed == TFIDF else self.options.embed
        return self.as_stored(slot)._replace(kind=Kind.PROSE, width=N_AXES, model=model)

    def as_feature(self, slot: Slot, *, is_wanted: bool) -> Field:
        if slot in self.prose:
            return self.as_prose(slot)
        field = self.describe(slot)
        is_guessed = field.kind is Kind.CATEGORY and not self.declares_category(slot.position)
        if is_guessed and is_prose(slot.name, as_arrow(self._heads[slot.position]), is_wanted=is_wanted):
            return self.as_prose(slot)
        return field

    def sign_by_name(self, slot: Slot) -> IdSign | None:
        leads_a_header = self.source.has_header and slot == self.slots[0] and slot.part is None
        sign = guesses.sign_by_name(self.source.columns[slot.position].name, leads_a_header=leads_a_header)
        if sign is None and self.role(slot) is Role.INDEX:
            return IdSign.DECLARED
        return None if slot.part is not None else sign

    def id_sign(self, slot: Slot, field: Field, *, has_labels: bool) -> IdSign | None:
        if field.kind in (Kind.TIME, Kind.PROSE):
            return self.sign_by_name(slot)
        is_whole_vector = field.kind is Kind.VECTOR and slot.part is None
        if is_whole_vector or slot.part:  # Of a matrix, only the first column may be an id.
            return None
        head = self._heads[slot.position]
        if guesses.starts_with_a_fraction(head):
            return None
        by_name = self.sign_by_name(slot)
        stored = self.source.columns[slot.position].kind
        if field.kind is Kind.CATEGORY:
            if by_name is not None:
                return by_name
            is_distinct = guesses.is_distinct_text(as_arrow(head), is_declared=stored is Kind.CATEGORY)
            return IdSign.DISTINCT_TEXT if is_distinct else None
        if stored is Kind.TEXT and by_name is not None:  # Such an id may mix numbers and words.
            cells = sample_cells(as_arrow(head))
            has_marks = any(looks_numeric(cell) and ("." in cell or "," in cell) for cell in cells)
            are_truths = bool(cells) and all(cell.casefold() in TRUTHS for cell in cells)
            if not (are_truths or (has_marks and are_numbers(cells))):
                return by_name
        return self._sign_of_numbers(slot, field, by_name, has_labels=has_labels)

    def _sign_of_numbers(
        self, slot: Slot, field: Field, by_name: IdSign | None, *, has_labels: bool
    ) -> IdSign | None:
        head = self._heads[slot.position]
        first = np.concatenate(number_chunks(field, head[: guesses.FIRST_LOOK], 0, []), axis=None)
        if guesses.has_fractions(first) or (by_name is None and not guesses.could_be_serial(first)):
            return None
        # Declared floats are believed, unless row numbers among them could give labels away.
        is_declared = not field.is_spelt and (first.dtype.kind == "f" or slot.part is not None)
        if by_name is None and is_declared and not has_labels:
            return None
        values = np.concatenate(number_chunks(field, head, 0, []), axis=None)
        if guesses.has_fractions(values):
            return None
        if by_name is not None:
            return None if guesses.is_flag(values, self.source.n_rows) else by_name
        name = "" if slot.part is not None else self.source.columns[slot.position].name
        is_serial = guesses.is_serial(values, self.source.n_rows, name, is_first=slot == self.slots[0])
        return IdSign.SERIAL if is_serial else None

    def codes_kinds(self, slot: Slot, target: Slot | None) -> bool:
        labels = None
        if target and target.part is None and self.is_scalar(target):
            labels = as_arrow(self._heads[target.position])
        head = as_arrow(self._heads[slot.position])
        n_first = len(head) if labels is None else min(len(head), len(labels))
        return guesses.are_kinds(slot.name, head[:n_first], labels and labels[:n_first], self.source.n_rows)

    def gap_code(self, field: Field) -> float | None:
        """Stored numbers are searched whole, if they are in memory."""
        is_stored = self.source.columns[field.position].kind is Kind.NUMBER
        raw = self.raws.get(field.position) if is_stored else None
        chunks = number_chunks(field, self._heads[field.position] if raw is None else raw, 0, [])
        return find_gap_code(chunks)

    def gap_code_of_target(self, field: Field) -> float | None:
        """Among a few numbers, -99 may be a class."""
        if field.task == "classes" or field.kind not in (Kind.NUMBER, Kind.TEXT):
            return None
        labels = read_labels(field, self._heads[field.position], 0, [])
        if not isinstance(labels, Numbers) or (code := find_gap_code([as_floats(labels)])) is None:
            return None
        return code if field.task == "numbers" or len(labels.counts()) > MOST_NUMBERED_CLASSES else None

    def has_short_years(self, field: Field) -> bool:
        cells = as_arrow(self._heads[field.position])
        return is_text(cells.type) and any(map(has_short_year, sample_cells(cells)))

    def repeats(self, slot: Slot) -> bool:
        """As far as its first rows have been looked at."""
        if slot.position not in self._heads or slot.part is not None:
            return False
        cells = as_arrow(self._heads[slot.position]).drop_null()
        return bool(len(cells)) and compute.count_distinct(cells).as_py() < len(cells)

    def best_id(self, signs: dict[Slot, IdSign], features: Sequence[Slot]) -> Field | None:
        """`signs` are those found by looking. An unused column can still be an id by its name."""
        used = {slot.position for slot in features}
        for slot in (*self.slots, *self.indexes):
            if (
                self.is_scalar(slot)
                and slot.position not in used
                and (sign := self.sign_by_name(slot)) is not None
            ):
                signs = {slot: sign} | signs
        ranked = list(signs)
        if len(ranked) > 1:  # Counting repeats takes time.
            ranked.sort(key=lambda slot: (self.repeats(slot), signs[slot]))
        for slot in ranked:
            if signs[slot] is not IdSign.DISTINCT_TEXT or self._is_short_text(slot):
                name = "id" if signs[slot] is IdSign.NAMELESS else slot.name
                return self.as_stored(slot)._replace(name=name)
        return None

    def _is_short_text(self, slot: Slot) -> bool:
        cells = as_arrow(self._heads[slot.position])[: guesses.FIRST_LOOK].drop_null().to_pylist()
        return not self.repeats(slot) and all(len(str(cell)) <= _LONGEST_ID for cell in cells)


def join_parts(fields: Iterable[Field]) -> list[Field]:
    """The chosen parts of a matrix become one field, so that it is never taken apart."""
    joined = []
    for _, run in itertools.groupby(fields, lambda field: field.position):
        first, *others = run
        if first.parts is None:
            joined += [first, *others]
        else:
            parts = tuple(part for field in (first, *others) for part in field.parts or ())
            joined.append(first._replace(parts=parts, width=len(parts)))
    return joined


class Chosen(NamedTuple):
    choice: Choice
    slots: list[Slot]  # Of the features.
    kept: set[int]  # The positions that the user insists on.
    findings: list[Finding]


def _with_gap_code(field: Field, code: float | None, findings: list[Finding]) -> Field:
    if code is None:
        return field
    findings.append(GapCode(field.name, value=code))
    return field._replace(gap_code=code)


def choose_columns(columns: Columns, target: Slot | None, *, needs_labels: bool = False) -> Chosen:
    options = columns.options
    named = columns.find_all(options.features)
    as_they_are = columns.find_all(options.keep)
    kept = named | as_they_are | columns.categorical | columns.prose
    unwanted = {target, *columns.find_all(options.ignore)}
    findings: list[Finding] = []
    candidates = []
    for slot in sorted([*columns.slots, *columns.indexes], key=lambda slot: (slot.position, slot.part or 0)):
        column = columns.source.columns[slot.position]
        if slot in unwanted or (named and slot not in named):
            continue
        if column.kind is Kind.UNUSABLE and slot in kept:
            raise ValueError(
                f"its column {slot.name} holds neither numbers, text, dates nor vectors. "
                "Convert it to one of these, or choose another"
            )
        if column.kind is Kind.UNUSABLE:
            findings.append(Unusable(slot.name) if column.name else MostlyEmpty(slot.name))
        elif slot in kept or column.role is None:
            candidates.append(slot)
        elif columns.sign_by_name(slot) is not IdSign.NAMELESS:
            findings.append(DeclaredLabel(slot.name) if column.role is Role.TARGET else Id(slot.name))

    columns.look_at([*candidates, *filter(None, [target])])
    fields: dict[Slot, Field] = {}
    signs: dict[Slot, IdSign] = {}
    for slot in candidates:
        field = columns.as_feature(slot, is_wanted=slot in kept)
        sign = None if slot in kept else columns.id_sign(slot, field, has_labels=target is not None)
        if sign is IdSign.NAME and field.kind is not Kind.TIME and columns.codes_kinds(slot, target):
            field, sign = field._replace(kind=Kind.CATEGORY), None
        is_all_that_is_left = sign is IdSign.SERIAL and slot == candidates[-1] and not fields
        if sign is None or is_all_that_is_left:
            fields[slot] = field
        else:
            signs[slot] = sign
            findings.append(FreeText(slot.name) if sign is IdSign.DISTINCT_TEXT else Id(slot.name))
    for slot, field in fields.items():
        if field.kind is Kind.NUMBER and slot not in as_they_are:
            fields[slot] = _with_gap_code(field, columns.gap_code(field), findings)
        elif field.kind is Kind.TIME and columns.has_short_years(field):
            findings.append(ShortYears(field.name, first_year=FIRST_SHORT_YEAR))
    labels = target and columns.as_labels(target)
    if labels and needs_labels and target not in as_they_are:
        labels = _with_gap_code(labels, columns.gap_code_of_target(labels), findings)
    choice = Choice(
        join_parts(fields.values()), labels, columns.best_id(signs, [*fields, *filter(None, [target])])
    )
    return Chosen(choice, list(fields), {slot.position for slot in kept}, findings)
