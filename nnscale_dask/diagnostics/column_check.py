"""Columns that have no weight in a distance, or nearly all of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..findings.base import Finding
from ..findings.columns import ConstantColumns, DominantColumn
from ..io.tables.encoding import spreads_of
from ..kernels.runtime.jit import Floats

_DOMINANT_SHARE = 0.9


def check_columns(points: Floats, names: Sequence[str]) -> Iterator[Finding]:
    variances = spreads_of(points) ** 2
    if constant := [name for name, variance in zip(names, variances, strict=True) if not variance]:
        yield ConstantColumns(columns=constant)
    if np.count_nonzero(variances) > 1 and variances.max() > _DOMINANT_SHARE * variances.sum():
        yield DominantColumn(names[int(variances.argmax())], share=float(variances.max() / variances.sum()))
