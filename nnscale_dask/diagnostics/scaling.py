"""Whether to standardise a table's features, by trying both ways."""

import numpy as np
from numpy.typing import NDArray

from ..curves.target import Target
from ..findings.columns import ScaleChosen
from ..io.tables.encoding import Scale
from ..kernels.losses.rank_losses import TIE_TOLERANCE
from ..kernels.runtime.jit import Floats, Integers
from ..specs.reading import ScaleName
from .probe import Neighborhoods

_TRIAL_ROWS = 10_000
_MOST_TIED = 8  # Of more rows at the nearest distance, these are a fair sample.


def _trial_loss(points: Floats, target: Target, owners: Integers | None) -> float:
    """Of 1-NN, leaving one row or group out."""
    rows = np.arange(len(points))
    if owners is not None:
        nearest = Neighborhoods(points, rows).apart(owners, 1)[:, 0]
        return float(target.mismatch(rows, nearest).mean())
    distances, nearest = Neighborhoods(points, rows, _MOST_TIED).lists
    is_tied = distances <= distances[:, :1] * (1 + TIE_TOLERANCE)
    losses = np.sum(target.mismatch(rows[:, None], nearest) * is_tied, axis=1) / is_tied.sum(axis=1)
    return float(f"{losses.mean():.9g}")  # So that rounding decides no tie.


def choose_scale(
    name: ScaleName,
    points: Floats,
    is_category: NDArray[np.bool_],
    target: Target | None,
    owners: Integers | None = None,
) -> tuple[Scale, ScaleChosen]:
    """The rows must be shuffled, since the trial takes the first. Without a target, "auto" standardises."""
    if name in ("none", "unit"):
        return Scale(name), ScaleChosen(scale=name)
    standard = Scale.standard(points, is_category)
    if name == "standard" or target is None or len(points) < 2:
        return standard, ScaleChosen(scale="standard")
    tried, rows = points[:_TRIAL_ROWS], slice(_TRIAL_ROWS)
    losses = [
        _trial_loss(own, target.take(rows), None if owners is None else owners[rows])
        for own in (tried, standard.apply(tried))
    ]
    scale = standard if losses[1] < losses[0] else Scale()
    return scale, ScaleChosen(
        scale=scale.name, errors=losses, task=target.task, n_tried=len(tried), n_rows=len(points)
    )
