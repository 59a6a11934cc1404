"""Choosing the best of several models on the same rows, without letting the choice flatter it."""

from collections.abc import Sequence

import numpy as np

from ..kernels.runtime.jit import Integers
from .scores.base import Estimate

_N_DRAWS = 2000


def best_of(estimates: Sequence[Estimate], owners: Integers) -> tuple[int, float]:
    """The one with the least loss, and by how much luck is expected to have lowered that loss.

    Noise with the estimates' own covariance is drawn, the choice is made again, and the chosen one's noise is
    averaged. It is zero where one is clearly best.
    """
    losses = np.nan_to_num([estimate.loss for estimate in estimates], nan=np.inf)
    best = int(np.argmin(losses))
    if len(estimates) == 1 or not np.isfinite(losses[best]):
        return best, 0.0
    # Noise that all share changes no choice, and would only blur the average.
    parts = np.array([estimate.minus(estimates[best]).by_owner(owners) for estimate in estimates])
    variances, axes = np.linalg.eigh(parts @ parts.T)
    root = axes * np.sqrt(variances.clip(0)) @ axes.T
    noise = np.random.default_rng(0).normal(size=(_N_DRAWS // 2, len(estimates))) @ root
    noise = np.vstack([noise, -noise])
    redrawn = np.maximum(losses + noise, 0)  # No luck can beat a perfect score.
    chosen = np.where(redrawn.min(axis=1) < losses[best], redrawn.argmin(axis=1), best)
    luck = noise[np.arange(_N_DRAWS), chosen].mean()
    # The losses are already spread by one draw of noise, which among equals hides this factor of the effect.
    return best, float(max(0, -np.sqrt(2) * luck))
