"""Whether to standardise a table's features, by trying both ways."""

import numpy as np
from numpy.typing import NDArray

from ..curves.exact.loss_sums import n_sums, sums_in
from ..curves.exact.subsets import Block, Request
from ..findings.base import Finding
from ..findings.columns import ScaleChosen
from ..io.tables.encoding import Scale
from ..kernels.losses.rank_losses import N_FOLDS
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..specs.reading import ScaleName

_TRIAL_ROWS = 10_000
_ROWS_OF_A_GROUP = 20  # At least, where it has them.


def _trial_error(points: Floats, classes: Integers, starts: Integers | None) -> float:
    """Of 1-NN, leaving one row or group out."""
    n_classes = int(classes.max()) + 1
    weights = np.full((2, N_FOLDS + 1, n_classes), 1.0)
    sums = sums_in(np.zeros(n_sums(n_classes, 1)), weights)
    n_groups = len(points) if starts is None else len(starts) - 1
    Block(frozen(points), classes, 2.0, starts).add_losses(
        0, 1, [Request(1, np.array([n_groups - 1]), 0, sums)]
    )
    return round(float(sums.by_class.sum()), 6) / len(points)  # So that rounding decides no tie.


def _first_groups(starts: Integers) -> tuple[Integers, Integers]:
    """About _TRIAL_ROWS rows from many groups, and where each group starts among them."""
    sizes = np.diff(starts)[:_TRIAL_ROWS]
    sizes = np.minimum(sizes, max(_TRIAL_ROWS // len(sizes), _ROWS_OF_A_GROUP))
    sizes = sizes[: max(2, np.searchsorted(np.cumsum(sizes), _TRIAL_ROWS, side="right"))]
    own_starts = np.append(0, np.cumsum(sizes))
    spread = [np.arange(size) * whole // size for size, whole in zip(sizes, np.diff(starts), strict=False)]
    return np.concatenate(spread) + np.repeat(starts[: len(sizes)], sizes), own_starts


def choose_scale(
    name: ScaleName,
    points: Floats,
    is_category: NDArray[np.bool_],
    classes: Integers | None,
    starts: Integers | None = None,
) -> tuple[Scale, Finding]:
    """The rows, or the groups that `starts` marks, must be shuffled, since the trial takes the first.

    Without classes, "auto" standardises.
    """
    if name in ("none", "unit"):
        return Scale(name), ScaleChosen(scale=name)
    standard = Scale.standard(points, is_category)
    if name == "standard" or classes is None or len(points) < 2:
        return standard, ScaleChosen(scale="standard")
    rows: Integers | slice = slice(_TRIAL_ROWS)
    if starts is not None:
        rows, starts = _first_groups(starts)
    tried, classes = points[rows], classes[rows]
    errors = _trial_error(tried, classes, starts), _trial_error(standard.apply(tried), classes, starts)
    scale = standard if errors[1] < errors[0] else Scale()
    return scale, ScaleChosen(scale=scale.name, errors=list(errors), n_tried=len(tried), n_rows=len(points))
