"""Sets of values, held so that the residuals of a whole set from any value are summed at once."""

import numpy as np

from ...kernels.losses.rank_residuals import EntryValues
from ...kernels.runtime.jit import Floats, Integers


def summarised(values: Floats, counts: Integers) -> EntryValues:
    """The values come set by set, ascending within each."""
    first = np.append(0, np.cumsum(counts))
    # Measured from the least value, the mean of equal values is that value exactly.
    least = values[first[:-1]]
    means = least + np.add.reduceat(values - least.repeat(counts), first[:-1]) / counts
    deviations = values - means.repeat(counts)
    scatters = np.add.reduceat(deviations**2, first[:-1])
    return EntryValues(first, values, means, scatters, np.append(0, np.cumsum(deviations)))
