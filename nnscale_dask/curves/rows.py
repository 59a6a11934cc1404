"""A labelled table in canonical form, which row order and class names do not change."""

from typing import Any, NamedTuple

import numpy as np

from ..core.jit import Floats, Integers, frozen
from ..core.table_traits import point_hashes
from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, finite_points

_FEW_CLASSES = 20


class LabelledPoints(NamedTuple):
    points: Floats
    classes: Integers


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, Integers]:
    """The classes, and each row's number among them. What cannot be classes is refused."""
    classes = find_classes(labels)
    if len(classes) < 2:
        raise ValueError(
            f"Every row has the label {classes[0]}, so there is nothing to classify. Check the target."
        )
    has_fractions = labels.dtype.kind == "f" and bool((classes % 1).any())
    are_many, are_mostly_single = len(classes) > _FEW_CLASSES, len(classes) > len(labels) / 2
    if has_fractions + are_many + are_mostly_single >= 2:
        raise ValueError(
            f"The target looks continuous, or like an id: it has {len(classes):,} values in {len(labels):,} rows. "
            "Choose a column of classes, or bin it."
        )
    return classes, class_numbers(labels, classes)


def canonical_order(points: Floats, classes: Integers, seed: int) -> tuple[Integers, Integers]:
    """A seeded shuffle of the rows, and their classes renumbered, that ignore row order and class names."""
    hashes, signatures = point_hashes(points), np.zeros(classes.max() + 1, np.uint64)
    np.add.at(signatures, classes, hashes)
    renumbered = np.argsort(np.argsort(signatures))[classes]
    order = np.random.default_rng(seed).permutation(np.lexsort((renumbered, hashes)))
    return order, renumbered[order]


def labelled_points(X: Any, y: Any, seed: int) -> LabelledPoints:
    table = as_table(X, "X")
    labels = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    _, classes = number_classes(np.asarray(as_column(labels, "y", len(table))))
    points = frozen(finite_points(np.asarray(table), "X"))
    order, classes = canonical_order(points, classes, seed)
    return LabelledPoints(frozen(points[order] + 0.0), classes)
