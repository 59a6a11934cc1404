"""From a user's table to the reading, score and findings that make its curve that of a new case."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..curves.exact.large import LargeTable
from ..curves.exact.plan import fixed_vote
from ..curves.learners import FAMILIES
from ..curves.learners.base import Features
from ..curves.measurement import Measurement, Reading
from ..curves.rows import LabelledPoints, sample_size
from ..curves.scores import score_named
from ..curves.scores.base import Score
from ..curves.splits import FEWEST
from ..curves.target import TASKS, Target
from ..estimators.task import holds_quantities
from ..findings.actions import Action
from ..findings.base import Finding
from ..findings.checks import DuplicatesDropped, Groups, TaskGuessed
from ..findings.columns import ScaleChosen
from ..interface import setting
from ..io.formats.opener import reading
from ..io.tables.encoding import Scale
from ..io.tables.whole import WholeTable
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..specs.curve import AssessSpec
from ..specs.reading import Column
from . import data_check, given_columns
from .checks import CHECKS, Check, copies, leaks
from .column_check import check_columns
from .contrast import first_that_matters
from .fewer_features import LARGEST_K, fewer_features
from .marks import with_marks
from .probe import Probe
from .scaling import choose_scale
from .text_columns import terms_of
from .view import View


class Assessment(NamedTuple):
    view: View
    reading: Reading
    scale: Scale
    score: Score
    findings: list[Finding]
    about: dict[str, object]  # The names of the target, features, classes, scale and group.
    actions: list[Action]
    naive: tuple[Reading, Score] | None = None  # The table as it stands, if it is measured otherwise.
    large: LargeTable | None = None  # If all the rest is of a sample.

    @property
    def source_rows(self) -> Integers:
        """Where each row of the reading stands in the user's table."""
        return self.view.whole.table.survey.used.in_table(self.view.kept[self.reading.whole.rows])

    def measurement(self, spec: AssessSpec, estimators: Mapping[str, object] | None = None) -> Measurement:
        return Measurement(self.reading, spec, self.score, estimators, large=self.large, naive=self.naive)


class Scaled(NamedTuple):
    view: View
    scale: Scale
    finding: ScaleChosen

    @classmethod
    def of(cls, view: View, spec: AssessSpec) -> "Scaled":
        is_category = view.whole.encoding.is_category[view.is_feature]
        owners = None if view.is_independent else view.owners
        return cls(view, *choose_scale(spec.scale, view.points, is_category, view.target, owners))

    def probe(self, score: Score) -> Probe:
        return Probe(self.scale.apply(self.view.points), self.view.target, self.view.owners, score)


def asked_task(spec: AssessSpec) -> str | None:
    """A score, a positive class or a built-in model may imply it."""
    of_model = {own.task for own in FAMILIES if own.name == spec.model}
    if spec.task or spec.score:
        return spec.task or score_named(str(spec.score)).task
    if spec.positive is not None:
        return "classes"
    return of_model.pop() if len(of_model) == 1 else None


def view_of(whole: WholeTable, spec: AssessSpec) -> View:
    """The rows as they stand, with their target."""
    task, findings = asked_task(spec), []
    if task is None and whole.table.target_is_numeric and not whole.table.target_is_declared_category:
        task = "numbers" if holds_quantities(whole.points, whole.labels) else "classes"
        if (n_values := len(np.unique(whole.labels))) > 2:
            findings.append(TaskGuessed(_target_name(whole), task=task, n_values=n_values))
    view = replace(View.of(whole, TASKS[task or "classes"].of(whole.labels)), findings=tuple(findings))
    return with_marks(view, spec)


def _target_name(whole: WholeTable) -> str:
    assert whole.table.choice.target is not None
    return whole.table.choice.target.name


def _as_asked(view: View, spec: AssessSpec) -> View:
    with reading(view.whole.table.title):
        if spec.group is not None:
            view = given_columns.by_group(view, spec.group)
        elif spec.time is not None:
            view = given_columns.by_time(view, spec.time)
    if spec.drop_duplicates:
        sets = copies.set_numbers(np.column_stack([view.points, view.target.values]))
        is_repeat = copies.repeats_among(replace(view, groups=None), sets)
        view = view.keeping(~is_repeat).noting(DuplicatesDropped(count=int(is_repeat.sum())))
    return view


def _score_of(target: Target, spec: AssessSpec) -> Score:
    return score_named(spec.score or target.default_score).of(target, spec.positive)


def _checked(scaled: Scaled, spec: AssessSpec, checks: Sequence[Check]) -> Scaled:
    """One finding may have hidden another, so after each the other checks start again."""
    view = scaled.view
    if len(view.kept) < FEWEST["rows"] or not checks:
        return scaled
    probe = scaled.probe(score_named(_score_of(view.target, spec).for_checks).of(view.target))
    for check in checks:
        if found := first_that_matters(list(check(view, probe)), probe.baseline):
            return _checked(
                Scaled.of(found.tightened(), spec), spec, [own for own in checks if own is not check]
            )
    return scaled


def _with_gaps(view: View, rows: Integers) -> Floats:
    encoding = replace(view.whole.encoding, fills=dict.fromkeys(view.whole.encoding.fills, np.nan))
    return np.asarray(encoding.apply(view.whole.table.survey.sample.take(rows)), np.float64)[
        :, view.is_feature
    ]


def features_of(view: View, rows: Integers, points: Floats, spec: AssessSpec) -> Features:
    """`rows` count among those that are kept, and `points` are theirs, scaled."""
    terms = terms_of(view, rows)
    if not spec.has_own_models:
        return Features(points, terms=terms)
    from ..io.tables.user_frame import user_frame  # It imports pandas.

    rows, frame = view.kept[rows], user_frame(view.whole)
    is_dropped = [
        name in view.dropped or name.partition("[")[0] in view.dropped for name in map(str, frame.columns)
    ]
    frame = frame.iloc[rows].reset_index(drop=True)
    for position in np.flatnonzero(
        is_dropped
    ):  # It stays, and says nothing, since a pipeline may count columns.
        frame.isetitem(
            position, frame.iloc[np.full(len(rows), frame.iloc[:, position].notna().argmax()), position].array
        )
    return Features(points, _with_gaps(view, rows), frame, terms)


def _reading(scaled: Scaled, spec: AssessSpec) -> Reading:
    view, raw = scaled.view, scaled.view.labelled(spec.seed)
    table = raw._replace(points=frozen(scaled.scale.apply(raw.points)))
    is_train_only = np.isin(view.kept[table.rows], view.train_only)
    return Reading.of(table, features_of(view, table.rows, table.points, spec), is_train_only)


def _check_later_rows(table: LabelledPoints) -> None:
    """Otherwise a constant is never wrong, and a rare class that is never tested seems to be learnt."""
    later = table.target.take(np.flatnonzero(table.splits.folds >= 0))
    if len(later.values) >= FEWEST["rows"] and not np.ptp(later.values):
        raise ValueError(
            f"The last {len(later.values):,} rows, which are the ones tested, all have the label {later.labels[0]}. "
            f"Choose another {setting('time')}, or use {setting('independent', True)}."
        )


def _tried_actions(
    scaled: Scaled, spec: AssessSpec, score: Score, columns: Sequence[str]
) -> Iterator[Action]:
    """Only a plain vote suffers from useless columns. In time, the trial would let later rows speak of earlier."""
    lead = spec.definitions.get(spec.lead or "")
    if lead and lead in (spec.with_votes_only().rules or ()) and scaled.view.times is None:
        vote = fixed_vote(lead)
        if vote.p == 2 and int(vote.k) <= LARGEST_K:
            yield from fewer_features(scaled.probe(score), int(vote.k), columns)


def _assessment(scaled: Scaled, spec: AssessSpec, *, advises: bool = True) -> Assessment:
    view, encoding = scaled.view, scaled.view.whole.encoding
    measured = _reading(scaled, spec)
    _check_later_rows(measured.table)
    score = _score_of(measured.table.target, spec)
    names, columns = (np.array(own)[view.is_feature].tolist() for own in (encoding.names, encoding.columns))
    findings = [
        *data_check.of_the_reader(view),
        *view.findings,
        *data_check.check_rows(view.points, view.target),
        *check_columns(view.points[: sample_size(len(names))], names),
        scaled.finding,
        *data_check.check_classes(view.target.sizes_by_name(), score.name),
    ]
    about = {
        "target": _target_name(view.whole),
        "features": names,
        "classes": view.target.sizes_by_name(),
        "scale": scaled.scale.name,
        "group": next((own.column for own in view.findings if isinstance(own, Groups)), None),
    }
    actions = list(_tried_actions(scaled, spec, _score_of(view.target, spec), columns)) if advises else []
    return Assessment(view, measured, scaled.scale, score, findings, about, actions)


def _checks_for(spec: AssessSpec) -> Sequence[Check]:
    return [leaks.propose] if spec.independent else CHECKS


def assess_table(whole: WholeTable, spec: AssessSpec) -> Assessment:
    naive = view_of(whole, spec)
    first = Scaled.of(_as_asked(naive, spec), spec)
    scaled = _checked(first, spec, _checks_for(spec))
    assessment = _assessment(scaled, spec)
    if scaled.view is naive:
        return assessment
    if first.view is not naive:
        first = Scaled.of(replace(naive, dropped=first.view.dropped), spec)
    as_it_stands = _reading(first, spec)
    score = type(assessment.score).of(as_it_stands.table.target, _positive_name(assessment))
    return assessment._replace(naive=(as_it_stands, score))


def _positive_name(assessment: Assessment) -> str | None:
    positive = assessment.score.positive
    return None if positive < 0 else assessment.reading.table.target.name_of(positive)


def _only(view: View, name: str, columns: Sequence[Column]) -> View:
    with reading(view.whole.table.title):
        wanted = {slot.name for slot in view.whole.table.columns.find_all(columns)}
    own = replace(view, dropped=view.dropped | (set(view.whole.encoding.columns) - wanted))
    if not own.is_feature.any():
        raise ValueError(f"The set {name} has no column that can be a feature. Give it others.")
    if view.whole.encoding.fills and np.isnan(_with_gaps(own, own.kept)).all(axis=1).any():
        raise ValueError(
            f"Some rows have no value in any column of the set {name}. Remove them, or fill them in."
        )
    return own


def assess_sets(
    whole: WholeTable, spec: AssessSpec, sets: Mapping[str, tuple[Sequence[Column], WholeTable]]
) -> dict[str, Assessment]:
    """The rows, their groups and their order are settled once, on all the sets' columns together.

    Each set has its columns, and the same rows as it encodes them.
    """
    of_rows = [check for check in _checks_for(spec) if check is not leaks.propose]
    view = _checked(Scaled.of(_as_asked(view_of(whole, spec), spec), spec), spec, of_rows).view
    view = replace(view, shared=view.labelled(spec.seed))
    return {
        name: _assessment(
            _checked(Scaled.of(_only(replace(view, whole=own), name, columns), spec), spec, [leaks.propose]),
            spec,
            advises=False,
        )
        for name, (columns, own) in sets.items()
    }
