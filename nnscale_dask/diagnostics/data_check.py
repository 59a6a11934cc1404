"""What a user should know about a table before trusting its curve."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..curves.rows import LabelledPoints
from ..findings.base import Finding
from ..findings.columns import ConstantColumns, DominantColumn
from ..findings.legacy import About, found
from ..io.tables.encoding import spreads_of
from ..kernels.losses.table_traits import point_hashes
from ..kernels.runtime.jit import Floats

_TINY_CLASS = 5
_DOMINANT_SHARE = 0.9


def check_columns(points: Floats, names: Sequence[str]) -> Iterator[Finding]:
    variances = spreads_of(points) ** 2
    if constant := [name for name, variance in zip(names, variances, strict=True) if not variance]:
        yield ConstantColumns(columns=constant)
    if np.count_nonzero(variances) > 1 and variances.max() > _DOMINANT_SHARE * variances.sum():
        share = float(variances.max() / variances.sum())
        yield DominantColumn(names[int(variances.argmax())], share=share)


def check_rows(table: LabelledPoints, class_sizes: Mapping[str, int]) -> Iterator[Finding]:
    _, numbers, counts = np.unique(point_hashes(table.points), return_inverse=True, return_counts=True)
    if n_duplicates := len(numbers) - len(counts):
        yield found(About.DUPLICATES, count=n_duplicates, n_rows=len(numbers))
        some_class = np.empty(len(counts), np.int64)
        some_class[numbers] = table.classes
        if n_conflicts := counts[np.unique(numbers[table.classes != some_class[numbers]])].sum():
            yield found(About.CONFLICTS, count=int(n_conflicts))
    if tiny := {name: size for name, size in class_sizes.items() if size < _TINY_CLASS}:
        yield found(About.TINY_CLASSES, classes=list(tiny), sizes=list(tiny.values()), limit=_TINY_CLASS)
