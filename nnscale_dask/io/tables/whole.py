"""A labelled table, read whole."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from typing import NamedTuple

import numpy as np

from ...findings.base import Finding
from ...interface import setting
from ...specs.reading import ReadOptions
from ..formats.opener import open_source, title_of
from ..formats.source import Floats, Source, Values
from .columns import Slot
from .encoding import Encoding, fit_encoding
from .labels import WithLabels
from .table import Table, open_table
from .targets import as_given


class WholeTable(NamedTuple):
    points: Floats
    labels: Values
    encoding: Encoding
    table: Table
    findings: list[Finding]


def encoded(table: Table, encoding: Encoding, findings: list[Finding]) -> WholeTable:
    points = np.require(table.points(encoding, table.survey.used), np.float64, ["WRITEABLE"])
    known = table.survey.sample.labels
    assert known is not None
    return WholeTable(points, as_given(known), encoding, table, [*table.findings, *findings])


def _encoded(table: Table) -> WholeTable:
    return encoded(table, *fit_encoding(table.choice, table.survey))


def embedded(whole: WholeTable, positions: Collection[int], model: str | None) -> WholeTable:
    """The same rows, with the prose at these positions embedded by the model."""
    table = whole.table
    features = [
        own._replace(model=model) if own.position in positions else own for own in table.choice.features
    ]
    return _encoded(
        replace(table, chosen=table.chosen._replace(choice=table.choice._replace(features=features)))
    )


def open_labelled(data: object, options: ReadOptions, labels: object = None) -> Source:
    """`data` and `labels` are paths or data frames. `labels` may also be a series or an array."""
    if labels is not None and options.target is not None:
        raise ValueError(f"The labels are given twice. Drop {setting('target')} or {setting('labels')}.")
    source = open_source(data, options)
    return source if labels is None else WithLabels(source, labels, title_of(data))


def read_whole(data: object, options: ReadOptions, source: Source | None = None) -> WholeTable:
    """`source` is `data`, if that is open already."""
    source = source or open_source(data, options)
    whole = _encoded(open_table(source, options, title_of(data), needs_labels=True, whole=True))
    may_be_a_view = not isinstance(data, str | PathLike) and len(whole.table.choice.features) == 1
    # A user's frame is not ours to hand out.
    return whole._replace(points=whole.points.copy()) if may_be_a_view else whole


def without_column(whole: WholeTable, slot: Slot) -> WholeTable:
    """Unless it is no feature anyway, or the user has insisted on it."""
    table, columns = whole.table, whole.table.columns
    if slot not in table.chosen.slots or slot in columns.find_all(columns.options.keep):
        return whole
    is_repeated = len(columns.named(slot.name)) > 1 and slot in columns.slots
    name = columns.slots.index(slot) + 1 if is_repeated else slot.name
    options = columns.options.model_copy(update={"ignore": [*columns.options.ignore, name]})
    return _encoded(open_table(columns.source, options, table.title, needs_labels=True, whole=True))
