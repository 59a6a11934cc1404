"""Rows that are alike because they stand together, in the file or by a date, and tables that change as they go."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...curves.scores.base import Z_95, Estimate
from ...findings.checks import Blocks, Drift
from ...kernels.runtime.jit import Floats, Integers
from ..contrast import Candidate, Contrast, shuffled_within
from ..probe import Probe
from ..side_columns import SideColumn
from ..view import View

_N_BLOCKS = 20  # Enough for an interval, and each long enough to hold most subjects whole.
_N_LATEST = 3  # Blocks that stand for the next case.
# A file is sorted by a column if two runs cover most of it, as after late additions, and it seldom turns back.
_IN_TWO_RUNS, _TURNS_BACK, _FEWEST_TURNS_BY_CHANCE = 0.8, 0.2, 5
_MOST_SORT_KEYS = 12


def _is_sorted(values: Floats, shuffled: Floats, starts_stratum: np.ndarray) -> bool:
    """Both list the rows by stratum: the first as they stand, and the second at random."""
    for sign in (1, -1):
        turns, by_chance = ((sign * np.diff(own) < 0) & ~starts_stratum[1:] for own in (values, shuffled))
        if by_chance.sum() >= _FEWEST_TURNS_BY_CHANCE and turns.sum() <= _TURNS_BACK * by_chance.sum():
            starts = np.flatnonzero(starts_stratum | np.append(False, turns))
            lengths, strata = np.diff(starts, append=len(values)), np.cumsum(starts_stratum)[starts]
            order = np.lexsort((-lengths, strata))
            is_longest = np.arange(len(order)) - np.searchsorted(strata[order], strata[order]) < 2
            if lengths[order][is_longest].sum() >= _IN_TWO_RUNS * len(values):
                return True
    return False


def _sort_strata(positions: Integers, keys: Sequence[SideColumn]) -> Integers:
    """Rows that tie in every column that the file is sorted by. Only their order can be a sign."""
    strata = np.zeros(len(positions), np.int64)
    # Categories are numbered as they first appear, so that any order of their runs counts as sorted.
    columns = [_by_first_position(own.values, positions) if own.names else own.values for own in keys]
    for _ in range(_MOST_SORT_KEYS):
        order, at_random = np.lexsort((positions, strata)), np.argsort(strata, kind="stable")
        starts = np.diff(strata[order], prepend=-1) != 0
        key = next((own for own in columns if _is_sorted(own[order], own[at_random], starts)), None)
        if key is None:
            break
        strata = np.unique(strata * len(key) + np.unique(key, return_inverse=True)[1], return_inverse=True)[1]
    return strata


def _by_first_position(codes: Floats, positions: Integers) -> Floats:
    levels = np.nan_to_num(codes, nan=-1).astype(np.int64) + 1
    firsts = np.full(levels.max() + 1, np.inf)
    np.minimum.at(firsts, levels, positions)
    return firsts[levels]


def _places(times: Floats | Integers, strata: Integers) -> Floats:
    """From 0 to 1 within each stratum, with the rows of one moment together. A row without a time lies at random."""
    is_known = np.isfinite(times)
    times = np.where(is_known, times, np.random.default_rng(0).choice(times[is_known], len(times)))
    keys = strata * len(times) + np.unique(times, return_inverse=True)[1]
    ordered = np.sort(keys)
    ranks = np.searchsorted(ordered, keys) - np.searchsorted(ordered, strata * len(times))
    return (ranks + np.random.default_rng(0).random(strata.max() + 1)[strata]) / np.bincount(strata)[strata]


def _of_the_latest(estimate: Estimate, blocks: Integers) -> Contrast:
    """The loss of the last blocks against that of all. It shows a late change, and a shift to harder classes."""
    is_late = blocks >= _N_BLOCKS - _N_LATEST
    share = max(is_late.mean(), 1 / len(blocks))
    rise = float(estimate.influences[is_late].sum() / share)
    explained = np.column_stack([np.ones(len(blocks)), is_late, blocks])
    within = estimate.influences - explained @ np.linalg.lstsq(explained, estimate.influences)[0]
    return Contrast(Estimate(rise, within * np.sqrt(1 / share - 1)), estimate.loss + rise, blocks)


def _as_far_as_labels_conflict(contrast: Contrast, near_loss: float, baseline: float) -> Contrast:
    """Labels that change also conflict, so their rise is not far above the loss. The rest is from unseen kinds of row.

    The whole table has seen those, so they count only if one half teaches nothing about the other.
    """
    if contrast.loss >= baseline or contrast.rise.loss <= near_loss:
        return contrast
    excess = contrast.rise.loss / max(near_loss, np.finfo(float).eps)
    loss = contrast.loss - contrast.rise.loss + near_loss
    return contrast._replace(loss=loss, overstatement=contrast.overstatement * excess)


def _candidates(
    view: View, probe: Probe, times: Floats, strata: Integers, name: str | None
) -> Iterator[Candidate]:
    places = _places(times, strata)
    blocks = (places * _N_BLOCKS).astype(np.int64)
    own, by_block = blocks[probe.queries], probe.barring(blocks)
    # Half a table away is as far as the next case lies from an average row. The control keeps each block whole.
    halves, mixed = blocks >= _N_BLOCKS // 2, np.isin(blocks % 4, (1, 2))
    drift = Contrast.each(probe.barring(halves.astype(np.int64)), probe.barring(mixed.astype(np.int64)), own)
    drift = [
        _as_far_as_labels_conflict(one, near.loss, probe.baseline)
        for one, near in zip(drift, by_block, strict=True)
    ]
    latest = [_of_the_latest(estimate, own) for estimate in by_block]
    # The next case is most like the latest. If those are surely easier than the rest, it has nothing to fear.
    is_easing = any(one.rise.loss < -Z_95 * one.standard_error for one in latest)
    in_time = times if name else places
    if not is_easing:
        yield Candidate([*drift, *latest], lambda: view.timed(in_time, name).noting(Drift(name)))
    at_random = shuffled_within(blocks, strata * view.target.n_strata + view.target.strata)
    finding = Blocks(name, count=len(np.unique(blocks)))
    yield Candidate(
        Contrast.each(by_block, probe.barring(at_random)), partial(view.noting(finding).grouped, blocks, name)
    )


def _goes_one_way(values: Floats) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool((steps > 0).any() != (steps < 0).any())


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    """By a column of dates, and by the rows' places in the file."""
    if not view.is_independent:
        return
    for column in view.columns:
        if column.tells_time and np.isfinite(column.values).mean() >= 0.5:
            is_file_order = _goes_one_way(column.values[np.argsort(view.kept)])
            if (column.is_calendar or is_file_order) and len(np.unique(column.values)) >= _N_BLOCKS:
                # As a feature, time would put rows of one moment together by itself.
                timeless = probe.without(view.from_columns([column.name]))
                yield from _candidates(view, timeless, column.values, np.zeros_like(view.kept), column.name)
                if is_file_order:
                    return
                break
    label = SideColumn("", view.target.values.astype(np.float64), list(view.target.sizes_by_name()) or None)
    keys = [label, *(own for own in view.columns if not (own.is_id or own.tells_time))]
    strata = _sort_strata(view.kept, keys)
    if (
        np.median(np.bincount(strata)[strata]) >= _N_BLOCKS
    ):  # Otherwise the sorting leaves no order to speak of.
        yield from _candidates(view, probe, view.kept.astype(np.float64), strata, None)
