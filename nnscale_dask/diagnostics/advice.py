"""What else would lower the error, tried on a bounded sample. A choice is scored on rows that did not make it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..curves.rows import LabelledPoints
from ..curves.scores.base import Z_95
from ..findings.legacy import Action, Remedy
from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.all_keys import NO_NEIGHBOR
from .probe import Probe
from .rivals import Tested
from .row_scores import voter_weights

_Z_OVER_CONSTANT = 3  # Several actions are tried, and on noise none may pass.
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 100, 10
_SMALLEST_GAIN = 0.02  # Of today's score.
_CHOOSING_ROWS, _CHOOSING_TREES, _MOST_COLUMNS = 1500, 30, 300
_COLUMN_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_MOST_MENDED_K = 3
_VOTERS = 15
_LEAST_NOISE, _MOST_NOISE = 0.02, 0.3
_FLATNESS = 0.7
_THINNINGS = 8
# Allowances for what the trial leaves out, as shares: of a gain that is extrapolated or assumes the suggested
# labels, and of the quick trees' score, which a full model may better.
_EXTRAPOLATED, _FULLER_MODEL = 0.5, 0.12


class Trial(NamedTuple):
    """Today's losses and an action's, on the same queries."""

    queries: Integers
    before: Floats
    after: Floats


class Adviser:
    def __init__(self, probe: Probe, k: int) -> None:
        self._probe = probe
        self._k = k
        self._owners = np.arange(len(probe.classes)) if probe.groups is None else probe.groups

    @cached_property
    def _losses(self) -> Floats:
        return self._probe.losses(self._probe.neighbors[:, : self._k])

    @cached_property
    def _constant(self) -> float:
        counts = np.bincount(self._probe.classes)
        return (
            1 - 1 / np.count_nonzero(counts) if self._probe.is_balanced else 1 - counts.max() / counts.sum()
        )

    def _action(
        self, kind: Remedy, trial: Trial, below: float = 0, above: float = 0, **facts: int | str | list[str]
    ) -> Iterator[Action]:
        """Only if it surely gains, and then surely beats the constant answer."""
        gain = self._probe.estimate(trial.before - trial.after, trial.queries)
        after = self._probe.estimate(trial.after, trial.queries)
        margin = Z_95 * gain.standard_error
        is_learnt = after.value + _Z_OVER_CONSTANT * after.standard_error < self._constant
        if is_learnt and gain.value > max(margin, _SMALLEST_GAIN * (gain.value + after.value)):
            low, high = gain.value - np.hypot(margin, below), gain.value + np.hypot(margin, above)
            yield Action(
                kind, gain.value, float(low), float(high), facts | {"n_tried": len(self._probe.classes)}
            )

    def larger_k(self, best_k: int, losses: Floats) -> Iterator[Action]:
        if best_k > self._k and len(losses):
            yield from self._action(
                Remedy.LARGER_K, Trial(self._probe.queries, self._losses, losses), k=best_k
            )

    def other_model(self, boosted: Tested) -> Iterator[Action]:
        queries, ours, theirs = np.intersect1d(self._probe.queries, boosted.rows, return_indices=True)
        if len(queries):
            trial = Trial(queries, self._losses[ours], boosted.losses[theirs])
            allowance = _FULLER_MODEL * self._probe.estimate(trial.after, queries).value
            yield from self._action(Remedy.OTHER_MODEL, trial, allowance / 2, allowance, model="boosting")

    def _ranked_columns(self, rows: Integers, columns: Integers) -> Integers:
        from sklearn.ensemble import ExtraTreesClassifier

        forest = ExtraTreesClassifier(
            _CHOOSING_TREES,
            min_samples_leaf=5,
            max_features=0.5 if len(columns) < 60 else "sqrt",
            class_weight="balanced" if self._probe.is_balanced else None,
            random_state=0,
        )
        forest.fit(self._probe.points[rows], self._probe.classes[rows])
        return np.argsort(-np.bincount(columns, forest.feature_importances_), kind="stable")

    def _best_columns(self, rows: Integers, columns: Integers) -> Integers:
        probe, ranked = self._probe, self._ranked_columns(rows, columns)
        own = Probe(
            probe.points[rows], probe.classes[rows], self._owners[rows], is_balanced=probe.is_balanced
        )
        counts = [*(count for count in _COLUMN_COUNTS if count < len(ranked)), len(ranked)]
        errors = []
        for count in counts:
            fewer = own.without(~np.isin(columns, ranked[:count]))
            errors.append(
                fewer.estimate(fewer.losses(fewer.nearest_apart(self._owners[rows], k=self._k))).value
            )
        return np.sort(ranked[: counts[int(np.argmin(errors))]])

    def fewer_features(self, feature_columns: Sequence[str]) -> Iterator[Action]:
        """Rows of even number choose the columns, and the others score them."""
        probe, (names, columns) = self._probe, np.unique(feature_columns, return_inverse=True)
        is_tested = self._owners[probe.queries] % 2 == 1
        if not (1 < len(names) <= _MOST_COLUMNS and is_tested.any() and not is_tested.all()):
            return
        kept = self._best_columns(probe.queries[~is_tested][:_CHOOSING_ROWS], columns)
        if len(kept) < len(names):
            fewer = probe.without(~np.isin(columns, kept))
            fewer.queries = probe.queries[is_tested]
            after = fewer.losses(fewer.nearest_apart(self._owners, k=self._k))
            chosen = [name for name in dict.fromkeys(feature_columns) if name in names[kept]]
            trial = Trial(fewer.queries, self._losses[is_tested], after)
            yield from self._action(Remedy.FEWER_FEATURES, trial, columns=chosen, n_columns=len(names))

    def _majority(self, voters: Integers, is_heard: NDArray[np.bool_]) -> tuple[Integers, Floats]:
        """The class that leads each weighted vote, and its share."""
        labels, weights = self._probe.classes[voters], voter_weights(voters.shape[1]) * is_heard
        totals = np.einsum("qij,qj->qi", labels[:, :, None] == labels[:, None, :], weights)
        leaders = totals.argmax(axis=1, keepdims=True)
        share = np.take_along_axis(totals, leaders, axis=1)[:, 0] / weights.sum(axis=1).clip(1e-300)
        return np.take_along_axis(labels, leaders, axis=1)[:, 0], share

    def _wrong_share(self) -> float:
        """Wrong labels are as common deep inside a class as at its edge. Overlap of classes is not."""
        probe = self._probe
        voters = probe.neighbors[:, :_VOTERS]
        leaders, shares = self._majority(voters, voters != NO_NEIGHBOR)
        is_outvoted = leaders != probe.classes[probe.queries]
        is_deep = np.zeros(len(leaders), bool)
        for label in np.unique(leaders):
            own = np.flatnonzero(leaders == label)
            is_deep[own[np.argsort(-shares[own], kind="stable")[: len(own) // 2 + 1]]] = True
        deep = float(is_outvoted[is_deep].mean())
        truths = probe.classes[probe.queries]
        balanced = np.mean([is_outvoted[truths == label].mean() for label in np.unique(truths)])
        is_flat = deep >= max(_LEAST_NOISE, _FLATNESS * is_outvoted.mean()) and balanced < _MOST_NOISE
        return float(is_outvoted.mean()) if is_flat else 0

    def recheck_labels(self, n_rows: int) -> Iterator[Action]:
        """Each neighbour is judged without the query's vote, so the query has no say in its own score."""
        probe = self._probe
        if self._k > _MOST_MENDED_K or not (share := self._wrong_share()):
            return
        nearest = probe.neighbors[:, : self._k]
        own = self._owners[nearest.ravel()].astype(float)
        voters = probe.nearest(nearest.ravel(), self._owners.astype(float), own, own, _VOTERS)
        is_heard = (voters != NO_NEIGHBOR) & (
            self._owners[voters] != self._owners[probe.queries].repeat(self._k)[:, None]
        )
        mended = self._majority(voters, is_heard)[0].reshape(nearest.shape)
        trial = Trial(probe.queries, self._losses, probe.vote_losses(mended))
        allowance = _EXTRAPOLATED * probe.estimate(trial.before - trial.after).value
        yield from self._action(
            Remedy.RECHECK_LABELS, trial, allowance, allowance / 2, count=round(share * n_rows)
        )

    def _with_half_of(self, label: int) -> Floats:
        probe, rng, losses = self._probe, np.random.default_rng(0), []
        for _ in range(_THINNINGS):
            is_gone = (probe.classes == label) & (rng.random(self._owners.max() + 1) < 0.5)[self._owners]
            found = np.where(is_gone[probe.neighbors], NO_NEIGHBOR, probe.neighbors)
            first = np.argsort(found == NO_NEIGHBOR, axis=1, kind="stable")[:, : self._k]
            losses.append(probe.losses(np.take_along_axis(found, first, axis=1)))
        return np.mean(losses, axis=0)

    def more_of_class(self, label: int, name: str, count: int) -> Iterator[Action]:
        """Doubling a class moves each class's odds of an error as far as halving it does the other way."""
        probe, halved = self._probe, self._with_half_of(label)
        truths = probe.classes[probe.queries]
        sizes = np.bincount(truths)
        now, before = (
            (np.bincount(truths, losses) + 0.25) / (sizes + 0.5) for losses in (self._losses, halved)
        )
        doubled = special.expit(2 * special.logit(now) - special.logit(before))
        # Each row keeps its own part in the change, so that the standard error is that of the measurement.
        ratios = np.divide(doubled - now, now - before, out=np.ones(len(now)), where=now != before)
        trial = Trial(probe.queries, self._losses, self._losses + ratios[truths] * (self._losses - halved))
        allowance = _EXTRAPOLATED * probe.estimate(trial.before - trial.after).value
        yield from self._action(Remedy.MORE_OF_CLASS, trial, allowance, allowance, name=name, count=count)


def advise(
    probe: Probe,
    k: int,
    best: tuple[int, Tested],
    boosted: Tested,
    table: LabelledPoints,
    columns: Sequence[str],
) -> list[Action]:
    """`columns` has the table's column for each feature."""
    if len(probe.classes) < _FEWEST_ROWS:
        return []
    adviser = Adviser(probe, k)
    actions = [*adviser.larger_k(best[0], best[1].losses), *adviser.other_model(boosted)]
    if table.times is not None:  # The other trials would let later rows speak of earlier ones.
        return actions
    actions += [*adviser.fewer_features(columns), *adviser.recheck_labels(len(table.points))]
    counts = np.bincount(table.classes)
    rarest = int(np.where(counts >= _FEWEST_OF_A_CLASS, counts, counts.max()).argmin())
    if table.starts is None and 2 * counts[rarest] < counts.mean():
        name = str(table.class_names[table.class_places == rarest][0])
        actions += adviser.more_of_class(rarest, name, int(counts[rarest]))
    return actions
