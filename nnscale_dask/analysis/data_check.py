"""What a user should know about a table before trusting its curve, and whether to standardise it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.jit import Floats, frozen
from ..pairwise.metrics import unit_rows
from .subsets import Block, point_hashes
from .table import LabelledPoints

_TRIAL_ROWS = 10_000
_TINY_CLASS = 5
_DUST = 1e-20
_DOMINANT_SHARE = 0.9


def _some(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names[:8])) + f" and {len(names) - 8} more" * (len(names) > 8)


def _spreads(points: Floats) -> Floats:
    """Zero for a constant column, and for one of mere rounding dust, as an embedding's dead dimension is."""
    spreads = np.array([column.std() if np.ptp(column) else 0.0 for column in points.T])
    return np.where(spreads < _DUST * np.median(spreads), 0, spreads)


def _trial_error(points: Floats, classes: NDArray[Any]) -> float:
    sums, _ = Block(frozen(points), classes, 2.0).losses(0, 1, {1: 1})
    return sums[1][-1, 0] / len(points)


def scale_features(
    table: LabelledPoints, is_category: NDArray[np.bool_], scale: str
) -> tuple[LabelledPoints, str, str]:
    """The table, the scale used, and a note. Standardising leaves categories their distance of one."""
    if scale == "unit":
        if not table.points.any(axis=1).all():
            raise ValueError("A row of zeros has no direction. Remove such rows, or choose another --scale.")
        note = "Scaled each row to length one, which ranks neighbours by cosine distance."
        return LabelledPoints(frozen(unit_rows(table.points)), table.classes), scale, note
    spreads = _spreads(table.points)
    divisors, reason = np.where(is_category | (spreads == 0), 1, spreads), ", as asked"
    if scale == "auto":
        points, classes = table.points[:_TRIAL_ROWS], table.classes[:_TRIAL_ROWS]
        raw, standard = _trial_error(points, classes), _trial_error(points / divisors, classes)
        scale = "standard" if standard < raw else "none"
        sample = f" on {len(points):,} rows" * (len(points) < len(table.points))
        reason = f": 1-NN errs {raw:.2%} raw and {standard:.2%} standardised{sample}"
    if scale == "none":
        return table, scale, f"Used raw features{reason}."
    return (
        LabelledPoints(frozen(table.points / divisors), table.classes),
        scale,
        f"Used standardised features{reason}.",
    )


def check_data(table: LabelledPoints, names: Sequence[str], class_sizes: dict[Any, int]) -> list[str]:
    notes = []
    _, numbers, counts = np.unique(point_hashes(table.points), return_inverse=True, return_counts=True)
    if n_duplicates := len(numbers) - len(counts):
        notes.append(
            f"Kept the duplicates, which are {n_duplicates:,} of the rows ({n_duplicates / len(numbers):.1%}); "
            "--drop-duplicates drops them."
        )
        some_class = np.empty(len(counts), np.int64)
        some_class[numbers] = table.classes
        if n_conflicts := counts[np.unique(numbers[table.classes != some_class[numbers]])].sum():
            notes.append(f"{n_conflicts:,} rows have conflicting labels: equal features, but not one class.")
    variances = _spreads(table.points) ** 2
    if constant := [name for name, variance in zip(names, variances, strict=True) if not variance]:
        notes.append(f"Constant columns, which have no effect: {_some(constant)}.")
    if np.count_nonzero(variances) > 1 and variances.max() > _DOMINANT_SHARE * variances.sum():
        share = variances.max() / variances.sum()
        notes.append(
            f"{names[int(variances.argmax())]} dominates raw distances, with {share:.1%} of the variance."
        )
    if tiny := [f"{label} ({size})" for label, size in class_sizes.items() if size < _TINY_CLASS]:
        notes.append(f"Tiny classes, of under {_TINY_CLASS} rows: {_some(tiny)}.")
    return notes
