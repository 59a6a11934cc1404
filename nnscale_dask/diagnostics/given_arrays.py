"""A user's arrays as a labelled table, whose labels may be classes or numbers."""

import numpy as np
from numpy.typing import ArrayLike

from ..curves.arrays import as_labelled
from ..curves.rows import LabelledPoints, labelled_points
from ..curves.target import TASKS
from ..estimators.task import holds_quantities
from ..pairwise.checks import finite_points
from ..specs.reading import Task


def table_of_arrays(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, task: Task | None, seed: int = 0
) -> LabelledPoints:
    if task not in (None, *TASKS):
        raise ValueError(f"task must be 'classes' or 'numbers', but got {task!r}.")
    table, column, groups = as_labelled(X, y, groups)
    points, labels = finite_points(np.asarray(table[:]), "X"), np.asarray(column)
    if task is None:
        task = "numbers" if labels.dtype.kind in "iuf" and holds_quantities(points, labels) else "classes"
    return labelled_points(points, TASKS[task].of(labels), seed, groups)
