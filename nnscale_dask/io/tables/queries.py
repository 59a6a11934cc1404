"""A table of queries, with its columns matched to a reference's: by name where both have names, else by position."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...findings import About, Finding, found
from ...interface import setting
from .categories import GAP, Name, match_names
from .columns import Chosen, Columns, Slot, choose_columns, join_parts
from .dates import UNITS_PER_DAY
from .encoding import median_of
from .formats import reading
from .guesses import IdSign
from .options import ReadOptions, listing
from .pieces import Choice, Field
from .source import Kind, Source
from .table import Table, survey_table

_LISTED_VALUES = 5
_KIND_WORDS = {
    Kind.NUMBER: "numbers",
    Kind.VECTOR: "vectors",
    Kind.TIME: "dates",
    Kind.CATEGORY: "categories",
}


def has_names(source: Source) -> bool:
    """A bare matrix has none, whatever its array is called."""
    return source.has_header and not all(column.n_parts or column.role for column in source.columns)


def _target_slot(reference: Table) -> Slot | None:
    return reference.columns.target() if reference.choice.target else None


def _by_name(reference: Table, columns: Columns) -> list[Slot]:
    places: dict[str, list[Slot]] = {}
    for slot in (*columns.slots, *columns.indexes):
        places.setdefault(slot.name, []).append(slot)
    n_seen = Counter[str]()
    occurrences = {}
    for slot in (*reference.columns.slots, *reference.columns.indexes):
        occurrences[slot] = n_seen[slot.name]
        n_seen[slot.name] += 1
    slots, missing = [], []
    for field in reference.choice.features:
        own = (
            [slot for slot in reference.chosen.slots if slot.position == field.position]
            if field.parts
            else []
        )
        if field.parts and all(slot.name in places for slot in own):
            slots += [places[slot.name][0] for slot in own]
            continue
        matches = places.get(field.name) or columns.named(field.name)
        occurrence = occurrences.get(Slot(field.name, field.position), 0)
        if len(matches) <= occurrence:
            missing.append(field.name)
        else:
            slots += matches if matches[0].part is not None else [matches[occurrence]]
    if missing:
        raise ValueError(
            f"it lacks the reference's columns {listing(missing)}. Add them, or leave them out with {setting('ignore')}"
        )
    return slots


def _by_position(
    reference: Table, listed: Sequence[Slot], *, may_be_whole: bool
) -> tuple[list[Slot], Slot | None]:
    """The features and the target, if the queries have the reference's columns, or those without its labels."""
    target = _target_slot(reference)
    own = reference.columns.slots
    for layout in (own, [slot for slot in own if slot != target]) if may_be_whole else ():
        if len(layout) == len(listed) and set(reference.chosen.slots) <= set(layout):
            places = dict(zip(layout, listed, strict=True))
            return [places[slot] for slot in reference.chosen.slots], places.get(target) if target else None
    return list(listed), None


def _match_slots(reference: Table, columns: Columns) -> tuple[list[Slot], Slot | None, Chosen | None]:
    """And the queries' own choice of columns, if the reference could not make it."""
    source, own_source = columns.source, reference.columns.source
    target = columns.declared_target()
    if reference.choice.target and source.has_header:
        named = columns.named(reference.choice.target.name)
        target = named[0] if len(named) == 1 and reference.choice.target.parts is None else target
    if has_names(own_source) and has_names(source):
        return _by_name(reference, columns), target, None
    if has_names(source):
        chosen = choose_columns(columns, target)
        slots, placed = _by_position(reference, chosen.slots, may_be_whole=target is None)
        return slots, target or placed, chosen
    is_plain = not any(column.n_parts for column in (*source.columns, *own_source.columns))
    if is_plain and not own_source.has_header and len(source.columns) == len(own_source.columns):
        return (
            list(reference.chosen.slots),
            _target_slot(reference),
            None,
        )  # Even if an outer column is empty.
    listed = [slot for slot in columns.slots if slot != target]
    is_matrix = any(slot.part is not None for slot in listed)
    may_be_whole = (
        len(listed) == len(reference.columns.slots) and not is_matrix if has_names(own_source) else True
    )
    slots, placed = _by_position(reference, listed, may_be_whole=may_be_whole)
    return slots, target or placed, None


def _like(own: Field, slot: Slot, columns: Columns) -> Field:
    """The queries' column, to be read as the reference's was."""
    field = columns.describe(slot, own.kind)
    if own.kind is Kind.CATEGORY and field.kind is not Kind.VECTOR:
        return field._replace(kind=Kind.CATEGORY)
    stored = columns.source.columns[slot.position]
    if field.kind is Kind.CATEGORY or (field.kind is Kind.UNUSABLE and not stored.name):
        field = field._replace(kind=own.kind)
    if field.kind is Kind.UNUSABLE or (own.kind is Kind.CATEGORY) != (field.kind is Kind.CATEGORY):
        raise ValueError(
            f"its column {slot.name} does not hold {_KIND_WORDS[own.kind]}, as the reference's does. Fix it"
        )
    if own.kind is Kind.VECTOR and own.parts is None and slot.part is None and field.width == 1:
        field = field._replace(kind=Kind.VECTOR, width=own.width)  # Perhaps every vector is null.
    return field._replace(mark=field.mark or own.mark, date_order=field.date_order or own.date_order)


def _match_fields(reference: Table, slots: Sequence[Slot], columns: Columns) -> list[Field]:
    columns.look_at(slots)
    own = reference.choice.features
    by_position = {field.position: field for field in own}
    if len(slots) == len(reference.chosen.slots):
        pairs = zip(reference.chosen.slots, slots, strict=True)
        models = (by_position[mine.position] for mine, _ in pairs)
        fields = [
            _like(model if model.parts is None else model._replace(kind=Kind.NUMBER), slot, columns)
            for model, slot in zip(models, slots, strict=True)
        ]
    else:
        fields = [columns.describe(slot) for slot in slots]
    mine, theirs = Choice(own), Choice(join_parts(fields))
    widths = [sum(field.width for field in choice.features) for choice in (theirs, mine)]
    if widths[0] != widths[1]:
        raise ValueError(
            f"it has {widths[0]:,} columns and reference has {widths[1]:,} features. "
            f"Give both the same, or choose with {setting('features')}"
        )
    if len(theirs.categories) != len(mine.categories):
        raise ValueError(
            "its columns of text do not match the reference's. Give both tables the same named columns"
        )
    return list(theirs.features)


def _in_reference_units(reference: Table, queries: Table) -> list[Field]:
    """JSON stores a date as a count of seconds, or of their fractions. The unit is the one that fits."""
    fields = list(queries.choice.features)
    if len(fields) != len(reference.choice.features):
        return fields
    column = 0
    for at, (own, field) in enumerate(zip(reference.choice.features, fields, strict=True)):
        if {own.kind, field.kind} == {Kind.TIME, Kind.NUMBER}:
            expected, given = (
                median_of(table.survey.sample.numbers[:, column]) for table in (reference, queries)
            )
            factors = np.array(list(UNITS_PER_DAY.values())) ** (1 if field.kind is Kind.TIME else -1)
            factor = factors[abs(given * factors - expected).argmin()]
            if given and not 0.2 < given * factor / (expected or np.nan) < 5:
                raise ValueError(
                    f"its column {field.name} holds {_KIND_WORDS[field.kind]}, and the reference's "
                    f"{_KIND_WORDS[own.kind]}. Save both alike"
                )
            fields[at] = field._replace(factor=factor)
        column += own.width * (own.kind is not Kind.CATEGORY)
    return fields


def _unseen(
    column: str, counts: Counter[Name], known: Sequence[Name], *, are_labels: bool
) -> Iterator[Finding]:
    unseen = [name for name, place in zip(counts, match_names(counts, known), strict=True) if place == GAP]
    if unseen:
        values = [str(name) for name in sorted(unseen, key=counts.__getitem__, reverse=True)[:_LISTED_VALUES]]
        count = sum(counts[name] for name in unseen)
        yield found(
            About.UNSEEN, column, values=values, n_values=len(unseen), count=count, are_labels=are_labels
        )


def open_queries(
    source: Source, options: ReadOptions, title: str, reference: Table, *, with_labels: bool
) -> Table:
    """`options` choose columns only if the reference has no names. Its labels are read if asked for and present."""
    with reading(title):
        columns = Columns(source, options)
        slots, target, own_choice = _match_slots(reference, columns)
        labels = None
        if target and with_labels:
            are_names = any(isinstance(name, str) for name in reference.survey.classes)
            labels = columns.as_labels(target)._replace(are_names=are_names)
        own_id = reference.choice.row_id
        same_id = [slot for slot in columns.named(own_id.name) if slot.part is None] if own_id else []
        row_id = columns.best_id(dict.fromkeys(same_id[:1], IdSign.NAME), [*slots, *filter(None, [target])])
        choice = Choice(
            _match_fields(reference, slots, columns),
            labels,
            own_choice.choice.row_id if own_choice else row_id,
        )
        findings = own_choice.findings if own_choice else []
        if has_names(source) != has_names(reference.columns.source):
            findings.append(found(About.BY_POSITION))
    chosen = Chosen(choice, slots, set(), findings)
    table = survey_table(title, columns, chosen, needs_labels=False, whole=False)
    with reading(title):
        fields = _in_reference_units(reference, table)
    if fields != choice.features:
        chosen = chosen._replace(choice=choice._replace(features=fields))
        table = survey_table(title, columns, chosen, needs_labels=False, whole=False)
    for field, counts, known in zip(
        choice.categories, table.survey.categories, reference.survey.categories, strict=True
    ):
        table.findings += _unseen(field.name, counts, list(known), are_labels=False)
    if labels:
        table.findings += _unseen(labels.name, table.survey.classes, reference.classes, are_labels=True)
    table.findings = [replace(finding, in_queries=True) for finding in table.findings]
    return table
