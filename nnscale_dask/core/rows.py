"""Plain NumPy work on rows, for callers that should not have to load Numba."""

import numpy as np
from numpy.typing import NDArray


def unit_rows(points: NDArray[np.floating]) -> NDArray[np.float64]:
    """Each row at length one. A row of zeros stays zero."""
    exponents = np.frexp(np.maximum(points.max(axis=1), -points.min(axis=1)))[1]
    scaled = np.ldexp(points, -exponents[:, None], dtype=float, order="C")  # Exact, and no square overflows.
    norms = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    scaled /= np.where(norms > 0, norms, 1)[:, None]
    return scaled
