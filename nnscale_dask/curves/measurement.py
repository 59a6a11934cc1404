"""All the work of a table's curve: ranks for its votes, and fits for its other models."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from .. import schema
from ..findings.base import Finding
from ..kernels.runtime.jit import Floats, Integers
from ..specs.curve import CurveSpec, is_own_model
from .exact.in_time import TimePlan
from .exact.large import LargeTable, SampledPlan
from .exact.levels import SubsetPlan
from .exact.plan import Plan, fixed_vote
from .fits import Entrant, Fits, Receipts
from .learners.base import Features
from .learners.neighbors import Neighbors
from .lineup import Lineup, line_up
from .model import Model
from .model_curves import ModelCurves
from .rows import LabelledPoints
from .scores.base import Score
from .tasks import halvings
from .train_only import TrainOnly


class Reading(NamedTuple):
    """One way to take a table: its rows, who may train for whom, and what the learners get."""

    table: LabelledPoints
    features: Features  # Of the `whole` table.
    train_only: TrainOnly | None = None

    @classmethod
    def of(cls, whole: LabelledPoints, features: Features, is_train_only: NDArray[np.bool_]) -> "Reading":
        if not is_train_only.any():
            return cls(whole, features)
        train_only = TrainOnly(whole, is_train_only)
        return cls(train_only.of_others(), features, train_only)

    @property
    def whole(self) -> LabelledPoints:
        """The table with the rows that only train."""
        return self.train_only.whole if self.train_only else self.table

    @property
    def places(self) -> Integers:
        """Where each row of the table stands in the whole."""
        return self.train_only.others if self.train_only else np.arange(len(self.table.points))

    def line_up(
        self, spec: CurveSpec, score: Score, sizes: Integers, estimators: Mapping[str, object]
    ) -> Lineup:
        return line_up(self.table, self.features, spec, score, sizes, estimators, self.train_only)

    def fits(self, score: Score, entrants: Mapping[str, Entrant], seed: int) -> Fits:
        return Fits(self.table, self.features, score, entrants, seed, self.train_only)


def _plan(table: LabelledPoints | LargeTable, spec: CurveSpec, score: Score) -> Plan:
    if isinstance(table, LargeTable):
        return SampledPlan(table, spec, score)
    return (TimePlan if table.splits.is_ordered else SubsetPlan)(table, spec, score)


class Measurement:
    def __init__(
        self,
        reading: Reading,
        spec: CurveSpec,
        score: Score,
        estimators: Mapping[str, object] | None = None,
        *,
        large: LargeTable | None = None,
        naive: tuple[Reading, Score] | None = None,
    ) -> None:
        """If the table is `large`, the reading is of a sample. The first rule is also scored on a `naive` reading."""
        self.spec, self.score, self.table = spec, score, reading.table
        self._whole = reading.whole
        self.plan = _plan(large or reading.table, spec.with_votes_only(), score)
        self._lineup = reading.line_up(spec, score, self.plan.sizes, estimators or {})
        self.fits = reading.fits(score, self._lineup.entrants, spec.seed)
        self._naive = naive and self._naive_fits(*naive, estimators or {})
        self._models: ModelCurves | None = None
        self.tasks = [*self.plan.tasks, *self.fits.tasks, *(self._naive.tasks if self._naive else ())]
        self._n_exact, self._n_main = len(self.plan.tasks), len(self.plan.tasks) + len(self.fits.tasks)
        self.longest_receipt = max(
            self.plan.n_sums, self.fits.longest_receipt, self._naive.longest_receipt if self._naive else 0
        )

    def _naive_fits(self, reading: Reading, score: Score, estimators: Mapping[str, object]) -> Fits:
        """For every rule that may come first. Only those that prove to be needed are computed."""
        full = np.array([reading.table.splits.largest])
        entrants = reading.line_up(self.spec, score, full, estimators).entrants
        names = [self.spec.lead] if self.spec.lead else self._lineup.families
        at_full = {name: Entrant(entrants[name].learner, full, shares_fits=False) for name in names}
        return reading.fits(score, at_full, self.spec.seed)

    def _naive_names(self, lead: str) -> set[str]:
        """One who chose a model on a naive split would also have tried neighbours, which gain most from it."""
        return {lead} if self.spec.lead else {lead, Neighbors.name}

    def fingerprints(self, *, of_own_models: bool) -> dict[str, str]:
        return {
            name: entrant.learner.fingerprint()
            for name, entrant in self._lineup.entrants.items()
            if is_own_model(self.spec.definitions.get(name, name)) == of_own_models
        }

    def assumptions(self) -> list[Finding]:
        entrants = self._lineup.entrants.items()
        return [finding for name, entrant in entrants for finding in entrant.learner.assumptions(name)]

    def model_of(self, curve: xr.Dataset) -> Model:
        """The one that the finished curve's answer is for, ready to be fitted again."""
        first = curve.isel(rule=0, n_features=0)
        learner = self._lineup.learners[first.rule.item()]
        setting = learner.settings.index(first.setting.item()) if len(learner.settings) > 1 else 0
        return Model(learner, setting, self.score)

    def stamp(self) -> str:
        """Of the rows, or of as many as a large table has shown."""
        digest = hashlib.sha256()
        tables = [self.table] if self._whole is self.table else [self.table, self._whole]
        arrays = [values for own in tables for values in (own.points, own.target.values)]
        for values in (*arrays, *self.plan.stamped()):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:16]

    def blank(self) -> xr.Dataset:
        names = self._lineup.rules
        return _named(self.plan.blank().isel(rule=[0] * len(names)), names)

    def _sums(self, receipts: Receipts) -> Floats:
        sums = np.full((self._n_exact, self.plan.n_sums), np.nan)
        for row, receipt in zip(sums, receipts, strict=False):
            if receipt is not None:
                row[: len(receipt)] = receipt
        return sums

    def _model_curves(self, receipts: Receipts) -> ModelCurves:
        self._models = self._models or ModelCurves(
            self.fits, receipts[self._n_exact :], self._lineup.families
        )
        return self._models

    def due(self, receipts: Receipts) -> list[int]:
        """The tasks that are needed, as far as the receipts so far can tell."""
        fitting = range(self._n_exact, self._n_main)
        due = [*fitting, *self.plan.due(self._sums(receipts)).tolist()]
        if self._naive and all(receipts[number] is not None for number in fitting):
            for name in self._naive_names(self.spec.lead or str(self._model_curves(receipts).best)):
                due += [self._n_main + number for number in self._naive.numbers_of(name)]
        return due

    def findings(self, receipts: Receipts) -> list[Finding]:
        return self.plan.findings(self._sums(receipts))

    def _rules(self, exact: xr.Dataset, models: ModelCurves) -> list[str]:
        """On a large table the families saw only a sample, and a vote among all the rows may beat them."""
        rules = self._lineup.rules
        if self.spec.lead or models.best is None:
            return rules
        is_sampled = self.plan.largest > self.table.splits.largest
        if is_sampled and self.score.is_exact and exact.anchor_error.values[0, -1] < models.loss(models.best):
            return rules
        return [models.best, *rules]

    def _row(self, name: str, exact: xr.Dataset, models: ModelCurves, scored: Integers | None) -> xr.Dataset:
        """The variables of one rule, each from its own source."""
        votes, entrants = self._lineup.votes, self._lineup.entrants
        by_rule = exact[[variable for variable in exact if "rule" in exact[variable].dims]]
        if name in votes:
            row = by_rule.sel(rule=[votes[name]]).copy(deep=True)
        else:
            row = by_rule.isel(rule=[0]).map(
                lambda values: values.copy(data=np.full(values.shape, np.nan, values.dtype))
            )
        row = schema.with_blanks(row.assign_coords(halving=np.arange(7)), schema.BY_RULE).drop_vars("halving")
        if name in votes:
            row.n_neighbors.values[0] = fixed_vote(votes[name]).k
        else:
            models.enter_errors(row, name)
        if name in votes and self.score.is_exact:
            judged = self.table.target.loss_names[self.score.exact_loss]
            row.score_value.values[:], row.score_value_se.values[:] = row[judged], row[f"{judged}_se"]
            row.score_grain.values[0] = (
                self._grain(self._judged) if scored is None else self.score.grain(scored)
            )
        else:
            models.enter_score(row, name)
            row.score_grain.values[0] = self._grain(self.fits.rows)
        if name in entrants:
            models.enter_details(row, name)
        return _named(row, [name])

    def measured(self, receipts: Receipts) -> tuple[xr.Dataset, xr.Dataset | None]:
        """The curve, and for the back-test the traits of an eighth of the rows under the same votes."""
        exact, smaller = self.plan.measured(self._sums(receipts))
        models, score, target = self._model_curves(receipts), self.score, self.table.target
        rules, sizes = self._rules(exact, models), halvings(self.table.splits.largest)
        if self.plan.largest > sizes[-1] and self._lineup.entrants and not self.spec.n_samples:
            exact = exact.reindex(
                n_samples=np.union1d(exact.n_samples, sizes), fill_value={"is_exact": False}
            )
        scored = self.plan.scored_counts(self._sums(receipts))
        rows = [self._row(name, exact, models, scored) for name in rules]
        curve = exact.drop_dims("rule").merge(xr.concat(rows, "rule"))
        if rules != list(self._lineup.votes):
            curve.is_exact.values[:] = False
        about = {
            "halving_samples": sizes,
            "neighbor_loss": exact.anchor_error.values[0],
            "constant_loss": score.baseline(target.take(self._judged)),
        }
        about |= {"target_spread": target.take(self._judged).spread}
        if self._naive:
            results = [
                self._naive.result(name, receipts[self._n_main :]) for name in self._naive_names(rules[0])
            ]
            if losses := [result.loss for result in results if result]:
                about["naive_loss"] = min(losses)
        curve = curve.assign(schema.dataset_of(about, schema.OF_THE_SCORE))
        if self._lineup.families:
            curve = curve.merge(models.of_families(rules[0]))
        attributes = {"score": score.name, "task": target.task, "left_out": self.table.splits.left_out}
        if score.positive >= 0:
            attributes["positive"] = target.name_of(score.positive)
        if smaller is not None:
            smaller = smaller.assign_coords(rule=exact.rule).assign(neighbor_loss=smaller.anchor_error[0])
        return _as_asked(curve, self.spec).assign_attrs(attributes), smaller

    @property
    def _judged(self) -> Integers:
        """In time, only the later rows are."""
        return np.flatnonzero(self.table.splits.folds >= 0)

    def _grain(self, rows: Integers) -> float:
        """Where there are groups, a class counts by those that have it, and a whole group may go wrong."""
        splits, target = self.table.splits, self.table.target
        if splits.group_starts is None:
            return self.score.grain(target.take(rows).counts)
        pairs = np.unique(splits.owners[rows] * target.n_strata + target.strata[rows])
        n_groups = np.array([len(np.unique(splits.owners[rows]))])
        return max(self.score.grain(np.bincount(pairs % target.n_strata)), self.score.grain(n_groups))


def _named(curve: xr.Dataset, names: list[str]) -> xr.Dataset:
    return curve.assign_coords(
        rule=("rule", np.array(names, object), {"long_name": schema.COORDINATES["rule"]})
    )


def _as_asked(curve: xr.Dataset, spec: CurveSpec) -> xr.Dataset:
    """Where the balanced error or the MAE was asked for by name, `error` holds it."""
    asked = {"balanced": "balanced_error", "mae": "absolute_error"}.get(spec.score or "")
    if asked is None:
        return curve
    values = {
        "plain_error": curve.error.values,
        "plain_error_se": curve.error_se.values,
        "error": curve[asked].values,
        "error_se": curve[f"{asked}_se"].values,
    }
    return curve.assign(schema.dataset_of(values, schema.PLAIN_CURVE | schema.MEASURED))
