"""Whether to standardise a table's features, by trying both ways."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.jit import Floats, frozen
from ..findings import About, Finding, found
from ..io.tables.encoding import Scale, ScaleName
from .subsets import Block

_TRIAL_ROWS = 10_000


def _trial_error(points: Floats, classes: NDArray[Any]) -> float:
    sums, _ = Block(frozen(points), classes, 2.0).losses(0, 1, {1: 1})
    return float(sums[1][-1, 0] / len(points))


def choose_scale(
    name: ScaleName, points: Floats, is_category: NDArray[np.bool_], classes: NDArray[np.int64] | None
) -> tuple[Scale, Finding]:
    """The rows must be shuffled, since the trial takes the first. Without classes, "auto" standardises."""
    if name in ("none", "unit"):
        return Scale(name), found(About.SCALE, scale=name)
    standard = Scale.standard(points, is_category)
    if name == "standard" or classes is None:
        return standard, found(About.SCALE, scale="standard")
    tried, classes = points[:_TRIAL_ROWS], classes[:_TRIAL_ROWS]
    errors = _trial_error(tried, classes), _trial_error(standard.apply(tried), classes)
    scale = standard if errors[1] < errors[0] else Scale()
    return scale, found(About.SCALE, scale=scale.name, errors=errors, n_tried=len(tried), n_rows=len(points))
