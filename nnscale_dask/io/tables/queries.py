"""A table of queries, with its columns matched to a reference's: by name where both have names, else by position."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...findings.base import Finding
from ...findings.reading import ByPosition, Id, Unseen
from ...interface import setting
from ...specs.reading import ReadOptions, Task
from ..formats.names import listing
from ..formats.numbers import NO_CATEGORY
from ..formats.opener import reading
from ..formats.source import Kind, Source
from .categories import GAP, Name, match_names
from .columns import Chosen, Columns, Slot, choose_columns, join_parts
from .dates import UNITS_PER_DAY
from .encoding import median_of
from .guesses import IdSign
from .pieces import Choice, Field
from .table import Table, survey_table

_LISTED_VALUES = 5
_KIND_WORDS = {
    Kind.NUMBER: "numbers",
    Kind.VECTOR: "vectors",
    Kind.TIME: "dates",
    Kind.CATEGORY: "categories",
    Kind.PROSE: "prose",
}


def has_names(source: Source) -> bool:
    """A bare matrix has none, whatever its array is called."""
    return source.has_header and not all(column.n_parts or column.role for column in source.columns)


def _target_slot(reference: Table) -> Slot | None:
    return reference.columns.target() if reference.choice.target else None


class _Match(NamedTuple):
    """The queries' columns that stand for the reference's."""

    features: list[Slot]
    target: Slot | None = None
    row_id: Slot | None = None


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
        if field.parts:
            parts = [slot for slot in reference.chosen.slots if slot.position == field.position]
            if all(slot.name in places for slot in parts):
                slots += [places[slot.name][0] for slot in parts]
                continue
        matches = places.get(field.name) or columns.named(field.name)
        occurrence = occurrences.get(Slot(field.name, field.position), 0)
        if len(matches) <= occurrence:
            missing.append(field.name)
        elif matches[0].part is not None:
            slots += matches
        else:
            slots.append(matches[occurrence])
    if missing:
        raise ValueError(
            f"it lacks the reference's columns {listing(missing)}. Add them, or leave them out with {setting('ignore')}"
        )
    return slots


def _id_slot(reference: Table) -> Slot | None:
    row_id = reference.choice.row_id
    if row_id is None or row_id.parts is not None:
        return None
    return next((slot for slot in reference.columns.slots if slot.position == row_id.position), None)


def _by_position(reference: Table, layout: Sequence[Slot], listed: Sequence[Slot]) -> _Match | None:
    """If `listed` can stand for the reference's columns in `layout`, with or without its labels."""
    target = _target_slot(reference)
    if len(listed) != len(layout):
        layout = [slot for slot in layout if slot != target]
    if len(listed) != len(layout) or not set(reference.chosen.slots) <= set(layout):
        return None
    places: dict[Slot | None, Slot] = dict(zip(layout, listed, strict=True))
    features = [places[slot] for slot in reference.chosen.slots]
    return _Match(features, places.get(target), places.get(_id_slot(reference)))


def _may_lack_the_id(reference: Table, columns: Columns, match: _Match) -> bool:
    """An id and the features are as many columns as the features and a label, so the id must look like one."""
    n_used = len(match.features) + 1
    if match.row_id is None or match.target or not reference.choice.target or len(columns.slots) != n_used:
        return False
    columns.look_at([match.row_id])
    return columns.id_sign(match.row_id, columns.describe(match.row_id), has_labels=True) is None


def _match_named(reference: Table, columns: Columns, chosen: Chosen) -> _Match:
    """Only the queries have names, and `chosen` is their own choice of columns."""
    own = reference.columns.slots
    is_matrix = any(slot.part is not None for slot in own)
    match = None if is_matrix else _by_position(reference, own, columns.slots)
    ids = {finding.column for finding in chosen.findings if isinstance(finding, Id)}
    if match and not any(slot.name in ids for slot in match.features):
        return _Match(chosen.slots) if _may_lack_the_id(reference, columns, match) else match
    used = {*reference.chosen.slots, _target_slot(reference)}
    layout = own if is_matrix else [slot for slot in own if slot in used]
    return _by_position(reference, layout, chosen.slots) or _Match(chosen.slots)


def _match_nameless(reference: Table, columns: Columns, listed: list[Slot]) -> _Match:
    source, own_source = columns.source, reference.columns.source
    has_matrix = any(column.n_parts for column in (*source.columns, *own_source.columns))
    if not has_matrix and not own_source.has_header and len(source.columns) == len(own_source.columns):
        # Even if an outer column is empty.
        return _Match(list(reference.chosen.slots), _target_slot(reference), _id_slot(reference))
    match = _by_position(reference, reference.columns.slots, listed)
    if match and has_names(own_source):
        is_matrix = any(slot.part is not None for slot in listed)
        if is_matrix or _may_lack_the_id(reference, columns, match):
            return _Match(listed)
    return match or _Match(listed)


def _match_slots(reference: Table, columns: Columns) -> tuple[_Match, Chosen | None]:
    """And the queries' own choice of columns, if the reference could not make it."""
    source, own_target = columns.source, reference.choice.target
    target = columns.declared_target()
    if own_target and own_target.parts is None and source.has_header:
        named = columns.named(own_target.name)
        if len(named) == 1:
            target = named[0]
    if not has_names(source):
        match = _match_nameless(reference, columns, [slot for slot in columns.slots if slot != target])
        return match._replace(target=target or match.target), None
    if has_names(reference.columns.source):
        return _Match(_by_name(reference, columns), target), None
    chosen = choose_columns(columns, target)
    if target:
        return _Match(chosen.slots, target), chosen
    return _match_named(reference, columns, chosen), chosen


def _row_id(reference: Table, columns: Columns, match: _Match) -> Field | None:
    own = reference.choice.row_id
    if own and match.row_id and match.row_id.part is None:
        return columns.as_stored(match.row_id)._replace(name=own.name)
    same = [slot for slot in columns.named(own.name) if slot.part is None] if own else []
    used = [*match.features, *filter(None, [match.target])]
    return columns.best_id(dict.fromkeys(same[:1], IdSign.NAME), used)


def _like(own: Field, slot: Slot, columns: Columns) -> Field:
    """The queries' column, to be read as the reference's was."""
    if own.kind is Kind.PROSE:
        return columns.as_prose(slot)
    field = columns.describe(slot, own.kind)
    is_text = columns.source.columns[slot.position].kind is Kind.TEXT
    if own.kind is Kind.NUMBER and is_text and (guessed := columns.describe(slot)).kind is Kind.TIME:
        return guessed  # The reference may count seconds.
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
    return field._replace(
        mark=field.mark or own.mark, date_order=field.date_order or own.date_order, gap_code=own.gap_code
    )


def _match_fields(reference: Table, slots: Sequence[Slot], columns: Columns) -> list[Field]:
    columns.look_at(slots)
    own = reference.choice.features
    by_position = {field.position: field for field in own}
    not_gaps = {
        field.position: frozenset(name for name in map(str, counts) if name.casefold() in NO_CATEGORY)
        for field, counts in zip(reference.choice.categories, reference.survey.categories, strict=True)
    }
    if len(slots) == len(reference.chosen.slots):
        fields = []
        for own_slot, slot in zip(reference.chosen.slots, slots, strict=True):
            model = by_position[own_slot.position]
            if model.parts is not None:
                model = model._replace(kind=Kind.NUMBER)
            fields.append(
                _like(model, slot, columns)._replace(not_gaps=not_gaps.get(model.position, frozenset()))
            )
    else:
        fields = [columns.describe(slot) for slot in slots]
    mine, theirs = Choice(own), Choice(join_parts(fields))
    widths = [sum(field.width for field in choice.features) for choice in (theirs, mine)]
    if widths[0] != widths[1]:
        raise ValueError(
            f"it has {widths[0]:,} columns and reference has {widths[1]:,} features. "
            f"Give both the same, or choose with {setting('features')}"
        )
    if (len(theirs.categories), len(theirs.texts)) != (len(mine.categories), len(mine.texts)):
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
            factors = np.array(list(UNITS_PER_DAY.values()))
            if field.kind is Kind.NUMBER:
                factors = 1 / factors
            factor = factors[abs(given * factors - expected).argmin()]
            if given and not 0.2 < given * factor / (expected or np.nan) < 5:
                raise ValueError(
                    f"its column {field.name} holds {_KIND_WORDS[field.kind]}, and the reference's "
                    f"{_KIND_WORDS[own.kind]}. Save both alike"
                )
            fields[at] = field._replace(factor=factor)
        if own.kind not in (Kind.CATEGORY, Kind.PROSE):
            column += own.width
    return fields


def _unseen(
    column: str, counts: Counter[Name], known: Sequence[Name], *, are_labels: bool
) -> Iterator[Finding]:
    unseen = [name for name, place in zip(counts, match_names(counts, known), strict=True) if place == GAP]
    if unseen:
        values = [str(name) for name in sorted(unseen, key=counts.__getitem__, reverse=True)[:_LISTED_VALUES]]
        count = sum(counts[name] for name in unseen)
        yield Unseen(column, values=values, n_values=len(unseen), count=count, are_labels=are_labels)


def _holds_quantities(reference: Table) -> bool:
    is_asked = reference.choice.target is not None and reference.choice.target.task == "numbers"
    return is_asked or (reference.target_is_numeric and not reference.has_all_classes)


def open_queries(
    source: Source, options: ReadOptions, title: str, reference: Table, *, with_labels: bool
) -> Table:
    """`options` choose columns only if the reference has no names. Its labels are read if asked for and present."""
    with reading(title):
        columns = Columns(
            source, options.model_copy(update={"categorical": [], "text": []})
        )  # The reference settles kinds.
        match, own_choice = _match_slots(reference, columns)
        labels = None
        if match.target and with_labels:
            are_names = any(isinstance(name, str) for name in reference.survey.classes)
            task: Task = "numbers" if _holds_quantities(reference) else "classes"
            labels = columns.as_labels(match.target)._replace(are_names=are_names, task=task)
            if reference.choice.target:
                labels = labels._replace(gap_code=reference.choice.target.gap_code)
        row_id = own_choice.choice.row_id if own_choice else _row_id(reference, columns, match)
        choice = Choice(_match_fields(reference, match.features, columns), labels, row_id)
        findings = own_choice.findings if own_choice else []
        if has_names(source) != has_names(reference.columns.source):
            findings.append(ByPosition())
    chosen = Chosen(choice, match.features, set(), findings)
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
    if labels and not _holds_quantities(reference):
        table.findings += _unseen(labels.name, table.survey.classes, reference.classes, are_labels=True)
    table.findings = [replace(finding, in_queries=True) for finding in table.findings]
    return table
