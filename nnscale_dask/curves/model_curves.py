"""What fitted models add to a table's curve: their rules' variables, and how the families compare."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from .. import schema
from .choice import best_of
from .fits import Fits, Receipts, Result
from .learners.neighbors import Neighbors
from .scores.base import Estimate
from .tasks import halvings


class ModelCurves:
    """Of fits that have all their receipts."""

    def __init__(self, fits: Fits, receipts: Receipts, families: Sequence[str]) -> None:
        self._fits, self._receipts, self._families = fits, receipts, families
        self._sizes = halvings(fits.table.splits.largest)
        self.best: str | None = None
        self._best_flattery = 0.0
        if families:
            entries = [(name, own) for name in families for own in self.full(name).rivals]
            place, self._best_flattery = best_of([own for _, own in entries], fits.owners)
            self.best = entries[place][0]

    def full(self, name: str) -> Result:
        result = self._fits.result(name, self._receipts)
        assert result is not None  # A failure at full size has stopped the job.
        return result

    def _at(self, name: str, size: int) -> Result | None:
        return self._fits.result(name, self._receipts, size)

    def loss(self, name: str, size: int | None = None) -> float:
        """The best family also bears the flattery of its choice, and no other is then shown as better than it."""
        result, full = self._at(name, size or self._sizes[-1]), self.full(name)
        if result is None or self.best is None or name not in self._families:
            return np.nan if result is None else result.loss
        least = self.full(self.best).estimate.loss + self._best_flattery
        shift = least - full.loss if name == self.best else max(0, least - full.loss)
        return float(np.clip(result.loss + shift, 0, self._fits.score.worst))

    def _error(self, result: Result | None) -> float:
        return np.nan if result is None else self._fits.standard_error(result.estimate)

    def enter_score(self, row: xr.Dataset, name: str) -> None:
        """Into the variables of one rule."""
        fits, estimate = self._fits, self.full(name).estimate
        for at, size in enumerate(row.n_samples.values.tolist()):
            row.score_value.values[0, 0, at] = fits.score.value(self.loss(name, size))
            row.score_value_se.values[0, 0, at] = self._error(self._at(name, size))
        row.halving_loss.values[0] = [self.loss(name, size) for size in self._sizes.tolist()]
        row.halving_loss_se.values[0] = [self._error(self._at(name, size)) for size in self._sizes.tolist()]
        for variable, values in (
            ("anchor_error", row.halving_loss),
            ("anchor_error_se", row.halving_loss_se),
        ):
            row[variable].values[0] = np.nan
            row[variable].values[0, ::2] = values.values[0, -4:]
        row.fold_error.values[0] = fits.without_each_fold(estimate) - estimate.loss + self.loss(name)
        held_out = self.full(name).held_out
        evenly = held_out._replace(weights=held_out.weights / fits.table.splits.emphasis(fits.rows))
        row.sign_of_learning.values[0] = fits.score.sign_of_learning(evenly, fits.owners)
        row.is_fitted.values[0] = True

    def _exact_losses(self, name: str, size: int) -> list[Estimate]:
        """The one that is the score itself carries the allowance for its choice."""
        result, score = self._at(name, size), self._fits.score
        assert result is not None
        losses = list(score.beside(result.held_out).exact_losses)
        if score.is_exact:
            losses[score.exact_loss] = losses[score.exact_loss]._replace(loss=self.loss(name, size))
        return losses

    def enter_errors(self, row: xr.Dataset, name: str) -> None:
        """The figures that neighbour ranks give for a vote, for a rule that is no vote."""
        fits, target = self._fits, self._fits.table.target
        for at, size in enumerate(row.n_samples.values.tolist()):
            if result := self._at(name, size):
                for variable, estimate in zip(target.loss_names, self._exact_losses(name, size), strict=True):
                    row[variable].values[0, 0, at] = estimate.loss
                    row[f"{variable}_se"].values[0, 0, at] = fits.standard_error(estimate)
                if (by_class := fits.score.beside(result.held_out).by_class) is not None:
                    row.class_error.values[0, 0, at] = by_class[target.by_name]
        full = self._exact_losses(name, self._sizes[-1])
        for variable, estimate in zip(target.loss_names, full, strict=True):
            row[f"full_{variable}"].values[0] = estimate.loss
        row.full_error_se.values[0] = fits.standard_error(full[0])
        if (by_class := fits.score.beside(self.full(name).held_out).by_class) is not None:
            row.full_class_error.values[0] = by_class[target.by_name]
        row.is_sampled.values[0] = True

    def enter_details(self, row: xr.Dataset, name: str) -> None:
        """What only predictions show. For an exact rule, the skew is scaled to its own standard error."""
        fits, result = self._fits, self.full(name)
        # Ten periods are too few to show a skew.
        if not fits.table.splits.is_ordered and (error := result.estimate.standard_error(fits.owners)):
            skewness = result.estimate.skew(fits.owners) / error
            if row.is_fitted.item() or not fits.score.grain(fits.table.target.counts):
                row.score_skew.values[0] = np.nan_to_num(skewness * row.anchor_error_se.values[0, -1])
        row.setting.values[0] = fits.entrants[name].learner.settings[result.setting]
        row.tail_share.values[0] = fits.score.tail_share(result.held_out)
        if auc := fits.score.beside(result.held_out).auc:
            row.auc.values[0], row.auc_se.values[0] = 1 - auc.loss, fits.standard_error(auc)

    def of_families(self, lead: str) -> xr.Dataset:
        """Each family's curve, and its paired difference from the rule that the answer is for."""
        fits, names, sizes = self._fits, self._families, self._sizes.tolist()
        results = [self.full(name) for name in names]
        ours = self.full(lead if lead in fits.entrants else str(self.best)).estimate
        values = {
            "model_loss": [[self.loss(name, size) for size in sizes] for name in names],
            "model_loss_se": [[self._error(self._at(name, size)) for size in sizes] for name in names],
            "model_skew": [result.estimate.skew(fits.owners) for result in results],
            "model_gain": [
                self.loss(lead if lead in fits.entrants else str(self.best)) - self.loss(name)
                for name in names
            ],
            "model_gain_se": [fits.standard_error(ours.minus(result.estimate)) for result in results],
            "model_setting": np.array(
                [
                    fits.entrants[name].learner.settings[own.setting]
                    for name, own in zip(names, results, strict=True)
                ],
                object,
            ),
        }
        for name, result in zip(names, results, strict=True):
            if isinstance(learner := fits.entrants[name].learner, Neighbors):
                values |= {"best_k": learner.ks[result.setting], **self._rival("best_k_error", name)}
            elif name == "boosting":
                values |= self._rival("boosting_error", name)
        axis = "model", np.array(names, object), {"long_name": "family of models"}
        return schema.dataset_of(values, schema.FAMILIES).assign_coords(model=axis)

    def _rival(self, variable: str, name: str) -> dict[str, float]:
        return {variable: self.loss(name), f"{variable}_se": self._error(self.full(name))}
