"""Rows whose texts are the same or nearly so, as a forwarded message and its original are."""

from collections.abc import Iterator

import numpy as np

from ...text.terms import compact
from ...text.twins import twin_pairs
from ..contrast import Candidate
from ..probe import Probe
from ..text_columns import prose_of
from ..view import View
from .copies import are_many, repeats_among, without_repeats

_MORE_AGREEMENT = 3  # Copies disagree this many times less often than any two rows do.


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    """A set with two labels is no copy. Where such sets are usual, the text describes what many rows share."""
    columns = [texts for _, texts in prose_of(view)]
    if not columns:
        return
    from scipy import sparse

    target, rows = view.target, np.arange(len(view.kept))
    firsts, seconds = twin_pairs(
        sparse.hstack([compact(own.words[view.kept]) for own in columns], format="csr")
    )
    mismatches = target.mismatch(firsts, seconds)
    if (
        not len(firsts)
        or _MORE_AGREEMENT * mismatches.mean() > target.mismatch(rows, np.roll(rows, 1)).mean()
    ):
        return
    links = sparse.coo_array((np.ones(len(firsts), bool), (firsts, seconds)), (len(rows),) * 2)
    sets = sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)
    is_repeat = repeats_among(view, sets) & ~np.isin(sets, sets[firsts[mismatches > 0]])
    if are_many(is_repeat, target):
        yield Candidate([], lambda: without_repeats(view, is_repeat, are_exact=False))
