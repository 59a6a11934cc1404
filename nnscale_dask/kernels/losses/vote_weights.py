"""Samworth's (2012) optimal weights for a vote of neighbours: Annals of Statistics 40, 2733-2763."""

import numpy as np
from numpy.typing import NDArray


def samworth_weights(k: int, dimension: int) -> NDArray[np.float64]:
    """For ranks 1 to k. They fall towards zero, and sum to one."""
    shares = np.arange(k + 1) / k
    steps = k * np.diff(shares ** (1 + 2 / dimension))
    return (1 + dimension / 2 * (1 - steps)) / k
