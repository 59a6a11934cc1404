"""One cell of a study, and the sizes of its pieces.

Sizes come from a fixed model of cost, never from a clock or the machine. The model is part of the
store format: changing it changes which random numbers a unit stands for.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cloudpickle
import numpy as np

from ..problems import Problem
from ..problems.base import knows_target
from ..problems.description import pack_problem, unpack_problem
from ..rules import FittedRule, NeighborRule, NetworkRule, ParzenRule, Rule
from ..specs.study import StudySpec

_BLOCK_VALUES = 2**15
_SLOWEST_WHOLE_SET = 0.5e9  # Nanoseconds; a slower set has only some of its points queried.
_MOST_WINDOW_QUERIES = 384  # Beyond this, the spread between sets outweighs that between queries.
_MOST_NEIGHBORS_PER_SET = 2**23
_FEWEST_FITTED_QUERIES, _MOST_FITTED_QUERIES = 500, 20_000  # Fewer cost as much to predict.
_FIT_SECONDS, _FIT_SECONDS_PER_ROW = 4e-3, 1e-5  # Of a small tree or support vector machine.


@dataclass(frozen=True)
class Cell:
    """A replicate is one reference set. A block is a few replicates that share a random stream."""

    problem: Problem
    spec: StudySpec
    rule: Rule
    n_features: int
    n_samples: int
    choice: float = 0.0  # The best k or width, once it is tuned.
    controls: tuple[float, ...] = ()  # How its scorer takes out noise, once that is tuned.

    def __reduce__(self) -> tuple[Callable[..., "Cell"], tuple[object, ...]]:
        packed = pack_problem(self.problem), cloudpickle.dumps(self.rule)
        return _unpack, (
            *packed,
            self.spec,
            self.n_features,
            self.n_samples,
            self.choice,
            self.controls,
        )

    @cached_property
    def nearest(self) -> "Cell":
        """The 1-NN cell of this dimension and size, whose reference sets all rules share."""
        return replace(self, rule=NeighborRule(1, False), choice=0.0)

    @cached_property
    def key(self) -> str:
        return f"{self.rule.name}, n={self.n_features}, M={self.n_samples}"

    @cached_property
    def dimension(self) -> int:
        return self.problem.intrinsic_dimension(self.n_features)

    @cached_property
    def n_neighbors(self) -> int:
        if not isinstance(self.rule, NeighborRule):
            return 1
        return int(self.choice) or self.rule.n_neighbors(self.n_samples, self.dimension)

    @property
    def bandwidth(self) -> float:
        assert isinstance(self.rule, ParzenRule | NetworkRule)
        return self.choice or self.rule.bandwidth(self.n_samples, self.dimension)

    @property
    def wraps_onto_itself(self) -> bool:
        """Whether a density's bounded window is wider than the period, where it is no density."""
        rule, period = self.rule, self.problem.period
        if not (period and isinstance(rule, ParzenRule) and rule.estimates_density):
            return False
        return self.bandwidth * {"gaussian": 0, "hypercube": 1, "epanechnikov": 2}[rule.window] > period

    @cached_property
    def is_plain(self) -> bool:
        """Whether a score is the error itself, from targets that were drawn."""
        return self.spec.method == "bernoulli" or not (
            self.rule.estimates_density or knows_target(self.problem)
        )

    @property
    def averages_targets(self) -> bool:
        """Whether its rule predicts a number."""
        return self.problem.is_regression and not self.rule.estimates_density

    @cached_property
    def set_size(self) -> int:
        """Points drawn for a replicate's reference set. The Parzen density integrates it out."""
        is_integrated = (
            isinstance(self.rule, ParzenRule) and self.rule.estimates_density and not self.is_plain
        )
        return 0 if is_integrated else self.n_samples + 1

    @property
    def is_chunked(self) -> bool:
        return (self.set_size - 1) * self.n_features > self.spec.max_set_values

    @property
    def chunk_rows(self) -> int:
        return max(1, self.spec.max_set_values // (2 * (self.n_features + 2)))

    def rng(self, *path: int) -> np.random.Generator:
        """Keyed on the cell's own values, so that its place in the grid does not matter."""
        words = np.frombuffer(hashlib.sha256(self.key.encode()).digest()[:16], "<u4").tolist()
        return np.random.Generator(
            np.random.SFC64(np.random.SeedSequence(self.spec.seed, spawn_key=(*words, *path)))
        )

    @property
    def _set_nanoseconds(self) -> float:
        return self.set_size * (20 + 18 * self.n_features)

    @property
    def _search_nanoseconds(self) -> float:
        n_chunks = self.n_samples / self.chunk_rows if self.is_chunked else 1
        size, k, n_features = self.n_samples / n_chunks, self.n_neighbors, self.n_features
        if isinstance(self.rule, ParzenRule):
            n_sums = 3 if self.averages_targets else 1
            return n_sums * (200 + 0.07 * (n_features + 5) * self.set_size)
        visited = min(size, 100 * 2 ** min(0.8 * self.dimension, 40) * k**0.4)
        search = 0.07 * (n_features + 2) * visited
        if self.rule.p == 2 and not self.problem.period:
            search = min(search, 3000 + size * (0.15 + 0.005 * n_features))
        elif self.rule.p not in (1, 2, math.inf):
            search *= 14
        return n_chunks * (100 + min(70 * k, 700 + 25 * k) + search)

    @property
    def _mirror_nanoseconds(self) -> float:
        if self.averages_targets:  # Each feature may cost the mean a cosine.
            return self.n_neighbors * (20 + 30 * self.n_features)
        return (3 if self.rule.estimates_density else self.n_neighbors) * (20 + 4 * self.n_features)

    @cached_property
    def n_turns(self) -> int:
        """Directions in which each neighbour is mirrored. Using all cuts the variance about threefold."""
        is_cheap = self.n_features * self._mirror_nanoseconds <= 3 * self._search_nanoseconds
        return (
            self.n_features if is_cheap and self.rule.has_fixed_k and self.dimension == self.n_features else 1
        )

    @property
    def _query_nanoseconds(self) -> float:
        return 100 if self.is_plain else self._search_nanoseconds + self.n_turns * self._mirror_nanoseconds

    @cached_property
    def n_queries(self) -> int:
        """Per reference set."""
        if isinstance(self.rule, FittedRule) and self.spec.method != "bernoulli":
            return min(max(self.n_samples, _FEWEST_FITTED_QUERIES), _MOST_FITTED_QUERIES)
        if self.is_plain:
            return 1
        if not self.set_size:
            return 128
        most = min(self.set_size, _MOST_NEIGHBORS_PER_SET // self.n_neighbors)
        if self.is_chunked:  # Few enough to be one batch, so that the set is generated once.
            most = self.spec.max_set_values // (8 * (self.n_neighbors + 2) * (self.n_features + 1))
        if isinstance(self.rule, ParzenRule):
            most = min(most, _MOST_WINDOW_QUERIES)
        elif not self.rule.has_fixed_k or self.rule.estimates_density:
            # Nearby queries share most neighbours.
            most = min(most, (2 if self.rule.estimates_density else 8) * self.set_size // self.n_neighbors)
        budget = max(_SLOWEST_WHOLE_SET, 2 * self._set_nanoseconds)
        return max(1, min(most, math.ceil(budget / self._query_nanoseconds)))

    @cached_property
    def sets_per_block(self) -> int:
        if self.is_chunked or isinstance(self.rule, FittedRule):
            return 1
        values = max(
            self.set_size * (1 + self.n_features // 8), self.n_queries * max(2, self.n_neighbors // 4)
        )
        return max(1, _BLOCK_VALUES // max(values, self.set_size))

    @cached_property
    def block_seconds(self) -> float:
        if isinstance(self.rule, FittedRule):
            return _FIT_SECONDS + _FIT_SECONDS_PER_ROW * self.n_samples
        per_set = self._set_nanoseconds + self.n_queries * self._query_nanoseconds
        return 1e-9 * self.sets_per_block * per_set + 0.05 * self.is_chunked

    @cached_property
    def blocks_per_unit(self) -> int:
        """A power of two, so that the pilot's doublings end on unit boundaries."""
        return (
            1
            if self.is_chunked
            else 2 ** max(0, round(math.log2(self.spec.unit_seconds / self.block_seconds)))
        )


def _unpack(
    problem: bytes,
    rule: bytes,
    spec: StudySpec,
    n_features: int,
    n_samples: int,
    choice: float,
    controls: tuple[float, ...],
) -> Cell:
    return Cell(
        unpack_problem(problem), spec, cloudpickle.loads(rule), n_features, n_samples, choice, controls
    )
