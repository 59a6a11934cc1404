"""Rows that lie far nearer to each other than to any other row, as jittered or re-encoded copies do."""

from collections.abc import Iterator

import numpy as np

from ...kernels.runtime.jit import Floats, Integers
from ..contrast import Candidate, Contrast
from ..probe import VOTES, Mask, Neighborhoods, Probe
from ..view import View
from .copies import repeats_among, without_repeats

_GAP = 0.4  # A set ends where its last row is nearer than this share of the distance to the next.
_CHANCE = 0.02  # And where an even spread of rows would seldom leave such a gap.


def _twins(distances: Floats, n_alike: Integers) -> Mask:
    """(query, rank). Equal rows alone make no set, since those that are left are natural repeats.

    Nor does most of a class, of which each query has `n_alike` rows.
    """
    near = distances[:, : distances.shape[1] * 3 // 4]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = distances[:, : near.shape[1]] / distances[:, 1 : near.shape[1] + 1]
        # In n dimensions, the ratio at rank j to the power j n is uniform. The far ranks give n.
        doubling = np.nanmedian(np.log2(distances[:, -1] / distances[:, distances.shape[1] // 2]))
        is_unlikely = ratios ** (np.arange(1, near.shape[1] + 1) / doubling) < _CHANCE
    is_gap = (ratios < _GAP) & is_unlikely & (near > 0)
    is_gap &= 2 * np.arange(2, near.shape[1] + 2) <= n_alike[:, None]
    is_twin = np.zeros(distances.shape, bool)
    is_twin[:, : near.shape[1]] = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    return is_twin


def _sets(points: Floats, n_alike: Integers) -> Integers:
    from scipy import sparse

    distances, rows = Neighborhoods(points, np.arange(len(points))).lists
    queries, ranks = np.nonzero(_twins(distances, n_alike))
    links = sparse.coo_array(
        (np.ones(len(queries), bool), (queries, rows[queries, ranks])), (len(points),) * 2
    )
    return sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    distances, rows = probe.lists
    if not distances[:, distances.shape[1] // 2].any():
        return
    is_own = probe.owners[rows] == probe.owners[probe.queries, None]
    n_alike = view.target.counts[view.target.strata]
    is_twin = _twins(distances, n_alike[probe.queries]) & ~is_own
    strict, control = (
        probe.estimates(probe.listed(barred, VOTES[-1])) for barred in (is_own | is_twin, is_own)
    )
    contrasts = Contrast.each(strict, control)
    # Only then is it worth searching for every row.
    if any(contrast.matters(probe.baseline) for contrast in contrasts):
        sets = _sets(probe.points, n_alike)
        yield Candidate(contrasts, lambda: without_repeats(view, repeats_among(view, sets), are_exact=False))
