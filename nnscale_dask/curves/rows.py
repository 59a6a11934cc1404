"""A labelled table in canonical form, which row order and class names do not change."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.losses.table_traits import point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, finite_points
from ..pairwise.row_order import in_one_order

_FEW_CLASSES = 20


class LabelledPoints(NamedTuple):
    points: Floats
    classes: Integers
    class_names: NDArray[Any]  # In order of their names.
    class_places: Integers  # The number that each of them has in `classes`.
    rows: Integers  # Where each row stood in the input.
    starts: Integers | None = None  # Each group's first row, then the number of rows.
    times: Floats | None = None  # If given, the rows are in their order.

    @property
    def n_groups(self) -> int:
        return len(self.points) if self.starts is None else len(self.starts) - 1

    @property
    def groups(self) -> Integers:
        """Each row's. Without groups, a row is its own."""
        return np.repeat(np.arange(self.n_groups), 1 if self.starts is None else np.diff(self.starts))


def check_classes(classes: np.ndarray, n_rows: int) -> None:
    """What cannot be classes is refused."""
    if len(classes) < 2:
        raise ValueError(
            f"Every row has the label {classes[0]}, so there is nothing to classify. Check the target."
        )
    has_fractions = classes.dtype.kind == "f" and bool((classes % 1).any())
    are_many, are_mostly_single = len(classes) > _FEW_CLASSES, len(classes) > n_rows / 2
    if has_fractions + are_many + are_mostly_single >= 2:
        raise ValueError(
            f"The target looks continuous, or like an id: it has {len(classes):,} values in {n_rows:,} rows. "
            "Choose a column of classes, or bin it."
        )


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, Integers]:
    """The classes, and each row's number among them."""
    classes = find_classes(labels)
    check_classes(classes, len(labels))
    return classes, class_numbers(labels, classes)


def canonical_order(points: Floats, classes: Integers, seed: int) -> tuple[Integers, Integers]:
    """A seeded shuffle of the rows, and their classes renumbered, that ignore row order and class names."""
    hashes, signatures = point_hashes(points), np.zeros(classes.max() + 1, np.uint64)
    np.add.at(signatures, classes, hashes)
    renumbered = np.argsort(np.argsort(signatures))[classes]
    order = np.random.default_rng(seed).permutation(np.lexsort((renumbered, hashes)))
    return order, renumbered[order]


def _number_groups(groups: Any, n_rows: int) -> Integers:
    import pandas as pd

    numbers, _ = pd.factorize(np.asarray(as_column(groups, "groups", n_rows)))
    if numbers.min() < 0:
        raise ValueError(f"groups has no value in row {numbers.argmin()}. Give that row a group of its own.")
    if not numbers.any():
        raise ValueError(
            "Every row is in one group, so none can be left out. Choose another column of groups."
        )
    return numbers


def _shuffled_groups(points: Floats, classes: Integers, groups: Integers, seed: int) -> Integers:
    """New numbers for the groups, that ignore their names and order."""
    signatures = np.zeros(groups.max() + 1, np.uint64)
    short_hashes = point_hashes(points) >> np.uint64(12)  # A float holds 52 bits exactly.
    np.add.at(signatures, groups, point_hashes(np.column_stack([short_hashes, classes])))
    ranks = np.argsort(np.argsort(signatures))
    new_numbers = np.random.default_rng(seed).permutation(len(signatures))[ranks]
    return new_numbers[groups]


def as_labelled(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    """A table and its column of labels, which stay lazy if they are."""
    X, y, groups = in_one_order(X=X, y=y, groups=groups)
    table = as_table(X, "X")
    labels = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    return table, as_column(labels, "y", len(table)), groups


def labelled_points(
    X: Any, y: Any, seed: int, groups: Any = None, times: Floats | None = None
) -> LabelledPoints:
    """From what `as_labelled` gives."""
    names, numbers = number_classes(np.asarray(y))
    points = frozen(finite_points(np.asarray(X[:]), "X"))
    order, classes = canonical_order(points, numbers, seed)
    places = np.empty(len(names), np.int64)
    places[numbers[order]] = classes
    starts = None
    keys: Floats | Integers | None = times
    if groups is not None:
        keys = _shuffled_groups(points, places[numbers], _number_groups(groups, len(points)), seed)
        starts = np.append(0, np.cumsum(np.bincount(keys)))
    if keys is not None:
        # Equal rows may have different keys, so those must be sorted before the shuffle too.
        order = np.random.default_rng(seed).permutation(
            np.lexsort((places[numbers], point_hashes(points), keys))
        )
        order = order[np.argsort(keys[order], kind="stable")]
    times = None if times is None else times[order]
    return LabelledPoints(
        frozen(points[order] + 0.0), places[numbers[order]], names, places, order, starts, times
    )
