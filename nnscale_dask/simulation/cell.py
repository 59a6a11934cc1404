"""One cell of a study, and the sizes of its pieces.

Sizes come from a fixed model of cost, never from a clock or the machine. The model is part of the
store format: changing it changes which random numbers a unit stands for.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..problems import Problem
from ..problems.description import pack_problem, unpack_problem
from ..rules import NeighborRule, ParzenRule, Rule
from ..spec import StudySpec

_BLOCK_VALUES = 2**15
_SLOWEST_WHOLE_SET = 0.5e9  # Nanoseconds; a slower set has only some of its points queried.
_MOST_WINDOW_QUERIES = 384  # Beyond this, the spread between sets outweighs that between queries.
_MOST_NEIGHBORS_PER_SET = 2**23


@dataclass(frozen=True)
class Cell:
    """A replicate is one reference set. A block is a few replicates that share a random stream."""

    problem: Problem
    spec: StudySpec
    rule: Rule
    n_features: int
    n_samples: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (pack_problem(self.problem), self.spec, self.rule, self.n_features, self.n_samples)

    @cached_property
    def key(self) -> str:
        return f"{self.rule.name}, n={self.n_features}, M={self.n_samples}"

    @cached_property
    def dimension(self) -> int:
        return self.problem.intrinsic_dimension(self.n_features)

    @cached_property
    def n_neighbors(self) -> int:
        return (
            self.rule.n_neighbors(self.n_samples, self.dimension)
            if isinstance(self.rule, NeighborRule)
            else 1
        )

    @property
    def bandwidth(self) -> float:
        assert isinstance(self.rule, ParzenRule)
        return self.rule.bandwidth(self.n_samples, self.dimension)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a replicate is one plain trial."""
        return self.spec.method == "bernoulli" or not (
            self.rule.estimates_density or self.problem.provides("posterior")
        )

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
            return 200 + 0.07 * (n_features + 5) * self.set_size
        visited = min(size, 100 * 2 ** min(0.8 * self.dimension, 40) * k**0.4)
        search = 0.07 * (n_features + 2) * visited
        if self.rule.p == 2 and not self.problem.period:
            search = min(search, 3000 + size * (0.15 + 0.005 * n_features))
        elif self.rule.p not in (1, 2, math.inf):
            search *= 14
        return n_chunks * (100 + min(70 * k, 700 + 25 * k) + search)

    @property
    def _mirror_nanoseconds(self) -> float:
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
        if self.is_chunked:
            return 1
        values = max(
            self.set_size * (1 + self.n_features // 8), self.n_queries * max(2, self.n_neighbors // 4)
        )
        return max(1, _BLOCK_VALUES // max(values, self.set_size))

    @cached_property
    def block_seconds(self) -> float:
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


def _unpack(problem: bytes, *fields: Any) -> Cell:
    return Cell(unpack_problem(problem), *fields)
