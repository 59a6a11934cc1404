"""The pieces of work that measure a curve, and the sizes that they measure."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import Integers

BACK_TEST_GROWTH = 8  # From the back-test's sample to the whole table.


class Task(NamedTuple):
    label: str
    measure: Callable[..., object]  # Of the inputs, it gives one row of numbers.
    cost: float
    # Large, and sent to a cluster once. If None, `measure` takes the threads and gives a Dask graph of that row.
    inputs: tuple[object, ...] | None


def sizes_below(largest: int, count: int) -> Integers:
    """Two per doubling, ascending to the largest."""
    return np.maximum(1, np.round(largest * 2 ** (-np.arange(count) / 2))).astype(np.int64)[::-1]


def anchor_sizes(largest: int) -> Integers:
    """The top factor of eight. Every second one is a halving."""
    return sizes_below(largest, 7)


def halvings(largest: int) -> Integers:
    """Seven sizes. The forecast of a fitted model reads the last four, and its back-test the first four."""
    return sizes_below(largest, 13)[::2]
