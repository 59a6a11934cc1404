"""Which rules a table's curve is for, and which learners are fitted for them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..interface import setting
from ..kernels.runtime.jit import Integers
from ..rules import OwnRule
from ..specs.curve import NAMED_MODELS, CurveSpec, is_own_model
from .exact.plan import fixed_vote
from .fits import Entrant
from .learners import FAMILIES, families_for
from .learners.base import Features, Learner, calls_for_logistic
from .learners.linear import Logistic
from .learners.neighbors import NeighborMean, NeighborVote
from .rows import LabelledPoints
from .scores.base import Score
from .tasks import halvings
from .train_only import TrainOnly

_NEIGHBORS = {kind.task: kind for kind in (NeighborVote, NeighborMean)}


class Lineup(NamedTuple):
    rules: list[str]  # As asked for. The best family goes before them if no rule was named.
    votes: dict[str, str]  # The definition of each rule whose curve comes from neighbour ranks.
    families: list[str]
    entrants: dict[str, Entrant]
    learners: dict[str, Learner]  # Of every rule and family, whether or not it is fitted.


def _named(name: str, table: LabelledPoints) -> Learner:
    if learner := next((own for own in FAMILIES if (own.name, own.task) == (name, table.target.task)), None):
        return learner
    raise ValueError(
        f"The model {name} is not for {table.target.task}, which the target is taken to hold. "
        f"Use one of {', '.join(families_for(table.target))}, or change {setting('task')}."
    )


def _own(
    definition: str, source: object, table: LabelledPoints, features: Features, score: Score, sizes: Integers
) -> Learner:
    from ..estimators.own import load  # Only these rules need scikit-learn.
    from .learners.own import OWN_MODELS

    shapes = tuple((size, table.points.shape[1]) for size in sizes.tolist() if size >= 10)
    model = OWN_MODELS[table.target.task](load(OwnRule(definition), source), shapes)
    return model.suited_to(features, table.target, score)


def line_up(
    table: LabelledPoints,
    features: Features,
    spec: CurveSpec,
    score: Score,
    sizes: Integers,
    estimators: Mapping[str, object],
    train_only: TrainOnly | None,
) -> Lineup:
    """`sizes` are those of the curve, and `estimators` the objects that a spec cannot hold."""
    largest = table.splits.largest
    read = np.unique(halvings(largest))
    shown = np.union1d(read, sizes[sizes <= largest])
    of_families = shown if spec.n_samples else read
    votes, entrants = {}, {}
    learners: dict[str, Learner] = {}
    for name, definition in spec.definitions.items():
        if definition in NAMED_MODELS:
            entrants[name] = Entrant(_named(definition, table), shown, shares_fits=True)
        elif is_own_model(definition):
            whole = train_only.whole if train_only else table
            learner = _own(definition, estimators.get(name), whole, features, score, shown)
            entrants[name] = Entrant(learner, shown, shares_fits=False)
        else:
            votes[name], rule = definition, fixed_vote(definition)
            learner = learners[name] = _NEIGHBORS[table.target.task]((int(rule.k),), rule.p)
            if train_only and name == spec.lead:  # Neighbour ranks would test every row that trains.
                del votes[name]
            if name not in votes or not score.is_exact:
                entrants[name] = Entrant(learner, shown, shares_fits=True)
            elif spec.tries_families and name == spec.lead:
                # Its own predictions pair it with the families, which then only have to be compared with it.
                of_families = np.array([largest])
                entrants[name] = Entrant(learner, of_families, shares_fits=True)
    families = families_for(table.target) if spec.tries_families else {}
    if families and calls_for_logistic(features, table.target):
        families = {Logistic.name: Logistic()} | families
    for name, learner in families.items():
        if spec.definitions.get(name, name) != name:
            raise ValueError(f"The name {name} is that of a built-in model. Give your rule another.")
        entrants.setdefault(name, Entrant(learner, of_families, shares_fits=True))
    learners |= {name: entrant.learner for name, entrant in entrants.items()}
    return Lineup(list(spec.definitions), votes, list(families), entrants, learners)
