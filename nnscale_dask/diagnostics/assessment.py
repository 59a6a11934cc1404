"""From a user's table to the rows, score and findings that make its curve that of a new case."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..curves.measurement import has_models
from ..curves.rows import LabelledPoints, labelled_points, number_classes, sample_size
from ..curves.splits import FEWEST, period_edges
from ..findings.base import Finding
from ..findings.legacy import About, Action, doubt, found
from ..interface import setting
from ..io.formats.opener import reading
from ..io.tables.columns import Slot
from ..io.tables.encoding import Scale
from ..io.tables.table import Table
from ..io.tables.whole import WholeTable, open_labelled, read_whole, without_column
from ..kernels.losses.table_traits import VOTES, point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..specs.curve import AssessSpec, Score
from ..specs.reading import ScaleName
from . import copies, dependence, groups, leaks, rivals
from .advice import advise
from .data_check import check_columns, check_rows
from .probe import Probe
from .scaling import choose_scale
from .side_columns import feature_columns, unused_columns

# Of the rows. The constant answer then errs so seldom that the plain error hides failure.
_DOMINANT_SHARE = 0.8
_MOST_NUMERIC_CLASSES = 10  # As the digits have. More whole numbers may be a count.


class Assessment(NamedTuple):
    table: LabelledPoints  # Scaled.
    score: Score
    findings: list[Finding]
    rivals: dict[str, float]
    about: dict[str, Any]  # The names of the target, features, classes, scale and group.
    scale: Scale
    actions: list[Action]
    model_points: Floats | None  # Unscaled, with NaN in the gaps, if a model needs them.
    source: Table
    source_rows: Integers  # Where each of the table's rows stands in its source.


@dataclass
class _Rows:
    """The table, and which of its rows go on to the curve."""

    whole: WholeTable
    kept: Integers
    findings: list[Finding]
    grouping: groups.Grouping | None
    times: Floats | None = None

    def keep(self, is_kept: np.ndarray) -> None:
        self.kept = self.kept[is_kept]

    def of(self, values: np.ndarray) -> np.ndarray:
        return values if len(self.kept) == len(values) else values[self.kept]


def _asked_column(whole: WholeTable, spec: AssessSpec) -> Slot | None:
    """Of groups or of time. The file's order has none."""
    columns = whole.table.columns
    if spec.group is not None:
        return groups.find_one(columns, spec.group, "group")
    if spec.time is None or (spec.time == groups.FILE_ORDER and not columns.named(groups.FILE_ORDER)):
        return None
    return groups.find_one(columns, spec.time, "time")


def _enter_times(rows: _Rows, slot: Slot | None) -> None:
    rows.times = groups.read_times(rows.whole.table, slot)
    name = slot.name if slot else None
    is_timed = np.isfinite(rows.times)
    if is_timed.sum() < 2:
        raise ValueError(f"its column {name} has hardly any times. Choose another with {setting('time')}")
    rows.findings.append(found(About.TIME, name))
    if not is_timed.all():
        rows.findings.append(found(About.UNTIMED, name, count=int(np.count_nonzero(~is_timed))))
        rows.keep(is_timed)


def _read(whole: WholeTable, spec: AssessSpec) -> _Rows:
    """The column of groups or of time is no feature, since a new case has a new value in it."""
    _, classes = number_classes(whole.labels)
    grouping = None
    with reading(whole.table.title):
        slot = _asked_column(whole, spec)
        if spec.group is None and spec.time is None and not spec.independent:
            grouping = groups.evident_groups(whole.table, classes)
            slot = grouping.slot if grouping else None
    findings = list(whole.findings)
    if slot is not None:
        whole = without_column(whole, slot)
        is_moot = {("id", slot.name), ("free-text", slot.name)}
        findings = [one for one in whole.findings if (one.kind, one.column) not in is_moot]
    rows = _Rows(whole, np.arange(len(whole.labels)), findings, grouping)
    with reading(whole.table.title):
        if spec.time is not None:
            _enter_times(rows, slot)
        elif slot is not None and grouping is None:
            rows.grouping = groups.asked_groups(whole.table, slot)
        elif grouping is not None and len(whole.labels) != len(classes):
            # Rows that had no other value went with the column.
            rows.grouping = groups.asked_groups(whole.table, grouping.slot)._replace(cause=grouping.cause)
    return rows


def _drop_repeats(rows: _Rows, spec: AssessSpec) -> None:
    points = rows.of(rows.whole.points)
    _, classes = number_classes(rows.of(rows.whole.labels))
    if spec.drop_duplicates:
        _, firsts = np.unique(point_hashes(np.column_stack([points, classes])), return_index=True)
        rows.findings.append(found(About.DUPLICATES_DROPPED, count=len(classes) - len(firsts)))
        rows.keep(np.sort(firsts))
    elif not spec.independent:
        _drop_copies(rows, points, classes, can_overrule=spec.group is None and spec.time is None)


def _drop_copies(rows: _Rows, points: Floats, classes: Integers, *, can_overrule: bool) -> None:
    owners = None if rows.grouping is None else rows.grouping.numbers
    if rows.times is None:
        is_repeat = copies.find_repeats(points, classes, owners)
    else:  # The original is the earliest.
        order = np.argsort(rows.of(rows.times), kind="stable")
        is_repeat = copies.find_repeats(points[order], classes[order], None)[np.argsort(order)]
    if not is_repeat.any():
        return
    sample = np.arange(len(points))
    if owners is not None:  # Repeats within a group leave with it anyway.
        sample = np.unique(point_hashes(np.column_stack([points, owners])), return_index=True)[1]
    sample = np.random.default_rng(0).permutation(sample)[: sample_size(points.shape[1])]
    columns = feature_columns(rows.whole.table, rows.kept[sample])
    # Gaps become a number that no table has, so that they equal each other.
    values = np.nan_to_num(np.column_stack([column.values for column in columns]), nan=np.pi)
    if copies.are_copies(points[sample], values, classes[sample]):
        count = int(is_repeat.sum())
        rows.findings.append(found(About.COPIES, count=count, n_rows=len(points), can_overrule=can_overrule))
        rows.keep(~is_repeat)


def _check_later_classes(table: LabelledPoints) -> None:
    """Otherwise a constant is never wrong, and a rare class that is never tested seems to be learnt."""
    assert table.times is not None
    later = table.classes[period_edges(table.times)[0] :]
    if len(later) >= FEWEST["rows"] and (later == later[0]).all():
        name = table.class_names[table.class_places == later[0]][0]
        raise ValueError(
            f"The last {len(later):,} rows, which are the ones tested, all have the label {name}. "
            f"Choose another {setting('time')}, or do without it."
        )


def _sample(table: LabelledPoints) -> Integers:
    """Shuffled, and bounded."""
    size = sample_size(table.points.shape[1])
    if table.starts is None and table.times is None:
        return np.arange(min(size, len(table.points)))
    return np.random.default_rng(0).permutation(len(table.points))[:size]


def _periods(table: LabelledPoints) -> Integers:
    """Ten runs of rows in time, which stand in for groups in the checks."""
    return np.arange(len(table.points)) * 10 // len(table.points)


def _probe(table: LabelledPoints, sample: Integers, score: Score) -> Probe:
    owners = None
    if table.times is not None:
        owners = _periods(table)[sample]
    elif table.starts is not None:
        owners = table.groups[sample]
    return Probe(table.points[sample], table.classes[sample], owners, is_balanced=score == "balanced")


def _check_dependence(rows: _Rows, table: LabelledPoints, probe: Probe, sample: Integers) -> Finding | None:
    """Where the groups are known, it looks for more among one row of each."""
    if table.starts is not None:
        sample = table.starts[:-1][: len(sample)]
        probe = Probe(table.points[sample], table.classes[sample], None, is_balanced=probe.is_balanced)
    if len(sample) < FEWEST["rows"]:
        return None
    positions, source = rows.kept[table.rows[sample]], rows.whole.table
    columns = [*feature_columns(source, positions), *unused_columns(source, positions)]
    return dependence.check_dependence(probe, positions, columns, rows.whole.encoding.columns)


def _about_groups(grouping: groups.Grouping, table: LabelledPoints, probe: Probe) -> Finding:
    as_rows = Probe(probe.points, probe.classes, None, is_balanced=probe.is_balanced).error.value
    make = doubt if table.n_groups < FEWEST["groups"] else found
    return make(
        About.GROUPS, grouping.slot.name, cause=grouping.cause, count=table.n_groups, error_as_rows=as_rows
    )


def _about_classes(table: LabelledPoints, spec: AssessSpec) -> tuple[Score, list[Finding]]:
    counts = np.bincount(table.classes)[table.class_places]
    share = float(counts.max() / counts.sum())
    is_dominated = share >= _DOMINANT_SHARE
    score = spec.score or ("balanced" if is_dominated else "error")
    findings = []
    if is_dominated:
        largest, smallest = (str(table.class_names[at]) for at in (counts.argmax(), counts.argmin()))
        facts = {"largest": largest, "share": share, "smallest": smallest, "count": int(counts.min())}
        findings.append(found(About.RARE_CLASS, score=score, **facts))  # type: ignore[arg-type]
    if table.class_names.dtype.kind in "iuf" and len(counts) > _MOST_NUMERIC_CLASSES:
        findings.append(found(About.MANY_NUMBERS, count=len(counts)))
    return score, findings


def _try_rivals(
    table: LabelledPoints, probe: Probe, sample: Integers, k: int | None, columns: Sequence[str]
) -> tuple[dict[str, float], list[Action]]:
    """With advice for a vote of k neighbours, if there is a k."""
    splits: Iterator[rivals.Split]
    if table.times is None:
        splits = rivals.splits_by_group(np.arange(len(sample)) if probe.groups is None else probe.groups)
    else:
        edges = period_edges(table.times)
        is_later = sample >= edges[0]
        probe = probe.on_later_rows(sample, edges)
        splits = iter([(np.flatnonzero(~is_later), np.flatnonzero(is_later))])
    (best_k, best_vote), boosted = rivals.best_vote(probe), rivals.boosted(probe, splits)
    scores = {
        "best_k": best_k,
        **dict(zip(("best_k_error", "best_k_error_se"), best_vote.score(probe), strict=True)),
        **dict(zip(("boosting_error", "boosting_error_se"), boosted.score(probe), strict=True)),
    }
    return scores, advise(probe, k, (best_k, best_vote), boosted, table, columns) if k else []


def _advised_k(spec: AssessSpec) -> int | None:
    """The trials know only Euclidean votes."""
    match = re.fullmatch(r"(\d+)-NN", next(iter(spec.definitions.values())))
    return int(match[1]) if match and int(match[1]) <= VOTES[-1] else None


def _choose_scale(raw: LabelledPoints, is_category: np.ndarray, name: ScaleName) -> tuple[Scale, Finding]:
    starts = raw.starts
    if raw.times is not None:
        starts = np.append(np.unique(_periods(raw), return_index=True)[1], len(raw.points))
    return choose_scale(name, raw.points, is_category, raw.classes, starts)


def _vouched_for(whole: WholeTable, spec: AssessSpec) -> Sequence[str]:
    return [slot.name for slot in whole.table.columns.find_all(spec.keep)]


def _chosen_rows(whole: WholeTable, spec: AssessSpec) -> tuple[_Rows, LabelledPoints]:
    rows = _read(whole, spec)
    _drop_repeats(rows, spec)
    whole, grouping = rows.whole, rows.grouping
    raw = labelled_points(
        rows.of(whole.points),
        rows.of(whole.labels),
        spec.seed,
        None if grouping is None else rows.of(grouping.numbers),
        None if rows.times is None else rows.of(rows.times),
    )
    if raw.times is not None:
        _check_later_classes(raw)
    return rows, raw


def _with_gaps(rows: _Rows, raw: LabelledPoints) -> Floats:
    encoding = replace(rows.whole.encoding, fills=dict.fromkeys(rows.whole.encoding.fills, np.nan))
    return np.asarray(encoding.apply(rows.whole.table.survey.sample.take(rows.kept[raw.rows])), float)


def _assess(rows: _Rows, raw: LabelledPoints, spec: AssessSpec, *, advises: bool) -> Assessment:
    whole, grouping = rows.whole, rows.grouping
    scale, about_scale = _choose_scale(raw, whole.encoding.is_category, spec.scale)
    table = raw._replace(points=frozen(scale.apply(raw.points)))
    score, about_classes = _about_classes(table, spec)

    sample = _sample(table)
    probe = _probe(table, sample, score)
    columns = feature_columns(whole.table, rows.kept[table.rows[sample]])
    checks = [
        grouping and _about_groups(grouping, table, probe),
        leaks.check_leaks(probe, columns, whole.encoding.columns, _vouched_for(whole, spec)),
    ]
    if not spec.independent and table.times is None:
        checks.append(_check_dependence(rows, table, probe, sample))

    sizes = np.bincount(table.classes)[table.class_places].tolist()
    class_sizes = dict(zip(map(str, table.class_names), sizes, strict=True))
    findings = [
        *rows.findings,
        *check_rows(raw, class_sizes),
        *check_columns(raw.points[sample], whole.encoding.names),
        about_scale,
        *filter(None, checks),
        *about_classes,
    ]
    assert whole.table.choice.target is not None
    about = {
        "target": whole.table.choice.target.name,
        "features": whole.encoding.names,
        "classes": class_sizes,
        "scale": scale.name,
        "group": grouping and grouping.slot.name,
    }
    rises = [cast(float, one.facts["rise"]) for one in findings if one.kind == About.SLIGHT_ORDER]
    is_in_doubt = any(getattr(one, "casts_doubt", False) for one in findings)
    k = _advised_k(spec) if advises and not is_in_doubt else None
    others, actions = _try_rivals(table, probe, sample, k, whole.encoding.columns)
    others |= {"is_in_doubt": is_in_doubt, "drift_allowance": max(rises, default=0.0)}
    model_points = _with_gaps(rows, raw) if has_models(spec) else None
    source_rows = whole.table.survey.used.in_table(rows.kept[table.rows])
    return Assessment(
        table, score, findings, others, about, scale, actions, model_points, whole.table, source_rows
    )


def assess_table(whole: WholeTable, spec: AssessSpec, *, advises: bool = True) -> Assessment:
    return _assess(*_chosen_rows(whole, spec), spec, advises=advises)


def assess_sets(
    data: object, spec: AssessSpec, sets: Mapping[str, Sequence[str | int]]
) -> dict[str, Assessment]:
    """The rows, their groups and their order are settled once, on all the sets' columns together."""
    source = open_labelled(data, spec, spec.labels)
    union = spec.model_copy(update={"features": [column for columns in sets.values() for column in columns]})
    rows, raw = _chosen_rows(read_whole(data, union, source), union)
    in_source = rows.whole.table.survey.used.in_table(rows.kept)
    assessments = {}
    for name, columns in sets.items():
        own = read_whole(data, spec.model_copy(update={"features": list(columns)}), source)
        if np.isin(in_source, own.table.survey.used.listed).any():
            raise ValueError(
                f"Some rows have no value in any column of the set {name}. Remove them, or fill them in."
            )
        own_rows = replace(
            rows, whole=own, kept=in_source - np.searchsorted(own.table.survey.used.listed, in_source)
        )
        own_raw = raw._replace(points=frozen(own.points[own_rows.kept[raw.rows]]))
        assessments[name] = _assess(own_rows, own_raw, spec, advises=False)
    return assessments
