"""Signs that rows are not independent although no column says so: their order, an id's prefix, or a category.

Nearly every real table has some dependence, so each sign is judged by what it does to the error. The control
is the same test with the order or the groups shuffled within each class, so a file sorted by class raises none.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.all_keys import NO_NEIGHBOR
from ..core.jit import Floats, Integers
from ..findings import About, Finding, doubt, found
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
# A rise of the error changes the answer if it has both the points and the share of the error in any pair.
_MATERIAL_RISES = (0.08, 0), (0.04, 0.2), (0.01, 3)
_FEWEST_LEVELS = 8  # Fewer categories are kinds of case, and not subjects.
_MOST_SUSPECTS = 3
_SHARED_BY_CATEGORY, _SHARED_BY_NUMBER = 0.2, 0.7  # Of nearest neighbours, beyond chance.
_MOST_SORT_KEYS = 4


def _shuffled_within(values: Floats | Integers, strata: Integers, rng: np.random.Generator) -> Floats:
    shuffled = np.empty(len(values))
    shuffled[np.argsort(strata, kind="stable")] = values[np.argsort(strata + rng.random(len(strata)) / 2)]
    return shuffled


def _is_material(rise: Estimate, error: Estimate) -> bool:
    is_large = any(rise.value >= max(points, share * error.value) for points, share in _MATERIAL_RISES)
    return is_large and rise.value > 2 * max(rise.standard_error, error.standard_error)


def _is_sorted_by(column: SideColumn, order: Integers, is_same_stratum: np.ndarray, strata: Integers) -> bool:
    """`order` lists the rows by stratum, and within one as they stand in the file."""
    values = column.values[order]
    if column.names is None:
        steps = np.diff(values)[is_same_stratum]
        return bool((steps > 0).any() != (steps < 0).any())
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


def _check_one_order(
    probe: Probe, positions: Floats | Integers, strata: Integers, name: str | None
) -> Finding | None:
    """A doubt if the order changes the answer. If it surely matters a little, a finding with by how much."""
    rng = np.random.default_rng(0)
    places = _quantiles(positions, strata)
    trend = _rise_by_trend(probe, places)
    rises = [trend] if trend.value > _SURE * trend.standard_error else []
    if _neighbors_stand_near(probe, places, strata, rng):
        control = _shuffled_within(places, strata, rng)
        apart, at_random = (probe.losses(probe.nearest_apart(own, _REACH)) for own in (places, control))
        rises.append(probe.estimate(apart - at_random))
        if len(ends := np.flatnonzero(abs(places - 0.5) > 0.5 - _END)[: len(probe.queries)]):
            real, shuffled = (_losses_at_the_ends(probe, places, ends, own) for own in (None, control))
            rises.append(probe.estimate(real - shuffled, ends))
    if material := [rise.value for rise in rises if _is_material(rise, probe.error)]:
        return doubt(About.ORDER, name, error=min(1, probe.error.value + max(material)))
    slight = [
        rise.value
        for rise in rises
        if rise.value > max(2 * rise.standard_error, probe.error.standard_error / 2)
    ]
    return found(About.SLIGHT_ORDER, name, rise=max(slight)) if slight else None


def check_order(
    probe: Probe, positions: Integers, columns: Sequence[SideColumn], sources: Sequence[str]
) -> Finding | None:
    """By a column of dates, and by the rows' `positions` in the file. `sources` has each feature's column."""
    in_file = np.argsort(positions)
    for column in columns:
        if not column.tells_time or not np.isfinite(column.values).all():
            continue
        steps = np.diff(column.values[in_file])
        is_file_order = (steps > 0).any() != (steps < 0).any()
        if column.is_date or is_file_order:
            # As a feature, time would put rows of one moment together by itself.
            is_dropped = np.equal(sources, column.name)
            timeless = probe.without(is_dropped) if is_dropped.any() and not is_dropped.all() else probe
            finding = _check_one_order(timeless, column.values, probe.classes, column.name)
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
    names = column.names if column.is_id else None
    for _ in range(2 if names else 0):
        names = prefixes(names or ())
        yield numbered(np.append(np.unique(names, return_inverse=True)[1], -1)[codes]), True


def _shared_beyond_chance(probe: Probe, groups: Integers) -> float:
    """How often the nearest row is of the query's group, as a share of what chance leaves room for."""
    nearest = probe.neighbors[:, 0]
    pairs = np.unique(groups * (probe.classes.max() + 1) + probe.classes, return_inverse=True)[1]
    chance = np.mean(
        ((np.bincount(pairs)[pairs] - 1) / (np.bincount(probe.classes)[probe.classes] - 1).clip(1))[
            probe.queries
        ]
    )
    shared = np.mean(groups[nearest] == groups[probe.queries])
    return float((shared - chance) / max(1 - chance, 1e-9))


def _follows_the_features(ranks: Integers, queries: Integers, others: Integers) -> bool:
    """Whether like rows have like numbers, as a measurement's do. A subject's number is arbitrary."""
    by_chance = abs(ranks[queries] - np.roll(ranks[queries], 1)).mean()
    return bool(abs(ranks[queries] - ranks[others]).mean() < by_chance / 2)


def check_subjects(probe: Probe, columns: Sequence[SideColumn], sources: Sequence[str]) -> Finding | None:
    """A column is a subject if the other features put its rows together, and the error rises without them."""
    suspects: list[_Suspect] = []
    for column in columns:
        is_measure = column.names is None and not column.is_id
        for groups, is_prefix in _groupings(column):
            if not _FEWEST_LEVELS <= groups.max() + 1 <= 0.9 * len(groups):
                continue
            shared = _shared_beyond_chance(probe, groups)
            least = _SHARED_BY_NUMBER if is_measure else _SHARED_BY_CATEGORY
            if shared >= least and splits_the_classes(groups, probe.classes):
                suspects.append(_Suspect(column, groups, is_prefix, shared, least))
    suspects.sort(key=lambda suspect: (suspect.least_shared, -suspect.shared))
    for column, groups, is_prefix, _, least in suspects[:_MOST_SUSPECTS]:
        is_dropped = np.equal(sources, column.name)
        if is_dropped.all():
            continue
        blind = probe.without(is_dropped) if is_dropped.any() else probe
        if _shared_beyond_chance(blind, groups) < least:
            continue
        control = _shuffled_within(groups, probe.classes, np.random.default_rng(0))
        others = blind.nearest_apart(groups)
        if column.names is None and _follows_the_features(groups, blind.queries, others[:, 0]):
            continue
        real, shuffled = blind.losses(others), blind.losses(blind.nearest_apart(control))
        if _is_material(blind.estimate(real - shuffled), probe.error):
            facts = {"cause": "prefix" if is_prefix else "category", "count": int(groups.max()) + 1}
            return doubt(About.GROUPS, column.name, error=blind.estimate(real).value, **facts)
    return None
