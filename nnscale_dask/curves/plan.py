"""What every way of measuring a table's curve shares: its rules and sizes, and the Dataset that it fills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .. import schema
from ..findings.base import Finding
from ..interface import setting
from ..kernels.runtime.jit import Floats, Integers
from ..rules import NeighborRule, parse_rule
from ..specs.curve import CurveSpec, Score
from .rows import LabelledPoints
from .scores import BALANCED, PLAIN, Scores
from .traits import describe_traits

_MOST_NEIGHBORS = 500


class Work(NamedTuple):
    label: str
    measure: Callable[..., Any]  # Of the inputs, it gives one row of sums.
    cost: float
    # Large, and sent to a cluster once. If None, `measure` takes the threads and gives a Dask graph of that row.
    inputs: tuple[object, ...] | None


def _halvings(largest: int, count: int) -> Integers:
    return np.maximum(1, np.round(largest * 2 ** (-np.arange(count) / 2))).astype(np.int64)[::-1]


def anchor_sizes(largest: int) -> Integers:
    """The top factor of eight."""
    return _halvings(largest, 7)


def _fixed_rules(names: Sequence[str]) -> list[NeighborRule]:
    rules = [rule for rule in map(parse_rule, names) if isinstance(rule, NeighborRule)]
    if len(rules) < len(names) or any(rule.estimates_density or not rule.has_fixed_k for rule in rules):
        raise ValueError(
            "A table's curve is for a fixed k or an estimator. Use rules such as 1-NN or 5-NN(p=1)."
        )
    return rules


def pick(scores: Sequence[Scores], measured: Integers, sizes: Integers) -> Scores:
    """Each rule's scores at some of the `measured` sizes, with the rule as their first axis."""
    columns = np.searchsorted(measured, sizes)
    return Scores(*(np.array(arrays)[..., columns] for arrays in zip(*scores, strict=True)))


class Plan(ABC):
    works: list[Work]
    n_sums: int

    def __init__(
        self, table: LabelledPoints, spec: CurveSpec, score: Score, largest: int, limit: str
    ) -> None:
        """`largest` is the largest training size, and `limit` says why."""
        self.table = table
        self.largest = largest
        self.score = score
        self.judged = BALANCED if score == "balanced" else PLAIN
        self._spec = spec
        self.rules = _fixed_rules(list(spec.rules))
        default = np.unique(_halvings(largest, 2 * (largest + 1).bit_length()))
        self.sizes = np.array(spec.n_samples) if spec.n_samples else default
        if self.sizes[-1] > largest:
            raise ValueError(
                f"{setting('n_samples').rstrip('=')} can be at most {largest}, {limit}. For more, use the forecast."
            )
        most = min(int(self.sizes[-1]) * len(table.points) // table.n_groups, _MOST_NEIGHBORS)
        if max(int(rule.k) for rule in self.rules) > most:
            raise ValueError(f"k can be at most {most} here. Lower it.")

    def blank(self) -> xr.Dataset:
        curve = schema.new_curve(list(self._spec.rules), [self.table.points.shape[1]], self.sizes)
        if self.table.starts is not None:
            curve.n_samples.attrs["long_name"] = "number of training groups"
        return curve

    def _new_curve(self) -> xr.Dataset:
        names = self.table.class_names
        axis = (
            "class",
            names.astype(object) if names.dtype.kind in "UT" else names,
            {"long_name": schema.COORDINATES["class"]},
        )
        return schema.with_blanks(
            self.blank().assign_coords({"class": axis}), schema.TABLE_CURVE | schema.PLAIN_CURVE
        )

    def _enter(
        self, curve: xr.Dataset, sizes: Integers, scores: Scores, rules: list[int] | None = None
    ) -> None:
        cells = (
            np.arange(curve.sizes["rule"])[rules or slice(None), None],
            0,
            np.searchsorted(self.sizes, sizes),
        )
        asked = BALANCED if self._spec.score == "balanced" else PLAIN
        for name, score in (("error", asked), ("plain_error", PLAIN), ("balanced_error", BALANCED)):
            if name in curve:
                curve[name].values[cells] = scores.errors[:, score]
                curve[f"{name}_se"].values[cells] = scores.standard_errors[:, score]
        curve.class_error.values[cells] = scores.by_class[:, self.table.class_places].swapaxes(1, 2)

    def _summary(
        self, anchors: Integers, scores: Scores, traits: Floats | None, classes: Integers
    ) -> xr.Dataset:
        return describe_traits(
            anchors,
            scores.errors[:, self.judged],
            scores.standard_errors[:, self.judged],
            traits,
            classes,
            self.score,
        )

    def _at_full_size(self, at_anchors: Scores) -> dict[str, Floats]:
        return {
            "full_error": at_anchors.errors[:, PLAIN, -1],
            "full_error_se": at_anchors.standard_errors[:, PLAIN, -1],
            "full_balanced_error": at_anchors.errors[:, BALANCED, -1],
            "full_class_error": at_anchors.by_class[:, self.table.class_places, -1],
            "fold_error": at_anchors.by_fold[:, self.judged, :, -1],
        }

    def overwrite(
        self,
        curve: xr.Dataset,
        smaller: xr.Dataset | None,
        rules: list[int],
        at_sizes: Scores,
        at_anchors: Scores,
        for_back_test: Scores,
    ) -> None:
        """Give some rules of a measured curve the scores of models."""
        self._enter(curve, self.sizes, at_sizes, rules)
        for name, values in self._at_full_size(at_anchors).items():
            curve[name].values[rules] = values
        for summary, scores in ((curve, at_anchors), (smaller, for_back_test)):
            if summary is not None:
                summary.anchor_error.values[rules] = scores.errors[:, self.judged]
                summary.anchor_error_se.values[rules] = scores.standard_errors[:, self.judged]
        curve.is_sampled.values[rules] = True
        curve.is_exact.values[:] = False

    def due(self, sums: Floats) -> Integers:
        """The works that are needed, as far as the sums so far can tell."""
        return np.arange(len(self.works))

    def findings(self, sums: Floats) -> list[Finding]:
        return []

    def _complete(self, curve: xr.Dataset, at_anchors: Scores, n_groups: int, counts: str) -> xr.Dataset:
        class_rows = np.bincount(self.table.classes)[self.table.class_places]
        full = {**self._at_full_size(at_anchors), "class_rows": class_rows, "n_groups": n_groups}
        curve = curve if self._spec.score == "balanced" else curve.drop_vars(list(schema.PLAIN_CURVE))
        return curve.assign(schema.dataset_of(full, schema.FULL_SIZE)).assign_attrs(
            score=self.score, left_out=counts
        )

    @abstractmethod
    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        """The curve from each work's row of sums, and the summary of a smaller sample for the back-test."""
