"""Picks among the unlabelled rows of a user's table, with what they are worth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...curves.model import Model
from ...curves.rows import sample_size
from ...curves.target import Classes
from ...interface import setting
from ...io.tables.survey import Rows
from ...io.tables.table import Table
from ...kernels.runtime.jit import Floats, Integers
from ...specs.curve import AssessSpec
from ..assessment import Assessment, features_of
from ..parts import full_table, in_file, part_of_table
from ..view import View
from .choice import Picker
from .pool import PIECE_VALUES, shortlist
from .replay import Worth, replay


class Batch(NamedTuple):
    rows: Integers  # In the user's table, best first.
    reasons: list[str]
    worth: Worth | None  # Of picking, whether or not it was done.
    is_random: bool


def pool_of(table: Table) -> Integers:
    rows = table.survey.unlabelled_rows
    if not len(rows):
        assert table.choice.target is not None
        raise ValueError(
            f"Every row of {table.title} has a label, so there is none to pick. Add the rows that could be "
            f"labelled, with {table.choice.target.name} left empty, or drop {setting('pick')}."
        )
    return rows


def _pieces(assessment: Assessment) -> Iterator[Floats]:
    """The pool as the learners take it. It may have gaps where the labelled rows have none."""
    view = assessment.view
    table, encoding, medians = (
        full_table(view.whole.table),
        view.whole.encoding,
        np.median(view.points, axis=0),
    )
    pool, step = pool_of(table), max(1, PIECE_VALUES // len(encoding.names))
    if table.held is None:
        blocks = table.points(encoding, Rows(pool, are_others=False)).blocks  # type: ignore[union-attr]
    else:
        blocks = (
            encoding.apply(table.held.take(pool[start : start + step])) for start in range(0, len(pool), step)
        )
    for points in map(np.asarray, blocks):
        points = points if view.is_feature.all() else points[:, view.is_feature]
        is_known = np.isfinite(points)
        yield assessment.scale.apply(points if is_known.all() else np.where(is_known, points, medians))


def _reason(guesses: list[object], *, are_classes: bool) -> str:
    if are_classes:
        return f"The model is torn between {guesses[0]} and {guesses[1]}"
    return f"Models of half the rows say from {guesses[0]:.4g} to {guesses[1]:.4g}"


def _picked(assessment: Assessment, spec: AssessSpec, model: Model, count: int) -> tuple[Integers, list[str]]:
    view, labelled = assessment.view, assessment.reading.whole
    table = full_table(view.whole.table)
    pool, rng = pool_of(table), np.random.default_rng(spec.seed)
    listed = shortlist(_pieces(assessment), len(pool), labelled, count, spec.seed)
    trained = rng.permutation(len(labelled.points))[: sample_size(labelled.points.shape[1])]
    rows = np.concatenate([in_file(view.whole.table, assessment.source_rows[trained]), pool[listed.places]])
    # The labelled rows and the candidates become one table, so that a model gets both in its own form.
    joint = view.whole._replace(table=part_of_table(table, np.sort(rows), has_labels=False))
    as_viewed = View(joint, np.arange(len(rows)), view.target, view.dropped)
    points = np.vstack([labelled.points[trained], listed.points])
    features = features_of(as_viewed, np.argsort(np.argsort(rows)), points, spec)
    picker = Picker(model, features, np.arange(len(trained)), labelled.target.take(trained))
    picks = picker.pick(np.arange(len(trained), len(rows)), count)
    are_classes = isinstance(labelled.target, Classes)
    reasons = [_reason(own, are_classes=are_classes) for own in picks.guesses.tolist()]
    return pool[listed.places[picks.places]], reasons


def pick_from_table(assessment: Assessment, spec: AssessSpec, model: Model, count: int) -> Batch:
    """Where picking does not surely help, the rows are drawn at random."""
    pool = pool_of(full_table(assessment.view.whole.table))
    count = min(count, len(pool))
    worth = replay(assessment.reading, model, len(pool) / count, spec.seed)
    if worth:
        n_labelled = (
            assessment.large.counts.sum() if assessment.large else len(assessment.reading.whole.points)
        )
        worth = worth.for_growth(count, int(n_labelled))
    if worth and worth.is_sure:
        return Batch(*_picked(assessment, spec, model, count), worth, is_random=False)
    rows = np.random.default_rng(spec.seed).choice(pool, count, replace=False)
    return Batch(rows, ["Drawn at random"] * count, worth, is_random=True)
