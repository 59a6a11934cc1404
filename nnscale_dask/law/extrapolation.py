"""A fitted curve beyond its measured sizes."""

import numpy as np
import xarray as xr
from scipy import special

from ..kernels.runtime.jit import Floats

# With no law, a slope may yet move by this share. That of Gaussians at n = 1 moves by 11% in three decades.
_SLOPE_DRIFT = 0.15


def has_own_law(row: xr.Dataset) -> bool:
    """Whether a curve has a known limit, and an exponent or at least a measured slope to extrapolate by."""
    known = {name for name in ("exponent", "slope", "error_limit") if name in row and np.isfinite(row[name])}
    return "error_limit" in known and len(known) > 1


def by_law(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """A study knows its limit, so only the excess is extrapolated, at exponents from today's slope to the final one."""
    table = np.array([row.n_samples, row.error, row.error_se], float).reshape(3, -1)
    measured, errors, standard_errors = table[:, np.isfinite(table[1])]
    excess, limit = errors[-1] - row.error_limit.item(), row.error_limit.item()
    has_slope = "slope" in row and np.isfinite(row.slope)
    centre = (row.slope if has_slope else row.exponent).item()
    if np.isfinite(row.exponent):
        exponents = [centre, row.exponent_low.item(), row.exponent_high.item()]
    else:
        spread = special.ndtri((1 + confidence) / 2) * row.slope_se.item() + _SLOPE_DRIFT * abs(centre)
        exponents = [centre - spread, centre + spread]
    exponents.append(row.local_slope.sel(n_samples=measured[-1]).item())
    starts = excess + special.ndtri((1 + confidence) / 2) * standard_errors[-1] * np.array([-1, 1])
    growth = sizes / measured[-1]
    corners = [start * growth**exponent for start in starts for exponent in exponents]
    return limit + np.array([excess * growth**centre, np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)])
