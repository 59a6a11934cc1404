"""One cell of a study, and the sizes of its pieces. Sizes come from a fixed model, never from a clock."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..problems import Problem
from ..rules import NeighborRule, Rule
from ..spec import StudySpec

_BLOCK_VALUES = 2**15
_SLOWEST_WHOLE_SET = 0.5e9  # Nanoseconds; a slower set has only some of its points queried.


@dataclass(frozen=True)
class Cell:
    """A replicate is one reference set. A block is a few replicates that share a random stream."""

    problem: Problem
    spec: StudySpec
    rule: Rule
    n_features: int
    n_samples: int

    @property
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

    @cached_property
    def is_plain(self) -> bool:
        """Whether a replicate is one plain trial."""
        needed = "density" if self.rule.estimates_density else "posterior"
        return self.spec.method == "bernoulli" or not self.problem.provides(needed)

    def seeds(self, *path: int) -> np.random.SeedSequence:
        """Keyed on the cell's own values, so that its place in the grid does not matter."""
        words = np.frombuffer(hashlib.sha256(self.key.encode()).digest()[:16], "<u4").tolist()
        return np.random.SeedSequence(self.spec.seed, spawn_key=(*words, *path))

    @property
    def _set_nanoseconds(self) -> float:
        return (self.n_samples + 1) * (40 + 18 * self.n_features)

    @property
    def _search_nanoseconds(self) -> float:
        visited = min(self.n_samples, 100 * 2 ** min(0.8 * self.dimension, 40) * self.n_neighbors**0.4)
        scan = 3000 + self.n_samples * (0.15 + 0.005 * self.n_features)
        return 100 + 80 * self.n_neighbors + min(0.07 * (self.n_features + 2) * visited, scan)

    @property
    def _mirror_nanoseconds(self) -> float:
        return self.n_neighbors * (20 + 4 * self.n_features)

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
        budget = max(_SLOWEST_WHOLE_SET, 2 * self._set_nanoseconds)
        return min(self.n_samples + 1, math.ceil(budget / self._query_nanoseconds))

    @cached_property
    def sets_per_block(self) -> int:
        return max(
            1, _BLOCK_VALUES // ((self.n_samples + 1) * max(1 + self.n_features // 8, self.n_neighbors // 4))
        )

    @cached_property
    def block_seconds(self) -> float:
        return 1e-9 * self.sets_per_block * (self._set_nanoseconds + self.n_queries * self._query_nanoseconds)

    @cached_property
    def blocks_per_unit(self) -> int:
        """A power of two, so that the pilot's doublings end on unit boundaries."""
        return 2 ** max(0, round(math.log2(self.spec.unit_seconds / self.block_seconds)))
