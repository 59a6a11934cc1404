"""The rows that a model doubts most, spread out so that no two teach it the same."""

import heapq
from typing import NamedTuple

import numpy as np

from ...cores import thread_count
from ...curves.learners.base import Features
from ...curves.model import MOST_CHANCES, Model
from ...curves.target import Classes, Labels, Target
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.index import NeighborIndex
from ...pairwise.metrics import Space

_VOTES = (2, 8)
_N_HALVINGS = 2  # Of the trained rows, for numbers. Each gives two models.
# These were chosen on ten tables, by the error that is left after doubling 400 rows.
_VOTE_SHARE = 0.25  # Of a chance. Neighbours doubt where a model is sure without cause.
_NEARNESS_POWER = 0.25
_LUCK_POWER = 0.15  # Rows that all lie on today's boundary would hold a linear model to it.


class Picks(NamedTuple):
    places: Integers  # Among the candidates, best first.
    guesses: Labels  # As (pick, 2): the two likeliest labels, or the lowest and highest prediction.


class Picker(NamedTuple):
    model: Model
    features: Features  # Of the labelled rows and the candidates.
    trained: Integers
    known: Target  # Of the trained rows.

    def _between_classes(
        self, known: Classes, candidates: Integers, voters: Integers
    ) -> tuple[Floats, Labels]:
        """A model doubts a row if its two likeliest classes are about as likely."""
        chances = self.model.predict(self.features, self.trained, known, candidates).values
        votes = np.mean([known.vote(voters[:, :k]).values for k in _VOTES], axis=0)
        chances = (1 - _VOTE_SHARE) * chances + _VOTE_SHARE * votes
        if self.model.score.for_checks == "balanced":  # There a rare class wins with a smaller chance.
            chances = chances / np.sqrt(known.counts.clip(1)) * (known.counts > 0)
            chances /= chances.sum(axis=1, keepdims=True)
        likeliest = np.argsort(-chances, axis=1)[:, :2]
        first, second = np.take_along_axis(chances, likeliest, axis=1).T
        return 1 - (first - second), known.names[likeliest]

    def _between_numbers(self, candidates: Integers) -> tuple[Floats, Floats]:
        """A model doubts a row if halves of the labelled rows teach it different answers."""
        rng, answers = np.random.default_rng(0), []
        for _ in range(_N_HALVINGS):
            for half in np.array_split(rng.permutation(len(self.trained)), 2):
                output = self.model.predict(
                    self.features, self.trained[half], self.known.take(half), candidates
                )
                answers.append(output.values)
        return np.std(answers, axis=0), np.column_stack([np.min(answers, axis=0), np.max(answers, axis=0)])

    def pick(self, candidates: Integers, count: int) -> Picks:
        """The candidates must be shuffled, so that ties fall at random."""
        points = frozen(self.features.points[candidates])
        index = NeighborIndex(frozen(self.features.points[self.trained]), Space(), len(points))
        distances, voters = index.search(points, min(_VOTES[-1], len(self.trained)), n_threads=thread_count())
        guesses: Labels
        if isinstance(self.known, Classes):
            n_parts = -(-len(candidates) * self.known.n_strata // MOST_CHANCES)
            parts = zip(np.array_split(candidates, n_parts), np.array_split(voters, n_parts), strict=True)
            judged = [self._between_classes(self.known, *part) for part in parts]
            doubts, guesses = map(np.concatenate, zip(*judged, strict=True))
        else:
            spreads, guesses = self._between_numbers(candidates)
            doubts = spreads * distances[:, 0]  # Far from every label, even models that agree are guessing.
        # Ranks mean the same for a timid model as for a bold one.
        ranks = 1 + np.argsort(np.argsort(doubts, kind="stable"))
        luck = np.random.default_rng(0).random(len(ranks)) ** _LUCK_POWER
        places = spread_out(points, luck * ranks / len(ranks), distances[:, 0], count)
        return Picks(places, guesses[places])


def spread_out(points: Floats, doubts: Floats, reaches: Floats, count: int) -> Integers:
    """Each pick lowers the doubt of the rows to which it is nearer than their `reaches`, those to a labelled row.

    Doubts only fall, so a row's is brought up to date only when it comes first.
    """
    queue = [(-doubt, place, 0) for place, doubt in enumerate((doubts * (reaches > 0)).tolist())]
    heapq.heapify(queue)
    picked: list[int] = []
    chosen = np.empty((count, points.shape[1]))
    while len(picked) < count:
        priority, place, n_seen = heapq.heappop(queue)
        if n_seen < len(picked) and priority < 0:
            nearest = np.linalg.norm(chosen[n_seen : len(picked)] - points[place], axis=1).min()
            priority = max(priority, -doubts[place] * (nearest / reaches[place]) ** _NEARNESS_POWER)
            heapq.heappush(queue, (priority, place, len(picked)))
        else:
            chosen[len(picked)] = points[place]
            picked.append(place)
    return np.array(picked, np.int64)
