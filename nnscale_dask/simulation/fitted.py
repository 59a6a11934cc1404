"""The error of a model that is fitted to each reference set.

Where the problem says what its target is at each point, a query costs its regret over the best answer, with its
own target integrated out. Terms of mean zero then take out the luck of the training targets. Their weights come
from draws of their own, so they add no bias.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..estimators import own
from ..estimators.parzen import PNNClassifier
from ..estimators.samplers import CondensedNearestNeighbors, EditedNearestNeighbors, VectorQuantizer
from ..kernels.losses.expected_votes import can_enumerate, class_totals, expected_wins, win_shares
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space
from ..rules import NetworkRule, OwnRule, ReducedRule
from .cell import Cell
from .controls import regress
from .draws import Draws

_QUERIES, _SEEDS = range(2)
_VOTES = (1, 3, 5, 9)  # The k of the votes, or means of neighbours, that may mimic the model.
_UNTUNED = (1.0, *[0.0] * (len(_VOTES) + 2))
_TUNING_SETS, _TUNING_SIZE = 64, 200
_LIKE_A_VOTE = 0.4  # The share of the regret's variance that votes must explain, to repay their search.
_MOST_ROUNDS = 8  # Of the cell's number of queries.
_QUERY_NOISE = 0.5  # Queries are added until their variance is this share of that between sets.


@dataclass
class _Reduced:
    sampler: EditedNearestNeighbors | CondensedNearestNeighbors | VectorQuantizer

    def fit(self, X: Floats, y: np.ndarray) -> Self:
        self._points, self._labels = self.sampler.fit_resample(X, y)
        return self

    def predict(self, X: Floats) -> Integers:
        return self._labels[_nearest(self._points, X, 1)[:, 0]]


def _nearest(points: Floats, queries: Floats, k: int) -> Integers:
    return NeighborIndex(frozen(points), Space()).search(frozen(queries), k)[1]


def _model(cell: Cell, seed: int) -> own.Model:
    rule = cell.rule
    if isinstance(rule, OwnRule):
        return own.seeded(own.unfitted(rule, cell.n_samples, cell.n_features), seed)
    if isinstance(rule, NetworkRule):
        return PNNClassifier(cell.bandwidth, n_jobs=1)
    assert isinstance(rule, ReducedRule)
    if rule.method == "edited":
        return _Reduced(EditedNearestNeighbors(rule.k, n_jobs=1))
    if rule.method == "condensed":
        return _Reduced(CondensedNearestNeighbors(seed))
    return _Reduced(VectorQuantizer(rule.prototypes, random_state=seed, n_jobs=1))


def _predict(cell: Cell, draws: Draws, queries: Floats) -> np.ndarray:
    model = _model(cell, int(draws.shared_rng(_SEEDS).integers(2**32)))
    # Copies, since an estimator may scale its input in place.
    points, queries = draws.references()[0].copy(), queries.copy()
    if cell.averages_targets:
        return own.fit_and_predict_numbers(model, points, draws.numbers()[1:], queries, cell.rule.name)
    return own.fit_and_predict(model, points, draws.labels()[1:], queries, cell.rule.name)


def counted_errors(cell: Cell, draws: Draws) -> Floats:
    """For plain trials, and for a problem that has only a sampler."""
    if cell.n_queries == 1:
        queries = draws.points()[:1]
        truth = draws.numbers()[:1] if cell.averages_targets else draws.labels()[:1]
    else:
        queries, truth = cell.problem.sample(draws.shared_rng(_QUERIES), cell.n_queries, cell.n_features)
    answers = _predict(cell, draws, np.asarray(queries, float))
    return np.mean((answers - truth) ** 2 if cell.averages_targets else answers != truth, keepdims=True)


class _Replicate(NamedTuple):
    regrets: Floats  # (query,)
    vote_luck: Floats  # (query, vote): a vote's regret, less its mean over the training targets.
    set_luck: Floats  # (term,)


def _regret_table(posterior: Floats) -> Floats:
    """The cost of each answer over that of the best one."""
    return posterior.max(axis=1, keepdims=True) - posterior


def _vote_luck(regrets: Floats, labels: Integers, laws: Floats, neighbors: Integers) -> Floats:
    n_classes, luck = laws.shape[1], np.zeros((len(regrets), len(_VOTES)))
    for column, k in enumerate(_VOTES):
        if k <= neighbors.shape[1] and can_enumerate(k, n_classes):
            voters = neighbors[:, :k]
            wins = win_shares(class_totals(labels[voters], None, n_classes)) - expected_wins(laws[voters])
            luck[:, column] = np.einsum("ij,ij->i", regrets, wins)
    return luck


def _of_classes(cell: Cell, draws: Draws, queries: Floats, neighbors: Integers | None) -> _Replicate:
    problem, points, labels = cell.problem, draws.references()[0], draws.labels()[1:]
    query_laws, laws = np.asarray(problem.posterior(queries)), np.asarray(problem.posterior(points))
    at_queries, at_points = _regret_table(query_laws), _regret_table(laws)
    regrets = at_queries[np.arange(len(queries)), _predict(cell, draws, queries)]

    # The regret of answering with a point's own label: as drawn, as expected there, and as expected at the queries.
    drawn = at_points[np.arange(len(points)), labels].mean()
    expected = np.einsum("ij,ij", at_points, laws) / len(points)
    expected_at_queries = np.einsum("ij,ij", at_queries, query_laws) / len(queries)
    vote_luck = np.zeros((1, len(_VOTES)))
    if neighbors is not None:
        vote_luck = _vote_luck(at_queries, labels, laws, neighbors)
    return _Replicate(regrets, vote_luck, np.array([drawn - expected, expected - expected_at_queries]))


def _mean_luck(gaps: Floats, noise: Floats, variances: Floats) -> Floats:
    """What the noise adds to the squared error of a mean of neighbours, less its expectation. All are (query, rank)."""
    luck = np.zeros((len(gaps), len(_VOTES)))
    for column, k in enumerate(_VOTES):
        if k <= gaps.shape[1]:
            bias, shift, variance = (values[:, :k].mean(axis=1) for values in (gaps, noise, variances))
            luck[:, column] = 2 * bias * shift + shift**2 - variance / k
    return luck


def _of_numbers(cell: Cell, draws: Draws, queries: Floats, neighbors: Integers | None) -> _Replicate:
    problem, points = cell.problem, draws.references()[0]
    truth, means = np.asarray(problem.target_mean(queries)), np.asarray(problem.target_mean(points))
    variances = np.asarray(problem.target_variance(points))
    # Rounding is no noise: its square has no mean of zero.
    noise = np.where(variances > 0, draws.numbers()[1:] - means, 0)
    vote_luck = np.zeros((1, len(_VOTES)))
    if neighbors is not None:
        vote_luck = _mean_luck(means[neighbors] - truth[:, None], noise[neighbors], variances[neighbors])
    # A local model inherits the noise's size, and a global one its mean.
    set_luck = np.array(
        [np.mean(noise**2) - variances.mean(), noise.mean() ** 2 - variances.mean() / len(points)]
    )
    return _Replicate((_predict(cell, draws, queries) - truth) ** 2, vote_luck, set_luck)


def _replicate(cell: Cell, draws: Draws, n_rounds: int, *, with_votes: bool) -> _Replicate:
    rng = draws.shared_rng(_QUERIES)
    # Rules with more rounds still share the first.
    counts = [cell.n_queries, (n_rounds - 1) * cell.n_queries]
    rounds = [cell.problem.sample_points(rng, count, cell.n_features) for count in counts if count]
    queries, neighbors = np.concatenate(rounds, dtype=float), None
    if with_votes:
        neighbors = _nearest(draws.references()[0], queries, min(_VOTES[-1], cell.n_samples))
    return (_of_numbers if cell.averages_targets else _of_classes)(cell, draws, queries, neighbors)


def mean_regret(cell: Cell, draws: Draws) -> Floats:
    n_rounds, *weights = cell.controls or _UNTUNED
    of_votes, of_set = np.split(np.array(weights), [len(_VOTES)])
    found = _replicate(cell, draws, int(n_rounds), with_votes=bool(of_votes.any()))
    luck = found.vote_luck.mean(axis=0) @ of_votes + found.set_luck @ of_set
    return np.array([found.regrets.mean() - luck])


def tune_controls(cell: Cell, stream: int) -> list[float]:
    """The rounds of queries, then the weights. They change little with the size, so small sets serve."""
    small = replace(cell, n_samples=min(cell.n_samples, _TUNING_SIZE))
    try:
        draws = Draws(small, stream)
        found = [_replicate(small, draws.move_to(block), 4, with_votes=True) for block in range(_TUNING_SETS)]
    except ValueError:
        if small.n_samples == cell.n_samples:
            raise
        return list(_UNTUNED)  # It needs more rows, and does without.
    regrets, vote_luck, set_luck = (np.array(part) for part in zip(*found, strict=True))
    of_votes, explained = regress(vote_luck.reshape(-1, len(_VOTES)), regrets.ravel())
    of_votes *= explained > _LIKE_A_VOTE
    regrets = regrets - vote_luck @ of_votes
    of_set, _ = regress(set_luck, regrets.mean(axis=1))

    per_query = regrets.var(axis=1).mean()
    per_set = np.var(regrets.mean(axis=1) - set_luck @ of_set) - per_query / regrets.shape[1]
    wanted = per_query / _QUERY_NOISE / max(per_set * small.n_samples / cell.n_samples, 1e-300)
    n_rounds = 1 if of_votes.any() else round(np.clip(wanted / cell.n_queries, 1, _MOST_ROUNDS))
    return [n_rounds, *of_votes, *of_set]
