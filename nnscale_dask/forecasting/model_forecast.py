"""The forecast of a fitted model, and of any rule on numbers."""

import numpy as np
import xarray as xr

from ..kernels.runtime.jit import Floats
from .network import extrapolate
from .signals import Curve, read


def _band(
    row: xr.Dataset, sizes: Floats, losses: Floats, error: float, ahead: Floats, confidence: float
) -> Floats:
    scale, is_known = 2 * row.constant_loss.item(), np.isfinite(losses)
    curve = Curve(sizes[is_known], losses[is_known] / scale, error / scale, sizes[-1] + 1, 9)
    return scale * extrapolate(read(curve), ahead, confidence)


def model_band(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """The loss and the ends of its band, as (3, size), at sizes from the largest measured one up."""
    measured = row.halving_samples[-4:] if row.is_fitted else row.anchor_samples[::2]
    losses = row.anchor_error.values[::2]
    return _band(row, measured.values, losses, row.anchor_error_se.values[-1], sizes, confidence)


def model_back_test(row: xr.Dataset, smaller: xr.Dataset | None, confidence: float) -> Floats:
    """The same for today's size, from an eighth of the data; NaN if that is too little.

    `smaller` holds the exact votes' traits on an eighth of the rows.
    """
    losses, sizes = row.halving_loss.values[:4], row.halving_samples.values
    if smaller is None or np.isnan(losses[-2:]).any():
        return np.full(3, np.nan)
    return _band(row, sizes[:4], losses, 8**0.5 * row.halving_loss_se.values[3], sizes[-1], confidence)
