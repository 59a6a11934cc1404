"""Which of a table's rows only train: those that a column marks, or that earlier files of picks list."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..curves.target import TASKS
from ..findings.picks import TrainOnlyRows
from ..interface import setting
from ..io.formats.opener import reading
from ..io.formats.source import Source
from ..io.tables.columns import Columns
from ..io.tables.earlier_picks import REASON, ROW, TRAIN_ONLY, WithPicks, read_marks, with_earlier_picks
from ..specs.curve import AssessSpec
from ..specs.reading import Column
from .parts import full_table, in_file
from .view import View


def _marking_column(columns: Columns, spec: AssessSpec) -> Column | None:
    if spec.train_only is not None:
        return spec.train_only
    return TRAIN_ONLY if columns.named(TRAIN_ONLY) else None


def ready_for_marks(source: Source, spec: AssessSpec, title: str) -> tuple[Source, AssessSpec]:
    """The columns that a file of picks brings are no features, and the labels typed into such files count."""
    with reading(title):
        columns = Columns(source, spec)
        column = _marking_column(columns, spec)
        if column is not None and columns.target() in columns.find(column):
            raise ValueError(
                f"its column {column} holds the labels. Choose another with {setting('train_only')}"
            )
    brought = [name for name in (REASON, ROW) if columns.named(REASON) and columns.named(name)]
    ignored = [*spec.ignore, *brought, *([] if column is None else [column])]
    if spec.picks:
        with reading(title):
            marks = None if column is None else read_marks(columns, columns.find(column)[0])
        source = with_earlier_picks(columns, spec.picks, title, marks)
    return source, spec.model_copy(update={"ignore": ignored, "train_only": column})


def _marks(view: View, spec: AssessSpec) -> tuple[NDArray[np.bool_], str | None]:
    """For each of the whole table's points, with the name of the column that says so."""
    table = view.whole.table
    rows = table.survey.used.in_table(np.arange(len(view.whole.points)))
    source = full_table(table).columns.source
    was_picked = np.isin(in_file(table, rows), source.train_only if isinstance(source, WithPicks) else [])
    if (column := _marking_column(table.columns, spec)) is None:
        return was_picked, None
    with reading(table.title):
        slot, *_ = table.columns.find(column)
        return was_picked | read_marks(table.columns, slot)[rows], slot.name


def with_marks(view: View, spec: AssessSpec) -> View:
    """A class that has no other rows cannot be tested, and is left out."""
    is_marked, column = _marks(view, spec)
    if not is_marked.any():
        return view
    strata = view.target.strata
    tested = view.target.take(np.flatnonzero(~is_marked[view.kept]))
    if not len(tested.values) or not np.ptp(tested.values):
        raise ValueError(
            "The rows that are not train-only have fewer than two different labels, so nothing can be tested. "
            "Label some rows that are drawn at random."
        )
    is_testable = tested.counts[strata] > 0
    finding = TrainOnlyRows(
        column, count=int(is_marked.sum()), n_left_out=int(np.count_nonzero(~is_testable))
    )
    view = view.keeping(is_testable).noting(finding)
    target = TASKS[view.target.task].of(view.target.labels)
    return replace(view, target=target, train_only=tuple(np.flatnonzero(is_marked).tolist()))
