"""What a fit reads from one rule and dimension of a Dataset, and the settings that it was made with."""

import json
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr

from ..kernels.runtime.jit import Floats
from .slope import Data, errors_from_scatter

_EXACT = 1e-6  # The relative error of values whose standard errors are all zero.
_SETTINGS = "fit_settings"
CONSTANT = "a = 0: the error does not change with M"
Scalar = TypeVar("Scalar", float, str, bool)


class FitSettings(NamedTuple):
    """The arguments of `fit_power_law`. A result keeps them, since its forecast must honour them."""

    limit: str | float = "auto"
    confidence: float = 0.95
    min_samples: float = 1
    max_samples: float | None = None
    one_term: bool = False

    @classmethod
    def of(cls, fit: xr.Dataset) -> "FitSettings":
        """A study's store keeps none, as it is fitted with the defaults."""
        return cls(**json.loads(fit.attrs.get(_SETTINGS, "{}")))

    def noted_on(self, fit: xr.Dataset) -> xr.Dataset:
        attributes = {
            name: value for name, value in fit.attrs.items() if name not in (_SETTINGS, "fit_model")
        }
        attributes["confidence"] = self.confidence
        if self != FitSettings():
            attributes[_SETTINGS] = json.dumps(self._asdict(), default=np.generic.item)
        if self.one_term:
            attributes["fit_model"] = "one term"
        return fit.drop_attrs(deep=False).assign_attrs(attributes)

    @property
    def largest(self) -> float:
        return np.inf if self.max_samples is None else self.max_samples


def scalar(row: xr.Dataset, name: str, default: Scalar) -> Scalar:
    return row[name].item() if name in row else default


def is_rate(curve: xr.Dataset) -> bool:
    """Whether the errors are shares of cases, and not squared errors or losses that may pass 1."""
    is_squared = curve.attrs.get("task") == "numbers" or np.any(curve.get("estimates_density", False))
    is_log_loss = curve.attrs.get("score") == "log-loss"
    is_outside = "error" in curve and ((curve.error < 0) | (curve.error > 1)).any()
    return not (is_squared or is_log_loss or is_outside)


def is_percentage(curve: xr.Dataset) -> bool:
    """Whether the errors are known to be rates. Those of a curve from elsewhere may be any loss."""
    return curve.attrs.get("kind") in ("study", "curve") and is_rate(curve)


def limit_of(row: xr.Dataset, request: FitSettings) -> float | None:
    """None if it is to be fitted."""
    if not isinstance(request.limit, str):
        return request.limit
    known = scalar(row, "error_limit", np.nan)
    if request.limit == "known" and np.isnan(known):
        raise ValueError("This curve has no error_limit. Pass limit='free', or a number.")
    return None if request.limit == "free" or np.isnan(known) else known


def _floor(row: xr.Dataset, request: FitSettings) -> float:
    """No classifier ends below the Bayes error, and no curve of positive values below zero."""
    bayes_error = scalar(row, "bayes_error", np.nan)
    # A limit that is freed on purpose is a test of the fit, which theory should not help.
    if request.limit == "auto" and np.isfinite(bayes_error) and not scalar(row, "estimates_density", False):
        return bayes_error
    return -np.inf if (row.error < 0).any() else 0.0


def pooled(sizes: Floats, values: Floats, errors: Floats) -> Data:
    """The mean of each size's measurements. A Dataset that is no study may repeat a size."""
    distinct, groups, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    sums, variances = (np.bincount(groups, terms) for terms in (values, errors**2))
    return Data(distinct.astype(float), sums / counts, np.sqrt(variances) / counts)


def measurements(row: xr.Dataset, request: FitSettings) -> Data | str:
    """The sizes to fit, each with a standard error above zero; or why there are none."""
    limit, sizes = limit_of(row, request), row.n_samples.values.astype(float)
    values, errors = row.error.values, row.error_se.values.astype(float)
    if "excess" in row and isinstance(request.limit, str) and np.isfinite(scalar(row, "error_limit", np.nan)):
        errors = row.excess_se.values.copy()  # Without the error of the limit, which all sizes share.
    used = np.isfinite(values) & (request.min_samples <= sizes) & (sizes <= request.largest)
    has_errors = np.isfinite(errors[used]).any()
    if has_errors:
        used &= np.isfinite(errors)
    if not used.any():
        return "no sizes to fit"
    if used.sum() > 1 and not np.ptp(values[used]) and not (errors[used] > 0).any():
        return CONSTANT
    if not has_errors:
        scatter = errors_from_scatter(sizes[used], values[used], limit, request.confidence)
        if scatter is None:
            return "too few sizes to fit without standard errors"
        errors[used] = scatter
    elif errors[used].any():
        used &= errors > 0  # An error of zero among real ones comes from events too rare to be seen.
    else:
        errors = _EXACT * abs(values - (limit or 0)) + 1e-15
    return pooled(sizes[used], values[used], errors[used])._replace(floor=_floor(row, request))
