"""What the planner expects work to cost, in nanoseconds. Only speed depends on these.

`python -m benchmarks costs` fits each `Linear` on the machine at hand, and prints it beside the one in use.
"""

import math
from typing import NamedTuple

from ..kernels.search.distance import Metric
from ..kernels.search.screens import BYTES, Screen
from ..kernels.search.tiles import IS_PAIRED, PANEL


class Linear(NamedTuple):
    fixed: float
    per_feature: float

    def at(self, n_features: float) -> float:
        return self.fixed + self.per_feature * n_features


PAIR = Linear(0.1, 0.045)  # One exact distance.
TREE_BUILD = Linear(15, 6)  # For each row.
SCREEN_BUILD = Linear(30, 0.65)  # For each row.
SCREENING = Linear(0.055, 0.0085)  # Of one row, by the words of its code.
LISTED = Linear(70, 0.4)  # Shortlisting and rechecking, for each of a query's k neighbours.

# These are rough counts of instructions and cache misses, which no timing isolates.
_POWER_FACTOR = 14  # A general power needs a logarithm and an exponential.
_NARROW_FACTOR, _PAIRED_FACTOR = 1.25, 1.3  # Registers of half the width, and bytes without VNNI.
_LEAF_FETCH = (
    0.065  # For each value: leaves are not shared among queries, so they come from farther down the cache.
)
_SCREENED_QUERY, _RECHECK = Linear(500, 2), Linear(20, 0.3)
_CANDIDATE, _SHORTLIST = 10, 1000
_WHOLE_PRODUCT = Linear(2, 0.018)
_MULTIPLY_ADD, _FACTORING = (
    0.011,
    0.15,
)  # One of a float32 matrix product, and of making directions orthonormal.
_TREE_SETUP, _SCREEN_SETUP = 5e4, 1e6
_CORE_CACHE_VALUES, _SHARED_CACHE_VALUES = 120_000, 2_500_000  # Doubles in about 1 MB and 20 MB.


def pair(n_features: int, metric: Metric) -> float:
    return PAIR.at(n_features) * (1 if metric.power in (1, 2, math.inf) else _POWER_FACTOR)


def filling_a_list(k: int) -> float:
    """A short list is kept sorted, and a long one is pruned now and then."""
    return 100 + min(70 * k, 700 + 25 * k)


def tree_build(n_rows: int, n_features: int) -> float:
    return _TREE_SETUP + n_rows * TREE_BUILD.at(n_features)


def tree_visits(n_visited: float, n_features: int, metric: Metric) -> float:
    return n_visited * (pair(n_features, metric) + _LEAF_FETCH * n_features)


def tree_slowdown(n_visited: float, shape: tuple[int, ...]) -> float:
    """Once a query's leaves outgrow the core's cache, the next query must fetch them again."""
    if n_visited * shape[1] < _CORE_CACHE_VALUES:
        return 1
    return 2 if math.prod(shape) < _SHARED_CACHE_VALUES else 4


def screen_build(n_rows: int, n_features: int) -> float:
    return _SCREEN_SETUP + n_rows * SCREEN_BUILD.at(n_features)


def screening(screen: Screen, n_features: int) -> float:
    factor = 1 if PANEL == 64 else _NARROW_FACTOR
    if IS_PAIRED and screen.features_per_word > 1:
        factor *= _PAIRED_FACTOR
    return factor * SCREENING.at(screen.n_words(n_features))


def least_shortlisting(k: int, n_features: int) -> float:
    """What even the sharpest screen leaves to do."""
    return _SHORTLIST + _SCREENED_QUERY.at(n_features) + k * LISTED.at(n_features)


def least_screened(n_rows: int, n_features: int, k: int) -> float:
    """A query's whole cost under the best screen of any processor."""
    return n_rows * SCREENING.at(n_features / BYTES.features_per_word) + least_shortlisting(k, n_features)


def screened_query(
    screen: Screen, n_features: int, n_screened: float, n_candidates: float, n_rechecked: float
) -> float:
    rechecking = _CANDIDATE * n_candidates + _RECHECK.at(n_features) * n_rechecked
    return _SCREENED_QUERY.at(n_features) + screening(screen, n_features) * n_screened + rechecking


def typical_rank(k: int) -> int:
    """Of the distance that a query's reach stands at, on average over a scan."""
    return 2 * k + 30


def _product(n_rows: int, n_features: int, width: int) -> float:
    return n_rows * n_features * width * _MULTIPLY_ADD * (1 if PANEL == 64 else _NARROW_FACTOR)


def leading_trial(n_sampled: int, n_features: int, width: int) -> float:
    return _SCREEN_SETUP + 3 * _product(n_sampled, n_features, width) + _FACTORING * n_features * width**2


def leading_build(n_rows: int, n_features: int, width: int) -> float:
    return screen_build(n_rows, n_features + 2 * width) + _product(n_rows, n_features, width)


def leading_query(
    width: int, n_features: int, n_screened: float, n_passed: float, n_rechecked: float
) -> float:
    bounding = _product(1, n_features, width) + _WHOLE_PRODUCT.at(n_features) * n_passed
    rest = screened_query(BYTES, n_features, 0, n_passed, n_rechecked)
    return screening(BYTES, width) * n_screened + bounding + rest
