"""How many replicates a cell gets.

A pilot stream, doubled until it can tell, fixes the size of the main stream and is then thrown
away. The main stream never looks at its own values, so its mean and variance are unbiased.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..problems.base import Floats
from ..specs.study import StudySpec
from .cell import Cell
from .sums import N_SUMS

STREAMS = ("pilot", "main", "tuning")
PILOT, MAIN, TUNING = range(3)
_MAIN_PER_PILOT = 14  # The pilot stops once the main stream is at most this many times its size.
_SAFETY_Z = 3.5
_LIKELY_SHARE = 0.5  # Of the expected main stream. The expectation is 1.8 times the pilot's best guess.
_FEWEST_TRIALS = 400  # A plain trial is one query's loss, so its mean needs more replicates to look normal.

Sums = Callable[[int, int], Floats]  # (stream, slot) -> the stored SUMS, NaN if there are none


class Segment(NamedTuple):
    """The blocks of one unit."""

    stream: int
    slot: int
    first_block: int
    n_blocks: float  # Whole, unless a fixed number of trials ends within the last.


class MeanScore(NamedTuple):
    mean: float
    standard_error: float
    n_replicates: int
    kurtosis: float


class Quota(NamedTuple):
    """The blocks that a cell is to have, by what its pilot has shown so far."""

    stream: int  # The stream that has work to do, or MAIN when none has.
    n_blocks: float  # The size it is to reach.
    expected_blocks: float  # Both streams in the end, as far as can be told.
    is_capped: bool


def segments(cell: Cell, stream: int, n_blocks: float) -> Iterator[Segment]:
    """Units depend on the cell alone, except that the main stream's last may be short."""
    slot, start = 0, 0
    while start < n_blocks:
        length = min(cell.blocks_per_unit, n_blocks - start)
        if stream == PILOT:
            length = min(length, max(start, first_pilot_blocks(cell)))
        yield Segment(stream, slot, start, length)
        slot, start = slot + 1, start + math.ceil(length)


def fewest_blocks(cell: Cell) -> int:
    return math.ceil(cell.spec.min_replicates / cell.sets_per_block)


def first_pilot_blocks(cell: Cell) -> int:
    return 2 ** math.ceil(math.log2(math.ceil(max(4, cell.spec.min_replicates / 4) / cell.sets_per_block)))


def most_blocks(cell: Cell) -> int:
    return max(cell.spec.max_units * cell.blocks_per_unit, fewest_blocks(cell))


def most_slots(spec: StudySpec) -> int:
    """Room for any stream; a pilot has at most one short unit per bit of `blocks_per_unit`."""
    return max(spec.max_units, spec.min_replicates, spec.n_trials or 0) + 32


def stream_total(cell: Cell, sums: Sums, stream: int, n_blocks: float) -> Floats | None:
    """Of the first `n_blocks` of a stream; None if some are missing."""
    total = np.zeros(N_SUMS)
    for segment in segments(cell, stream, n_blocks):
        stored = sums(stream, segment.slot)
        if stored[0] != segment.n_blocks:
            return None
        total += stored
    return total


def mean_score(cell: Cell, total: Floats) -> MeanScore:
    count = round(total[0] * cell.sets_per_block)
    mean, square, cube, fourth = (total[1:5] / count).tolist()
    variance = max(square - mean**2, 0.0)
    central_fourth = fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4
    kurtosis = min(max(central_fourth / variance**2, 3), count) if variance**2 else 3
    return MeanScore(mean, math.sqrt(variance / (count - 1)), count, kurtosis)


def target(cell: Cell, excess: float) -> float:
    return max((cell.spec.target_rse or 0) * excess, cell.spec.target_se or 0)


def _replicates_needed(cell: Cell, pilot: MeanScore, baseline: float, z: float) -> float:
    """With z standard errors to spare on the variance and on the excess."""
    count, relative = pilot.n_replicates, cell.spec.target_rse or 0
    variance = pilot.standard_error**2 * count * math.exp(z * math.sqrt(1.1 * (pilot.kurtosis - 1) / count))
    excess = abs(pilot.mean - baseline)
    excess -= z * math.hypot(pilot.standard_error, min(relative, 0.1) * excess)
    is_trial = cell.n_queries == 1 and cell.is_plain and not cell.rule.estimates_density
    if is_trial and not cell.averages_targets:  # Errors of 0 or 1 may be too rare for the pilot to have seen.
        variance += z / count
    allowed = target(cell, excess) ** 2 if excess > 0 else target(cell, 0) ** 2
    needed = variance / allowed if allowed else math.inf
    return max(needed, _FEWEST_TRIALS) if is_trial else needed


def quota(cell: Cell, sums: Sums, baseline: float) -> Quota:
    """Replay the pilot as far as it is stored. The excess is the mean score less `baseline`."""
    if cell.spec.n_trials:
        n_blocks = cell.spec.n_trials / cell.sets_per_block
        return Quota(MAIN, n_blocks, n_blocks, False)
    fewest, most = fewest_blocks(cell), most_blocks(cell)
    pilot_blocks, likely = first_pilot_blocks(cell), fewest
    while (total := stream_total(cell, sums, PILOT, pilot_blocks)) is not None:
        pilot = mean_score(cell, total)
        if pilot.mean == pilot.standard_error == 0 and not cell.is_plain:
            most = max(fewest, cell.blocks_per_unit)  # Every score is zero, as for identical classes.
        safe, hopeful = (
            _replicates_needed(cell, pilot, baseline, z) / cell.sets_per_block for z in (_SAFETY_Z, 0)
        )
        main_blocks = max(fewest, math.ceil(min(safe, most)))
        if pilot_blocks * _MAIN_PER_PILOT >= main_blocks:
            return Quota(MAIN, main_blocks, pilot_blocks + main_blocks, safe > most)
        likely = max(fewest, math.ceil(min(1.8 * hopeful, safe, most)))
        pilot_blocks *= 2
    return Quota(PILOT, pilot_blocks, max(pilot_blocks, likely // 7) + likely, False)


def likely_segments(cell: Cell, present: Quota) -> list[Segment]:
    """Those that later quotas will probably ask for, while the pilot is under way. None is a stream's short last."""
    likely = (present.expected_blocks - present.n_blocks) * 7 / 8
    pilot_blocks = 2 ** math.ceil(math.log2(max(1, likely / _MAIN_PER_PILOT)))
    main_blocks = _LIKELY_SHARE * likely // cell.blocks_per_unit * cell.blocks_per_unit
    later = [own for own in segments(cell, PILOT, pilot_blocks) if own.first_block >= present.n_blocks]
    return [*later, *segments(cell, MAIN, main_blocks)]
