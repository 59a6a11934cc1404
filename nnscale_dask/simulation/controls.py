"""Weights for control variates: terms of mean zero that take noise out of a score."""

import numpy as np

from ..core.jit import Floats


def regress(controls: Floats, scores: Floats) -> tuple[Floats, float]:
    """Weights for `controls` (draw, control), and the share of the scores' variance that they explain.

    The weights shrink by the part of that share which chance alone would give.
    """
    controls, scores = controls - controls.mean(axis=0), scores - scores.mean()
    units = abs(controls).max(axis=0)
    units[units == 0] = 1
    weights = np.linalg.lstsq(controls / units, scores, rcond=1e-6)[0] / units
    explained = float(scores @ controls @ weights / (scores @ scores or 1.0))
    n_draws, n_controls = controls.shape
    by_chance = (1 - explained) * n_controls / (n_draws - n_controls - 1)
    return weights * (1 - by_chance / explained if explained > by_chance else 0), explained
