"""A hash of each row, by which equal rows are found and a table gets its canonical order."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, frozen, kernel

_NEGATIVE_ZERO = np.uint64(2**63)
_TOGETHER = 8  # Rows. Each step of a hash waits for the last, so several are made at once.


@kernel
def row_hashes(patterns: NDArray[np.uint64]) -> NDArray[np.uint64]:
    hashes = np.ones(len(patterns), np.uint64)
    for start in range(0, len(patterns), _TOGETHER):
        for feature in range(patterns.shape[1]):
            for row in range(start, min(start + _TOGETHER, len(patterns))):
                pattern = patterns[np.uint64(row), np.uint64(feature)]
                pattern = np.uint64(0) if pattern == _NEGATIVE_ZERO else pattern
                state = hashes[np.uint64(row)] ^ pattern ^ (pattern >> np.uint64(32))
                state *= np.uint64(0xD6E8FEB86659FD93)
                state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
                hashes[np.uint64(row)] = state ^ (state >> np.uint64(29))
    return hashes


def point_hashes(points: Floats) -> NDArray[np.uint64]:
    return row_hashes(frozen(points).view(np.uint64))
