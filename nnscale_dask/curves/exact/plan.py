"""What every way of measuring a table's curve shares: its rules and sizes, and the Dataset that it fills."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import xarray as xr

from ... import schema
from ...findings.base import Finding
from ...interface import setting
from ...kernels.runtime.jit import Floats, Integers
from ...rules import NeighborRule, parse_rule
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints
from ..scores.base import Score
from ..tasks import Task, sizes_below
from .loss_sums import Losses
from .tallies import TALLIES
from .traits import describe_traits

_MOST_NEIGHBORS = 500


def fixed_vote(definition: str) -> NeighborRule:
    rule = parse_rule(definition)
    if not isinstance(rule, NeighborRule) or rule.estimates_density or not rule.has_fixed_k:
        raise ValueError(
            "A table's curve is for a fixed k or an estimator. Use rules such as 1-NN or 5-NN(p=1)."
        )
    return rule


def pick(scores: Sequence[Losses], measured: Integers, sizes: Integers) -> Losses:
    """Each rule's scores at some of the `measured` sizes, with the rule as their first axis."""
    columns = np.searchsorted(measured, sizes)
    return Losses(*(np.array(arrays)[..., columns] for arrays in zip(*scores, strict=True)))


class Plan(ABC):
    tasks: list[Task]
    n_sums: int

    def __init__(
        self, table: LabelledPoints, spec: CurveSpec, score: Score, largest: int, limit: str
    ) -> None:
        """`largest` is the largest training size, and `limit` says why."""
        self.table = table
        self.largest = largest
        self.score = score
        self.judged = score.exact_loss
        self.tally = TALLIES[table.target.task](table.target)
        self._spec = spec
        self.rules = list(map(fixed_vote, spec.rules))
        default = np.unique(sizes_below(largest, 2 * (largest + 1).bit_length()))
        self.sizes = np.array(spec.n_samples) if spec.n_samples else default
        if self.sizes[-1] > largest:
            raise ValueError(
                f"{setting('n_samples').rstrip('=')} can be at most {largest}, {limit}. For more, use the forecast."
            )
        most = int(self.sizes[-1])
        if table.splits.group_starts is not None:
            most = most * len(table.points) // table.splits.n_owners
        most = min(most, _MOST_NEIGHBORS)
        if max(int(rule.k) for rule in self.rules) > most:
            raise ValueError(f"k can be at most {most} here. Lower it.")

    def blank(self) -> xr.Dataset:
        curve = schema.new_curve(list(self._spec.rules), [self.table.points.shape[1]], self.sizes)
        if self.table.splits.group_starts is not None:
            curve.n_samples.attrs["long_name"] = "number of training groups"
        return curve

    def _new_curve(self) -> xr.Dataset:
        return self.tally.with_blanks(schema.with_blanks(self.blank(), schema.TABLE_CURVE))

    def _enter(self, curve: xr.Dataset, sizes: Integers, losses: Losses) -> None:
        cells = np.arange(curve.sizes["rule"])[:, None], 0, np.searchsorted(self.sizes, sizes)
        for name, values in self.tally.by_size(losses).items():
            curve[name].values[cells] = values

    def _summary(
        self,
        anchors: Integers,
        losses: Losses,
        traits: Floats | None,
        counts: Integers,
        judged: Integers | None = None,
    ) -> xr.Dataset:
        """`counts` are the strata's rows. The constant answer is `judged` on those, unless others are given."""
        of_strata = self.tally.traits(counts, counts if judged is None else judged)
        summary = describe_traits(anchors, losses, traits, counts, self.score)
        return summary.assign(schema.dataset_of(of_strata, schema.TABLE_TRAITS))

    def stamped(self) -> list[Floats | Integers]:
        """What the results depend on, besides the table's points and target."""
        starts = self.table.splits.group_starts
        return [] if starts is None else [starts]

    def scored_counts(self, sums: Floats) -> Integers | None:
        """The rows of each stratum that are scored, if they are only some of them."""
        return None

    def due(self, sums: Floats) -> Integers:
        """The tasks that are needed, as far as the sums so far can tell."""
        return np.arange(len(self.tasks))

    def findings(self, sums: Floats) -> list[Finding]:
        return []

    def _complete(self, curve: xr.Dataset, at_anchors: Losses, n_groups: int, counts: Integers) -> xr.Dataset:
        """`counts` are the strata's rows, in the order of their names."""
        full = {
            **self.tally.at_full_size(at_anchors, counts),
            "fold_error": at_anchors.by_fold[:, self.judged, :, -1],
            "n_groups": n_groups,
        }
        return curve.assign(schema.dataset_of(full, schema.FULL_SIZE))

    @abstractmethod
    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        """The curve from each task's row of sums, and the summary of a smaller sample for the back-test."""
