"""Signs that rows are not independent although no column says so: their order, an id's prefix, or a category.

Nearly every real table has some dependence, so each sign is judged by what it does to the error. The control
is the same test with the order or the groups shuffled within each class, so a file sorted by class raises none.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..curves.splits import FEWEST
from ..findings.base import Finding
from ..findings.legacy import About, doubt, found
from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.all_keys import NO_NEIGHBOR
from .groups import numbered, prefixes, splits_the_classes
from .probe import Estimate, Probe
from .side_columns import SideColumn

_N_NEIGHBORS, _N_TREND_NEIGHBORS = 10, 31
# Two rows are a third of the table apart on average, and the next case is half of it from a row.
_NEXT_CASE_GAP = 1 / 2 - 1 / 3
_N_SHUFFLES = 40
_SURE = 3.5  # Standard errors, for a sign to be no chance. Several are tried on each table.
_REACH = 0.1  # Of the rows, on either side.
_END = 0.2  # Of the rows, tested on the rest.
_LATEST = 0.1  # Of the rows, which stand for the next case.
_SORTED_CHANGES = 0.5  # Of the changes of class that chance gives. With fewer, the classes were put together.
# A rise of the error changes the answer if it has both the points and the share of the error in any pair.
_MATERIAL_RISES = (0.08, 0), (0.04, 0.2), (0.01, 3)
# Halves exaggerate a slow drift. The tables of many subjects that were tried rise by less, those of a few by more.
_RISE_BETWEEN_HALVES = 0.15
_FEWEST_LEVELS = 8  # Fewer categories are kinds of case, and not subjects.
_MOST_SUSPECTS = 3
# Of nearest neighbours, beyond chance. The less a column looks like a subject's, the more it must show.
_SHARED_BY_ID, _SHARED_BY_CATEGORY, _SHARED_BY_NUMBER = 0.04, 0.2, 0.7
_MOST_SORT_KEYS = 10
_NO_RISE = Estimate(0, 0)


def _shuffled_within(values: Floats | Integers, strata: Integers, rng: np.random.Generator) -> Floats:
    shuffled = np.empty(len(values))
    shuffled[np.argsort(strata, kind="stable")] = values[np.argsort(strata + rng.random(len(strata)) / 2)]
    return shuffled


def _is_material(rise: Estimate, error: Estimate) -> bool:
    is_large = any(rise.value >= max(points, share * error.value) for points, share in _MATERIAL_RISES)
    return is_large and rise.value > 2 * max(rise.standard_error, error.standard_error)


def _is_noticeable(rise: Estimate, error: Estimate) -> bool:
    return rise.value > max(2 * rise.standard_error, error.standard_error / 2)


def _is_sure(rise: Estimate) -> bool:
    return rise.value > _SURE * rise.standard_error


def _go_one_way(steps: Floats) -> bool:
    return bool((steps > 0).any() != (steps < 0).any())


def _is_sorted_by(column: SideColumn, order: Integers, is_same_stratum: np.ndarray, strata: Integers) -> bool:
    """`order` lists the rows by stratum, and within one as they stand in the file."""
    values = column.values[order]
    if column.names is None:
        return _go_one_way(np.diff(values)[is_same_stratum])
    codes = np.nan_to_num(values, nan=-1).astype(np.int64) + 1
    n_changes = np.count_nonzero(np.diff(codes)[is_same_stratum])
    n_pairs = len(np.unique(strata[order] * (codes.max() + 1) + codes))
    return bool(0 < n_changes == n_pairs - len(np.unique(strata)))


def _strata(classes: Integers, positions: Integers, columns: Sequence[SideColumn]) -> Integers:
    """Rows of one class that tie in every column that the file is sorted by. Only their order can be a sign."""
    strata = classes
    keys = [column for column in columns if not (column.is_id or column.tells_time)]
    for _ in range(_MOST_SORT_KEYS):
        order = np.lexsort((positions, strata))
        is_same = np.diff(strata[order]) == 0
        key = next((column for column in keys if _is_sorted_by(column, order, is_same, strata)), None)
        if key is None:
            break
        levels = np.unique(key.values, return_inverse=True)[1]
        strata = np.unique(strata * (levels.max() + 1) + levels, return_inverse=True)[1]
    return strata


def _quantiles(positions: Floats | Integers, strata: Integers) -> Floats:
    order = np.lexsort((positions, strata))
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return (ranks + 0.5) / np.bincount(strata)[strata]


def _neighbors_stand_near(probe: Probe, places: Floats, strata: Integers, rng: np.random.Generator) -> bool:
    """Whether like rows of one class are nearer in the order than chance puts them, as subjects and drift make them."""
    nearest = probe.neighbors[:, :_N_NEIGHBORS]
    queries = np.broadcast_to(probe.queries[:, None], nearest.shape)
    is_pair = (nearest != NO_NEIGHBOR) & (probe.classes[nearest] == probe.classes[queries])
    if not is_pair.any():
        return False
    involved, numbers = np.unique(np.append(queries[is_pair], nearest[is_pair]), return_inverse=True)
    first, second = np.split(numbers, 2)

    def mean_gap(own: Floats) -> float:
        return float(np.sqrt(abs(own[first] - own[second])).mean())  # The root stresses the nearest.

    chance = [mean_gap(_shuffled_within(places[involved], strata[involved], rng)) for _ in range(_N_SHUFFLES)]
    return bool(mean_gap(places[involved]) < np.mean(chance) - _SURE * np.std(chance) - 1e-9)


def _losses_at_the_ends(
    probe: Probe, places: Floats, queries: Integers, control: Floats | None = None
) -> Floats:
    """Each end is tested on the rest. The control bars as many rows, and the query itself, wherever they stand."""
    is_late = places[queries] > 0.5
    lows, highs = np.where(is_late, 1 - _END, 0), np.where(is_late, 1, _END)
    if control is not None:
        lows = (control[queries] - _END / 2).clip(0, 1 - _END)
        places, highs = control, lows + _END
    return probe.losses(probe.nearest(queries, places, lows, highs), queries)


def _rise_by_trend(probe: Probe, places: Floats) -> Estimate:
    """From how much more often neighbours disagree as they stand farther apart. It shows a slow drift best."""
    nearest = probe.neighbors[:, : min(_N_TREND_NEIGHBORS, len(places) // 4)]
    gaps = abs(places[nearest] - places[probe.queries, None])
    gaps -= gaps.mean(axis=1, keepdims=True)
    disagrees = probe.classes[nearest] != probe.classes[probe.queries, None]
    rises = (gaps * disagrees).mean(axis=1) / max(np.mean(gaps**2), 1e-9) * _NEXT_CASE_GAP
    rise = probe.estimate(rises)
    return Estimate(rise.value, rise.standard_error * np.sqrt(2))  # Most pairs are seen from both ends.


def _rises_when_apart(probe: Probe, places: Floats, control: Floats) -> Iterator[Estimate]:
    apart = probe.losses(probe.nearest_apart(places, _REACH))
    at_random = probe.losses(probe.nearest_apart(control, _REACH))
    yield probe.estimate(apart - at_random)

    ends = np.flatnonzero(abs(places - 0.5) > 0.5 - _END)[: len(probe.queries)]
    if len(ends):
        real = _losses_at_the_ends(probe, places, ends)
        shuffled = _losses_at_the_ends(probe, places, ends, control)
        yield probe.estimate(real - shuffled, ends)

    # A few long runs, such as five subjects make, outlast the reach and the ends.
    across = probe.losses(probe.nearest_apart(places > 0.5))
    at_random = probe.losses(probe.nearest_apart(control > 0.5))
    between_halves = probe.estimate(across - at_random)
    if between_halves.value >= _RISE_BETWEEN_HALVES:
        yield between_halves


def _rise_of_the_latest(probe: Probe, places: Floats) -> Estimate:
    """The last rows on the rest, against the whole table's error. It shows a late change best."""
    latest = np.flatnonzero(places > 1 - _LATEST)[: len(probe.queries)]
    if len(latest) < FEWEST["rows"]:
        return _NO_RISE
    lows, highs = np.full(len(latest), 1 - _LATEST), np.ones(len(latest))
    error = probe.estimate(probe.losses(probe.nearest(latest, places, lows, highs), latest), latest)
    # On so few rows it would often be the largest rise by its noise alone.
    cautious = error.value - error.standard_error / 2
    return Estimate(cautious - probe.error.value, error.standard_error)


def _rise_by_class_shares(probe: Probe, positions: Floats | Integers) -> Estimate:
    """From the last rows having more of the hard classes. The other signs compare rows within a class, and miss it."""
    order = np.argsort(positions, kind="stable")
    classes = probe.classes[order]
    shares = np.bincount(classes) / len(classes)
    is_sorted_by_class = np.mean(np.diff(classes) != 0) < _SORTED_CHANGES * (1 - shares @ shares)
    n_latest = int(_END * len(classes))
    if probe.is_balanced or is_sorted_by_class or n_latest < FEWEST["rows"]:
        return _NO_RISE
    tested = probe.classes[probe.queries]
    losses = np.bincount(tested, probe.losses(probe.neighbors[:, :1]), len(shares))
    class_errors = losses / np.bincount(tested, minlength=len(shares)).clip(1)
    expected = class_errors[classes]
    return Estimate(float(expected[-n_latest:].mean() - expected.mean()), expected.std() / np.sqrt(n_latest))


def _check_one_order(
    probe: Probe, positions: Floats | Integers, strata: Integers, name: str | None
) -> Finding | None:
    """A doubt if the order changes the answer. If it surely matters a little, a finding with by how much."""
    rng = np.random.default_rng(0)
    places = _quantiles(positions, strata)
    trend, latest = _rise_by_trend(probe, places), _rise_of_the_latest(probe, places)
    rises = [trend, latest] if _is_sure(trend) or _is_sure(latest) else []
    if np.array_equal(strata, probe.classes):  # Sorting by a column moves the classes' shares too.
        rises += filter(_is_sure, [_rise_by_class_shares(probe, positions)])
    if _neighbors_stand_near(probe, places, strata, rng):
        rises += _rises_when_apart(probe, places, _shuffled_within(places, strata, rng))
    if material := [rise.value for rise in rises if _is_material(rise, probe.error)]:
        return doubt(About.ORDER, name, error=min(1, probe.error.value + max(material)))
    if slight := [rise.value for rise in rises if _is_noticeable(rise, probe.error)]:
        return found(About.SLIGHT_ORDER, name, rise=max(slight))
    return None


def _with_gaps_drawn(times: Floats) -> Floats:
    """A row without a time is put at random, which weakens a sign and makes none."""
    is_known = np.isfinite(times)
    return np.where(is_known, times, np.random.default_rng(0).choice(times[is_known], len(times)))


def _check_order(
    probe: Probe, positions: Integers, columns: Sequence[SideColumn], sources: Sequence[str]
) -> Finding | None:
    """By a column of dates, and by the rows' `positions` in the file. `sources` has each feature's column."""
    in_file = np.argsort(positions)
    for column in columns:
        if not column.tells_time or np.isfinite(column.values).mean() < 0.5:
            continue
        times = column.values[in_file]
        is_file_order = _go_one_way(np.diff(times[np.isfinite(times)]))
        if not (column.is_calendar or is_file_order):
            continue
        # As a feature, time would put rows of one moment together by itself.
        is_dropped = np.equal(sources, column.name)
        timeless = probe.without(is_dropped) if is_dropped.any() and not is_dropped.all() else probe
        finding = _check_one_order(timeless, _with_gaps_drawn(column.values), probe.classes, column.name)
        if finding or is_file_order:
            return finding
        break
    return _check_one_order(probe, positions, _strata(probe.classes, positions, columns), None)


class _Suspect(NamedTuple):
    column: SideColumn
    groups: Integers
    is_prefix: bool
    shared: float
    least_shared: float


def _groupings(column: SideColumn) -> Iterator[tuple[Integers, bool]]:
    """The ways in which it might name a subject, and whether each is by a prefix."""
    if column.is_part or column.is_date:
        return
    known = column.values[np.isfinite(column.values)]
    if column.names is None and (known[:64] % 1).any():
        return
    if len(np.unique(known)) < _FEWEST_LEVELS:
        return
    codes = np.full(len(column.values), -1)
    codes[np.isfinite(column.values)] = known if column.names else np.unique(known, return_inverse=True)[1]
    yield numbered(codes), False
    if not (column.is_id and column.names):
        return
    names = column.names
    for _ in range(2):  # As in S01_left_3.
        names = prefixes(names)
        prefix_codes = np.unique(names, return_inverse=True)[1]
        yield numbered(np.append(prefix_codes, -1)[codes]), True


def _shared_beyond_chance(probe: Probe, groups: Integers) -> float:
    """How often the nearest row is of the query's group, as a share of what chance leaves room for."""
    nearest = probe.neighbors[:, 0]
    pairs = np.unique(groups * (probe.classes.max() + 1) + probe.classes, return_inverse=True)[1]
    in_own_group = np.bincount(pairs)[pairs] - 1
    in_own_class = np.bincount(probe.classes)[probe.classes] - 1
    chance = np.mean((in_own_group / in_own_class.clip(1))[probe.queries])
    shared = np.mean(groups[nearest] == groups[probe.queries])
    return float((shared - chance) / max(1 - chance, 1e-9))


def _follows_the_features(ranks: Integers, queries: Integers, others: Integers) -> bool:
    """Whether like rows have like numbers, as a measurement's do. A subject's number is arbitrary."""
    by_chance = abs(ranks[queries] - np.roll(ranks[queries], 1)).mean()
    return bool(abs(ranks[queries] - ranks[others]).mean() < by_chance / 2)


def _least_shared(column: SideColumn) -> float:
    if column.is_id:
        return _SHARED_BY_ID
    return _SHARED_BY_NUMBER if column.names is None else _SHARED_BY_CATEGORY


def _suspects(probe: Probe, columns: Sequence[SideColumn]) -> list[_Suspect]:
    """The likeliest first."""
    suspects = []
    for column in columns:
        least = _least_shared(column)
        for groups, is_prefix in _groupings(column):
            if not _FEWEST_LEVELS <= groups.max() + 1 <= 0.9 * len(groups):
                continue
            shared = _shared_beyond_chance(probe, groups)
            if shared >= least and splits_the_classes(groups, probe.classes):
                suspects.append(_Suspect(column, groups, is_prefix, shared, least))
    return sorted(suspects, key=lambda suspect: (suspect.least_shared, -suspect.shared))


def _check_suspect(probe: Probe, suspect: _Suspect, sources: Sequence[str]) -> Finding | None:
    column, groups = suspect.column, suspect.groups
    is_dropped = np.equal(sources, column.name)
    if is_dropped.all():
        return None
    blind = probe.without(is_dropped) if is_dropped.any() else probe
    if _shared_beyond_chance(blind, groups) < suspect.least_shared:
        return None
    others = blind.nearest_apart(groups)
    if column.names is None and _follows_the_features(groups, blind.queries, others[:, 0]):
        return None
    control = _shuffled_within(groups, probe.classes, np.random.default_rng(0))
    real, shuffled = blind.losses(others), blind.losses(blind.nearest_apart(control))
    rise = blind.estimate(real - shuffled)
    cause = "prefix" if suspect.is_prefix else "category"
    if _is_material(rise, probe.error):
        error, count = blind.estimate(real).value, int(groups.max()) + 1
        return doubt(About.GROUPS, column.name, error=error, cause=cause, count=count)
    if column.is_id and _is_noticeable(rise, probe.error):
        return found(About.SLIGHT_ORDER, column.name, rise=rise.value, cause=cause)
    return None


def check_dependence(
    probe: Probe, positions: Integers, columns: Sequence[SideColumn], sources: Sequence[str]
) -> Finding | None:
    """The first doubt, or else the largest slight rise.

    A column is a subject if the other features put its rows together, and the error rises without them.
    """
    slight = []
    for suspect in _suspects(probe, columns)[:_MOST_SUSPECTS]:
        if finding := _check_suspect(probe, suspect, sources):
            if getattr(finding, "casts_doubt", False):
                return finding
            slight.append(finding)
    if finding := _check_order(probe, positions, columns, sources):
        if getattr(finding, "casts_doubt", False):
            return finding
        slight.append(finding)
    return max(slight, key=lambda one: cast(float, one.facts["rise"]), default=None)
