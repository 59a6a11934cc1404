"""The counts of a table's texts, from which each fit learns its own weights and axes on its training rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .texts import Texts
from .tfidf import Floats, Reduction, Weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Integers = NDArray[np.int64]
_MOST_CHARACTERS = (
    2 * 10**6
)  # Fragments cost several times what words do, and help most where text is scarce.
# A linear model has a coefficient for each term and class. On small sets, 3,000 terms did nearly as well as all.
_MOST_COEFFICIENTS, _FEWEST_TERMS = 2**18, 3000
# Of a text's TF-IDF. It then weighs as much as 20 standardised columns, and the same penalties suit both.
_SQUARED_LENGTH = 20


def compact(counts: "csr_array") -> "csr_array":
    """Without the terms that no row has."""
    return counts[:, np.flatnonzero(np.bincount(counts.indices, minlength=1) + (not counts.nnz))]


class Terms(NamedTuple):
    """Of one column."""

    features: slice  # Where its reduction stands among the points.
    counts: list["csr_array"]  # Of its words, and perhaps of their fragments.

    @classmethod
    def of(cls, texts: Texts, rows: Integers, features: slice) -> Self:
        counts = [texts.words]
        if sum(map(len, texts.cells)) <= _MOST_CHARACTERS:
            counts.append(texts.fragments)
        return cls(features, [compact(own[rows]) for own in counts])

    def reduced(self, trained: Integers, tested: Integers, width: int) -> tuple[Floats, Floats]:
        """Along axes that come from the trained rows alone."""
        words = self.counts[0]
        shuffled = np.random.default_rng(0).permutation(trained)  # They may be in order of time.
        reduction = Reduction.learnt(words[shuffled], width)
        return reduction.apply(words[trained]), reduction.apply(words[tested])

    def reduce_again(self, trained: Integers, tested: Integers, points: Floats, queries: Floats) -> None:
        """In place. Each text keeps its length, which a scale may have set."""
        blocks = points[:, self.features], queries[:, self.features]
        for block, reduced in zip(blocks, self.reduced(trained, tested, blocks[0].shape[1]), strict=True):
            block[:, : reduced.shape[1]] = np.linalg.norm(block, axis=1, keepdims=True) * reduced
            block[:, reduced.shape[1] :] = 0

    def weighted(
        self, trained: Integers, tested: Integers, n_outputs: int
    ) -> Iterator[tuple["csr_array", "csr_array"]]:
        length = np.float32(np.sqrt(_SQUARED_LENGTH / len(self.counts)))
        for counts in self.counts:
            known = counts[trained]
            weights = Weights.learnt(known, max(_FEWEST_TERMS, _MOST_COEFFICIENTS // n_outputs))
            yield length * weights.apply(known), length * weights.apply(counts[tested])


def is_other(columns: Sequence[Terms], n_features: int) -> NDArray[np.bool_]:
    """Which features come from none of these columns."""
    found = np.ones(n_features, bool)
    for column in columns:
        found[column.features] = False
    return found


def side_by_side(parts: Sequence["Floats | csr_array"]) -> "csr_array":
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float64)
