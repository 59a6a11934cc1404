"""What a cell settles before it is measured, on draws of its own: the best k or width, or its controls."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..kernels.runtime.jit import Floats
from ..rules import FittedRule, NeighborRule, ParzenRule
from .cell import Cell
from .controls import is_light_tailed, regress
from .density_errors import errors_and_controls
from .draws import Draws
from .stopping import TUNING, MeanScore, Segment, mean_score
from .sums import N_SUMS
from .units import run_segment

_RACE_UNITS = 6  # The nominal cost of a race, which may not depend on the target, since that can tighten.
_FEWEST_SETS = 16
_CLEARLY_WORSE = 2.5  # Standard errors.
_CLOSE_ENOUGH = 0.01  # Of the score.
_CONTROL_SETS = 32, 400  # The fewest and the most that a density's controls are weighed on.
_WIDTH_FACTORS = 2.0 ** np.arange(-4, 4)


def _has_controls(cell: Cell) -> bool:
    is_neighbor_density = isinstance(cell.rule, NeighborRule) and cell.rule.estimates_density
    return (is_neighbor_density or isinstance(cell.rule, FittedRule)) and not (
        cell.is_plain or cell.is_chunked
    )


def needs_tuning(cell: Cell) -> bool:
    return cell.rule.is_best or _has_controls(cell)


def _race(cell: Cell, choices: Sequence[float]) -> float:
    """Each round doubles the draws, and drops the choices that are clearly worse than the leader."""
    rivals = {choice: replace(cell, choice=choice) for choice in choices}
    rivals = {choice: rival for choice, rival in rivals.items() if not rival.wraps_onto_itself}
    sums = {choice: np.zeros(N_SUMS) for choice in rivals}
    n_sets, seconds = _FEWEST_SETS, 0.0
    while True:
        scores: dict[float, MeanScore] = {}
        for choice, rival in rivals.items():
            n_blocks = math.ceil(n_sets / rival.sets_per_block)
            if n_blocks > sums[choice][0]:
                seconds += (n_blocks - sums[choice][0]) * rival.block_seconds
                sums[choice] = run_segment(rival, Segment(TUNING, 0, 0, n_blocks), sums[choice])
            scores[choice] = mean_score(rival, sums[choice])
        # Scores that are all zero mean too few draws, unless every choice has them.
        seen = [choice for choice in rivals if scores[choice].standard_error] or list(rivals)
        best = min(seen, key=lambda choice: scores[choice].mean + scores[choice].standard_error)
        lead, lead_error = scores[best][:2]
        rivals = {
            choice: rivals[choice]
            for choice, score in scores.items()
            if score.mean - lead <= _CLEARLY_WORSE * math.hypot(score.standard_error, lead_error)
        }
        is_settled = len(rivals) == 1 or 0 < lead_error <= _CLOSE_ENOUGH * lead
        if is_settled or seconds > _RACE_UNITS * cell.spec.unit_seconds / 2:
            return best
        n_sets *= 2


def _best_k(cell: Cell, rule: NeighborRule) -> float:
    def allowed(counts: Floats) -> list[float]:
        # A plain vote of two classes gains nothing from an even k.
        is_plain_vote = rule.weights == "uniform" and not (rule.estimates_density or cell.averages_targets)
        whole = counts // 2 * 2 + 1 if is_plain_vote else counts.round()
        return np.unique(whole.clip(rule.fewest_neighbors, cell.n_samples)).tolist()

    coarse = _race(cell, allowed(np.exp2(np.arange(cell.n_samples.bit_length()), dtype=float)))
    return _race(cell, allowed(coarse * 2 ** np.array([-0.5, 0, 0.5])))


def _best_width(cell: Cell) -> float:
    guess = cell.bandwidth
    if isinstance(cell.rule, ParzenRule):  # The network's rows have length one.
        points = cell.problem.sample_points(cell.rng(TUNING), 256, cell.n_features)
        spread = np.median(abs(points - np.median(points, axis=0)), axis=0).mean()
        guess *= spread * (1.5 if cell.rule.window == "gaussian" else 4)
    coarse = _race(cell, (guess * _WIDTH_FACTORS).tolist())
    return _race(cell, (coarse * 2 ** np.linspace(-0.5, 0.5, 5)).tolist())


def _controls(cell: Cell) -> list[float]:
    if isinstance(cell.rule, FittedRule):
        from .fitted import tune_controls  # Only these rules need scikit-learn.

        return tune_controls(cell, TUNING)
    fewest, most = (math.ceil(n_sets / cell.sets_per_block) for n_sets in _CONTROL_SETS)
    n_blocks = min(max(fewest, cell.blocks_per_unit // 8), most)
    draws = Draws(cell, TUNING)
    found = [errors_and_controls(cell, draws.move_to(block)) for block in range(n_blocks)]
    errors, controls = map(np.concatenate, zip(*found, strict=True))
    return regress(controls * is_light_tailed(controls), errors)[0].tolist()


def tune(cell: Cell) -> Floats:
    """A record for the ledger: how many values there are, then the choice and the controls."""
    values = [0.0]
    if cell.rule.is_best:
        values = [_best_k(cell, cell.rule) if isinstance(cell.rule, NeighborRule) else _best_width(cell)]
    if _has_controls(cell):
        values += _controls(replace(cell, choice=values[0]))
    return np.pad([len(values), *values], (0, N_SUMS - 1 - len(values)))


def tuned(cell: Cell, record: Floats) -> Cell:
    choice, *weights = record[1 : 1 + int(record[0])].tolist()
    return replace(cell, choice=choice, controls=tuple(weights))
