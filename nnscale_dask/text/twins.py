"""Texts that are the same or nearly so. MinHash proposes pairs (Broder, 1997), and their TF-IDF decides."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .terms import Integers
from .tfidf import Weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_COSINE = 0.8  # About that of two texts of a dozen words that differ in one.
# Two texts that share 60% of their terms meet in some band with a chance of 1 - (1 - 0.6^3)^20, or 99%.
_N_BANDS, _HASHES_A_BAND = 20, 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio.
_PAIRS_AT_ONCE = 20_000


def _signatures(counts: "csr_array", rng: np.random.Generator) -> NDArray[np.uint64]:
    signatures = np.zeros(counts.shape[0], np.uint64)
    for _ in range(_HASHES_A_BAND):
        hashes = rng.integers(2**32, size=counts.shape[1], dtype=np.uint32)
        signatures = signatures * _MIXER + np.minimum.reduceat(hashes[counts.indices], counts.indptr[:-1])
    return signatures


def _candidates(counts: "csr_array") -> tuple[Integers, Integers]:
    """Every row must have a term. Rows of one signature are paired in a chain, so that pairs stay few."""
    rng, n_rows, pairs = np.random.default_rng(0), counts.shape[0], []
    for _ in range(_N_BANDS):
        signatures = _signatures(counts, rng)
        order = np.argsort(signatures, kind="stable")
        is_pair = np.diff(signatures[order]) == 0
        pairs.append(order[:-1][is_pair] * n_rows + order[1:][is_pair])
    return np.divmod(np.unique(np.concatenate(pairs)), n_rows)


def twin_pairs(counts: "csr_array") -> tuple[Integers, Integers]:
    """Pairs of rows that link each set of twins. A template's own words have a low IDF, and make no twins."""
    filled = np.flatnonzero(np.diff(counts.indptr))
    if not len(filled):
        return filled, filled
    counts = counts[filled]
    points = Weights.learnt(counts, counts.shape[1]).apply(counts)
    firsts, seconds = _candidates(counts)
    is_near = np.zeros(len(firsts), bool)
    for start in range(0, len(firsts), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        cosines = points[firsts[part]].multiply(points[seconds[part]]).sum(axis=1)
        is_near[part] = np.ravel(cosines) >= _LEAST_COSINE
    return filled[firsts[is_near]], filled[seconds[is_near]]
