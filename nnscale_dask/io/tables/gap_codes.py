"""Numbers such as -999, which stand for a gap where a format or a habit has no other way to write one."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ..formats.source import Numeric

_SHORTEST_CODE = 99
_NINES = re.compile(r"-?9{2,}(\.9+)?")
# 999 is also a price and 99999 a cap, so a positive code must recur, and lie this many spans from the rest.
_SPANS_ABOVE = 3


def _is_nines(value: float) -> bool:
    if not _SHORTEST_CODE <= abs(value) < math.inf:
        return False
    return _NINES.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}") is not None


def find_gap_code(chunks: Sequence[Numeric]) -> float | None:
    """It is made of nines, and is the lowest or highest value, far from all the others."""
    filled = [chunk for chunk in chunks if len(chunk)]
    ends = {float(end.reduce(chunk)) for chunk in filled for end in (np.fmin, np.fmax)}
    for code in sorted(filter(_is_nines, ends)):
        values = np.concatenate(filled)
        others = values[np.isfinite(values) & (values != code)].astype(float)
        if not len(others) or not (span := np.ptp(others)):
            continue  # Two values are as far apart as any other two.
        if code < 0 and code < others.min() and (others.min() >= 0 or others.min() - code > span):
            return code
        if code - others.max() > _SPANS_ABOVE * span and code > 0 and np.count_nonzero(values == code) > 1:
            return code
    return None
