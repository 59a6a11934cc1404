"""Weights for control variates: terms of mean zero that take noise out of a score."""

import numpy as np
from numpy.typing import NDArray

from ..kernels.runtime.jit import Floats

_MOST_KURTOSIS = 20  # The controls of smooth densities have 3 to 10, and those of a thin ridge 60 and more.


def is_light_tailed(controls: Floats) -> NDArray[np.bool_]:
    """Otherwise a control owes its mean of zero to draws too rare to be seen, and would shift the score."""
    squares = ((controls - controls.mean(axis=0)) / abs(controls).max(axis=0).clip(1e-300)) ** 2
    return np.mean(squares**2, axis=0) <= _MOST_KURTOSIS * squares.mean(axis=0) ** 2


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
