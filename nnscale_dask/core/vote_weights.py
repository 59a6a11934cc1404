"""Samworth's (2012) optimal weights for a vote of neighbours: Annals of Statistics 40, 2733-2763."""

import numpy as np
from numpy.typing import NDArray


def samworth_weights(k: int, dimension: int) -> NDArray[np.float64]:
    """For ranks 1 to k. They fall towards zero, and sum to one."""
    shares = np.arange(k + 1) / k
    steps = k * np.diff(shares ** (1 + 2 / dimension))
    return (1 + dimension / 2 * (1 - steps)) / k


def samworth_inflation(dimension: int) -> float:
    """How many times the neighbours of a plain vote the weighted one takes."""
    return (2 * (dimension + 4) / (dimension + 2)) ** (dimension / (dimension + 4))


def samworth_gain(dimension: int) -> float:
    """The share of the plain vote's excess over the Bayes error that it then saves, as M grows."""
    variance = 2 * (dimension + 2) / (dimension + 4)
    return 1 - variance / samworth_inflation(dimension)
