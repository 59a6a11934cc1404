"""What is learnt from the counts of some rows, without their labels: the terms in use, their IDF, and a few axes."""

import zlib
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .texts import Texts

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

Floats = NDArray[np.float64]
N_AXES = 100  # On three sets of sentences, twice as many lowered a vote's error by four points at most.
_MOST_REDUCED_ROWS, _MOST_REDUCED_TERMS = 10_000, 10_000  # More hardly move the leading axes.
_ROUNDING = 1e-3  # Of a row's length or of the first singular value. Less is rounding.


class Weights(NamedTuple):
    terms: NDArray[np.int64]
    transformer: "TfidfTransformer"

    @classmethod
    def learnt(cls, counts: "csr_array", most_terms: int) -> Self:
        """The terms in use are those that the most rows have."""
        from sklearn.feature_extraction.text import TfidfTransformer

        n_rows = np.bincount(counts.indices, minlength=1)
        seen = np.flatnonzero(n_rows) if counts.nnz else np.zeros(1, np.int64)
        terms = np.sort(seen[np.argsort(-n_rows[seen], kind="stable")[:most_terms]])
        return cls(terms, TfidfTransformer(sublinear_tf=True).fit(counts[:, terms]))

    def apply(self, counts: "csr_array") -> "csr_array":
        """A row has length one, unless it has none of the terms."""
        return self.transformer.transform(counts[:, self.terms], copy=False)


class Reduction(NamedTuple):
    """TF-IDF along its leading singular vectors, at length one."""

    weights: Weights
    axes: NDArray[np.float32]  # (terms, axes)

    @classmethod
    def learnt(cls, counts: "csr_array", width: int = N_AXES) -> Self:
        """The rows must be shuffled, since it takes the first. Few rows give fewer axes than `width`."""
        from sklearn.utils.extmath import randomized_svd

        counts = counts[:_MOST_REDUCED_ROWS]
        weights = Weights.learnt(counts, _MOST_REDUCED_TERMS)
        points = weights.apply(counts).astype(
            np.float64
        )  # Powers of it would drown the lesser axes in rounding.
        _, values, axes = randomized_svd(points, width, n_iter=2, random_state=0)
        n_axes = max(1, np.count_nonzero(values > _ROUNDING * values[0]))
        return cls(weights, np.ascontiguousarray(axes[:n_axes].T, np.float32))

    @classmethod
    def of_all(cls, texts: Texts) -> Self:
        """Neither the order of the texts nor their repeats change it."""
        hashes = np.fromiter((zlib.crc32(cell.encode()) for cell in texts.cells), np.int64)
        return cls.learnt(texts.words[np.unique(hashes, return_index=True)[1]])

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def apply(self, counts: "csr_array") -> Floats:
        if not counts.shape[0]:
            return np.zeros((0, self.width))
        points = (self.weights.apply(counts) @ self.axes).astype(np.float64)
        # At the origin, a text without a known word would be the nearest neighbour of most others.
        points[np.linalg.norm(points, axis=1) < _ROUNDING, -1] = 1
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        return points

    def vectors(self, texts: Texts) -> Floats:
        return self.apply(texts.words)
