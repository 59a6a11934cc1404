"""A column that gives the label away by itself, where the others together cannot."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..findings.base import Finding
from ..findings.legacy import About, doubt
from ..kernels.runtime.jit import Floats, Integers
from .probe import Probe
from .side_columns import SideColumn

_MOST_ROWS = 5000
_FEWEST_BY_CHANCE = 15  # Disagreements that chance would give, for their absence to mean something.
# Of those. A restated label may have slips, where a measurement must be all but perfect.
_ALLOWED_OF_CATEGORY, _ALLOWED_OF_NUMBER = 0.2, 0.03
_WORSE_FACTOR = 2  # The others err this many times as often as it does alone.
# Of the error of chance. If the others leave less, a measurement that parts the classes is just an easy problem's best.
_LEFT_BY_AN_EASY_PROBLEM = 1 / 3


class _Alone(NamedTuple):
    error: float  # How often rows that are next in the column's order differ in class.
    is_measurement: bool


def _has_a_heap(values: Floats, classes: Integers) -> bool:
    """Whether most of a class shares one value or a gap, as in an amount that only the other class pays."""
    _, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    heap = classes[levels == sizes.argmax()]
    return bool(len(heap) > np.count_nonzero(classes == np.bincount(heap).argmax()) / 2)


def _gives_it_away(column: SideColumn, classes: Integers, groups: Integers) -> _Alone | None:
    """Its error alone, if that is slight."""
    values = column.values[: len(classes)]
    order = np.argsort(values, kind="stable")  # The rows are shuffled, so ties stand in random order.
    is_pair = np.diff(groups[order]) != 0
    n_changes = np.count_nonzero(np.diff(classes[order])[is_pair])
    shares = np.bincount(classes) / len(classes)
    by_chance = is_pair.sum() * (1 - shares @ shares)
    n_classes = np.count_nonzero(shares)
    is_category = column.names is not None or np.count_nonzero(np.diff(values[order]) > 0) < 2 * n_classes
    allowed = _ALLOWED_OF_CATEGORY if is_category else _ALLOWED_OF_NUMBER
    n_slips = max(0, n_changes - (n_classes - 1))  # Even the label itself changes between classes.
    if by_chance - n_classes < _FEWEST_BY_CHANCE or n_slips > allowed * (by_chance - n_classes):
        return None
    return _Alone(float(n_slips / is_pair.sum()), not (is_category or _has_a_heap(values, classes)))


def check_leaks(
    probe: Probe, columns: Sequence[SideColumn], sources: Sequence[str], trusted: Collection[str]
) -> Finding | None:
    """`sources` has each feature's column. The user has vouched for the `trusted` ones."""
    classes = probe.classes[:_MOST_ROWS]
    groups = np.arange(len(classes)) if probe.groups is None else probe.groups[:_MOST_ROWS]
    alone = {}
    for column in columns:
        if column.is_feature and not column.is_part and (own := _gives_it_away(column, classes, groups)):
            alone[column.name] = own
    is_dropped = np.isin(sources, list(alone))
    if not alone or is_dropped.all() or any(name in trusted for name in alone):
        return None
    without = probe.without(is_dropped).error
    best = min(alone, key=alone.__getitem__)
    if without.value - 2 * without.standard_error <= _WORSE_FACTOR * alone[best].error:
        return None
    shares = np.bincount(classes) / len(classes)
    by_chance = 1 - (1 / np.count_nonzero(shares) if probe.is_balanced else shares @ shares)
    is_easy = without.value < _LEFT_BY_AN_EASY_PROBLEM * by_chance
    if is_easy and all(own.is_measurement for own in alone.values()):
        return None
    return doubt(About.LEAK, best, columns=list(alone), error=without.value)
