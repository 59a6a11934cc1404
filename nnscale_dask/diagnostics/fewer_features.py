"""Whether a vote of neighbours does better with fewer columns. Half of the rows choose them, and half test them."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..curves.scores.base import Z_95, Estimate
from ..findings.actions import FewerFeatures
from ..kernels.runtime.jit import Integers
from .probe import Probe

_FEWEST_ROWS, _MOST_CHOOSING_ROWS, _MOST_COLUMNS, _N_TREES = 100, 1500, 300, 30
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_SMALLEST_GAIN = 0.02  # Of today's loss.
_Z_OVER_CONSTANT = 3  # On noise, nothing may pass.
LARGEST_K = 31


def _vote(probe: Probe, k: int) -> Estimate:
    return probe.estimate(probe.apart(probe.owners, k))


def _chosen(probe: Probe, columns: Integers, k: int) -> Integers:
    """The best number of them, in the order of a forest's ranking."""
    from sklearn.ensemble import ExtraTreesRegressor

    target = probe.target
    forest = ExtraTreesRegressor(
        _N_TREES, min_samples_leaf=5, max_features=0.5 if len(columns) < 60 else "sqrt"
    )
    wanted = target.vote(np.arange(len(probe.points))[:, None]).values  # One-hot for classes.
    forest.set_params(random_state=0).fit(probe.points, wanted)
    ranked = np.argsort(-np.bincount(columns, forest.feature_importances_), kind="stable")
    counts = [*(count for count in _COUNTS if count < len(ranked)), len(ranked)]
    losses = [_vote(probe.without(~np.isin(columns, ranked[:count])), k).loss for count in counts]
    return ranked[: counts[int(np.argmin(losses))]]


def fewer_features(probe: Probe, k: int, feature_columns: Sequence[str]) -> Iterator[FewerFeatures]:
    """`feature_columns` has the table's column for each feature."""
    names, columns = np.unique(feature_columns, return_inverse=True)
    choosing = np.flatnonzero(probe.owners % 2 == 0)[:_MOST_CHOOSING_ROWS]
    is_tested = probe.owners[probe.queries] % 2 == 1
    is_worth_trying = 1 < len(names) <= _MOST_COLUMNS and probe.target.n_strata <= _MOST_COLUMNS
    if not is_worth_trying or 2 * min(len(choosing), is_tested.sum()) < _FEWEST_ROWS:
        return
    half = Probe(
        probe.points[choosing], probe.target.take(choosing), probe.owners[choosing] // 2, probe.score
    )
    kept = _chosen(half, columns, k)
    if len(kept) == len(names):
        return
    before, after = (
        _vote(own.asking(is_tested), k) for own in (probe, probe.without(~np.isin(columns, kept)))
    )
    owners, gain = probe.owners[probe.queries[is_tested]], before.minus(after)
    margin = Z_95 * gain.standard_error(owners)
    is_learnt = after.loss + _Z_OVER_CONSTANT * after.standard_error(owners) < probe.baseline
    if is_learnt and gain.loss > max(margin, _SMALLEST_GAIN * before.loss):
        yield FewerFeatures(
            gain=gain.loss,
            gain_low=gain.loss - margin,
            gain_high=gain.loss + margin,
            columns=[name for name in dict.fromkeys(feature_columns) if name in names[kept]],
            n_columns=len(names),
            n_tried=len(probe.points),
        )
