"""All the work of a table's curve: a plan for its rules of neighbours, and fits for its other models."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ..kernels.runtime.jit import Floats, Integers
from ..rules import OwnRule, parse_rule
from ..specs.curve import NAMED_MODELS, CurveSpec, Score
from .in_time import TimePlan
from .large import LargeTable, SampledPlan
from .levels import SubsetPlan
from .plan import Plan
from .rows import LabelledPoints

if TYPE_CHECKING:
    from .models import Models


def _is_model(definition: str) -> bool:
    return definition in NAMED_MODELS or isinstance(parse_rule(definition), OwnRule)


def has_models(spec: CurveSpec) -> bool:
    return any(map(_is_model, spec.definitions.values()))


class Measurement:
    def __init__(
        self,
        table: LabelledPoints | LargeTable,
        spec: CurveSpec,
        score: Score,
        estimators: Mapping[str, object] | None = None,
        model_points: Floats | None = None,
    ) -> None:
        """`estimators` are the objects that a spec cannot hold. Models get `model_points`, if there are any."""
        self.spec, self._table = spec, table
        votes = [definition for definition in spec.definitions.values() if not _is_model(definition)]
        # The floor and the traits need neighbours, whatever the rules.
        of_votes = spec.model_copy(update={"rules": list(dict.fromkeys(votes)) or ["1-NN"]})
        self.plan: Plan
        if isinstance(table, LargeTable):
            self.plan = SampledPlan(table, of_votes, score)
        else:
            self.plan = (SubsetPlan if table.times is None else TimePlan)(table, of_votes, score)
        self.models = self._models(estimators or {}, model_points) if has_models(spec) else None
        self.works = [*self.plan.works, *(self.models.works if self.models else ())]
        self.n_sums = self.plan.n_sums

    def _models(self, estimators: Mapping[str, object], points: Floats | None) -> "Models":
        from ..estimators import own  # Only these rules need scikit-learn.
        from .models import Models, named_model

        rules = {}
        for name, definition in self.spec.definitions.items():
            if definition in NAMED_MODELS:
                rules[name] = OwnRule(name, named_model(definition, self.plan.score))
            elif _is_model(definition):
                rules[name] = own.load(OwnRule(definition), estimators.get(name))
        table = self.plan.table if points is None else self.plan.table._replace(points=points)
        return Models(table, rules, self.plan.sizes, self.plan.largest, self.spec.seed)

    def stamp(self) -> str:
        """Of the rows, or of as many as a large table has shown."""
        table, digest = self.plan.table, hashlib.sha256()
        arrays = [table.points, table.classes, table.starts, table.times]
        if isinstance(self._table, LargeTable) and isinstance(self.plan, SampledPlan):
            arrays += [self._table.class_counts, np.ascontiguousarray(self.plan.queries)]
        for values in arrays:
            if values is not None:
                digest.update(values.data)
        return digest.hexdigest()[:16]

    def _named(self, curve: xr.Dataset, names: list[str]) -> xr.Dataset:
        return curve.assign_coords(rule=("rule", np.array(names, object), curve.rule.attrs))

    def blank(self) -> xr.Dataset:
        names = list(self.spec.definitions)
        return self._named(self.plan.blank().isel(rule=[0] * len(names)), names)

    def due(self, sums: Floats) -> Integers:
        """The works that are needed, as far as the sums so far can tell."""
        return np.append(self.plan.due(sums), np.arange(len(self.plan.works), len(self.works)))

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        curve, smaller = self.plan.measured(sums[: len(self.plan.works)])
        votes, definitions = curve.rule.values.tolist(), self.spec.definitions
        if votes == list(definitions) == list(definitions.values()):
            return curve, smaller
        # A model starts as a copy of the first vote, and then takes its own scores.
        places = [votes.index(own) if own in votes else 0 for own in definitions.values()]
        curve = self._named(curve.isel(rule=places), list(definitions))
        smaller = smaller and smaller.isel(rule=places)
        if self.models:
            rows = [at for at, name in enumerate(definitions) if name in self.models.rules]
            self.plan.overwrite(curve, smaller, rows, *self.models.measured(sums[len(self.plan.works) :]))
        return curve, smaller
