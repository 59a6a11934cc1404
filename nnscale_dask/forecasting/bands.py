"""A table's loss at any size, with its band, and the size that reaches a target."""

import numpy as np
import xarray as xr
from scipy import special

from .. import schema
from ..curves.tasks import BACK_TEST_GROWTH
from ..kernels.runtime.jit import Floats
from .floor import bayes_error_bounds
from .model_forecast import model_back_test, model_band
from .network import CALIBRATED_GROWTHS, CALIBRATED_LEVEL, extrapolate
from .signals import Curve, read, signals_of
from .stored import as_current, interval_of, score_of, today
from .verdict import CANNOT_TELL, GUESSING, Reason, has_missed_back_test, judge

_FARTHEST = 1000  # Times the measured size. Nothing is claimed beyond it.
_K_OF_OTHER_MODELS = 9  # Like a vote, and unlike 1-NN, most models average their noise away.
REACHED, LIKELY, POSSIBLE, UNLIKELY = (
    "already reached",
    "likely reachable",
    "may be reachable",
    "probably unreachable",
)


def measured_losses(row: xr.Dataset) -> Floats:
    """Sizes, losses and standard errors, in order of size."""
    parts = []
    if "score_value" in row:
        parts.append([row.n_samples, score_of(row).value(row.score_value.values), row.score_value_se])
    elif "error" in row:
        parts.append([row.n_samples, row.error, row.error_se])
    if row.get("is_fitted", False):
        parts.append([row.halving_samples, row.halving_loss, row.halving_loss_se])
    elif "anchor_error" in row:
        parts.append([row.anchor_samples, row.anchor_error, row.anchor_error_se])
    table = np.hstack([np.array(part, float).reshape(3, -1) for part in parts])
    table = table[:, np.isfinite(table[1])]
    if not table.size:
        raise ValueError("The curve has no measured size yet. Finish its run first.")
    return table[:, np.unique(table[0], return_index=True)[1]]


def top_of(row: xr.Dataset) -> Curve:
    """What the forecast of a vote reads, from one rule and dimension."""
    sizes, errors, standard_errors = measured_losses(row)
    if "anchor_samples" not in row:
        return Curve(sizes, errors, standard_errors[-1], sizes[-1], _K_OF_OTHER_MODELS)
    is_top, k = np.isin(sizes, row.anchor_samples), row.n_neighbors.item()
    signals = signals_of(row) if np.isfinite(k) else None
    has_groups = row.attrs["left_out"] == "groups"
    return Curve(
        sizes[is_top],
        errors[is_top],
        standard_errors[-1],
        row.get("effective_rows", row.n_rows).item(),
        int(np.nan_to_num(k, nan=_K_OF_OTHER_MODELS)),
        row.n_classes.item(),
        row.constant_loss.item(),
        bool(score_of(row).exact_loss),
        max(1, row.n_rows.item() / (sizes[-1] + 1)) if has_groups else 1,
        signals,
    )


def _is_a_votes_error(row: xr.Dataset) -> bool:
    """That is what the first network was trained on. The second serves all else."""
    return not row.get("is_fitted", False) and score_of(row).units == "percent"


def _beyond(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """A missed back-test widens the band by as much as it missed, and nothing goes below the floor."""
    size, loss, _ = measured_losses(row)[:, -1]
    if _is_a_votes_error(row):
        band = extrapolate(read(top_of(row)), sizes, confidence)
    else:
        band = model_band(row, sizes, confidence)
    if has_missed_back_test(row):
        cushion = row.score_grain.item() / 2 + np.finfo(float).tiny
        miss = np.log((loss + cushion) / (row.back_test_error.item() + cushion))
        widening = np.exp(abs(miss) * np.log(sizes / size) / np.log(BACK_TEST_GROWTH))
        band[1] /= widening
        band[2] = np.maximum(band[2], np.minimum(band[2] * widening, loss))
    floor = float(row.get("bayes_error_low", 0))
    return np.maximum(band, floor) if floor <= loss else band  # Copies can put today's loss below it.


def band_of(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """Loss, low and high: interpolated among the measured sizes, and extrapolated past them."""
    row, z = as_current(row), special.ndtri((1 + confidence) / 2)
    measured, losses, standard_errors = measured_losses(row)
    centre, error = (
        np.interp(np.log(sizes), np.log(measured), values, left=np.nan)
        for values in (losses, standard_errors)
    )
    within = np.clip([centre, centre - z * error, centre + z * error], 0, score_of(row).worst)
    if "score_grain" in row:
        within[1:, sizes == measured[-1]] = np.reshape(interval_of(row, z), (2, 1))
    return np.where(sizes > measured[-1], _beyond(row, np.maximum(sizes, measured[-1]), confidence), within)


def _first_reaching(sizes: Floats, losses: Floats, target: float) -> float:
    return float(sizes[(losses <= target).argmax()]) if (losses <= target).any() else np.inf


def needed_of(row: xr.Dataset, target: float, confidence: float) -> tuple[float, float, float, str]:
    """The likeliest, the fewest and the most samples that reach this loss, and a verdict."""
    row = as_current(row)
    measured, losses, _ = measured_losses(row)
    reason = judge(row).reason if "forecast_error" in row and "anchor_error" in row else Reason.FORECAST
    if reason in (Reason.GUESSING, Reason.IN_DOUBT):
        return np.nan, np.nan, np.nan, GUESSING if reason is Reason.GUESSING else CANNOT_TELL
    in_hand = row.anchor_samples.values[-1] if "anchor_samples" in row else measured[-1]
    sizes = np.union1d(measured, np.ceil(np.geomspace(measured[0], _FARTHEST * in_hand, 2000)))
    band = band_of(row, sizes, confidence)
    band[1] = np.fmin(band[1], band[0])
    if losses[-1] > target:  # A smaller size met it only by luck.
        band[0, sizes <= measured[-1]] = band[2, sizes <= measured[-1]] = np.inf
    best, fewest, most = (_first_reaching(sizes, values, target) for values in band)
    tested = in_hand * CALIBRATED_GROWTHS[-1]
    if reason in (Reason.TOO_FEW, Reason.TOO_NOISY):
        return best, fewest, np.inf, CANNOT_TELL
    if losses[-1] <= target:
        return best, fewest, most, REACHED
    if most <= tested:
        return best, fewest, most, LIKELY
    return best, fewest, np.inf, POSSIBLE if fewest <= tested else UNLIKELY


def _back_test(row: xr.Dataset, smaller: xr.Dataset | None, vote: str | None) -> Floats:
    """What the forecast is held against is itself measured, so its interval is widened by that."""
    if not _is_a_votes_error(row):
        band = model_back_test(row, smaller, CALIBRATED_LEVEL)
    elif smaller is None or smaller.anchor_error.sel(rule=vote).isnull().all():
        band = np.full(3, np.nan)
    else:
        constant = row.constant_loss if score_of(row).exact_loss else smaller.majority_error
        own = smaller.sel(rule=vote, drop=True).assign(n_neighbors=row.n_neighbors, constant_loss=constant)
        band = extrapolate(read(top_of(own.assign_attrs(row.attrs))), row.anchor_samples.values[-1])
    low, high = interval_of(row, z=2)
    return np.clip(band + [0, today(row) - high, today(row) - low], 0, score_of(row).worst)


def with_forecast(curve: xr.Dataset, smaller: xr.Dataset | None, definitions: dict[str, str]) -> xr.Dataset:
    """Add the floor, the back-test from the traits of a `smaller` random sample, and the forecast."""

    def rows(curve: xr.Dataset) -> list[xr.Dataset]:
        return [curve.isel(rule=at, n_features=0) for at in range(curve.sizes["rule"])]

    back = np.transpose([_back_test(row, smaller, definitions.get(row.rule.item())) for row in rows(curve)])
    eighth = 0 if smaller is None else smaller.anchor_samples.values[-1] + 1
    known = {
        "back_test_samples": curve.halving_samples.values[3] if eighth and curve.is_fitted[0] else eighth,
        **dict(zip(("back_test_error", "back_test_error_low", "back_test_error_high"), back, strict=True)),
        **dict(zip(("bayes_error_low", "bayes_error_high"), bayes_error_bounds(curve), strict=True)),
    }
    curve = curve.assign(schema.dataset_of(known, schema.FORECAST))
    # Leaving one out trains on one less than there are, which is the same size to a reader.
    largest = curve.anchor_samples.values[-1]
    in_hand = largest if curve.attrs["left_out"] == "periods" else largest + 1
    sizes = np.round(in_hand * np.array(schema.FORECAST_FACTORS)).astype(np.int64)
    ahead = np.stack(
        [band_of(row, np.append(largest, sizes[1:]), CALIBRATED_LEVEL) for row in rows(curve)], axis=1
    )
    names = "forecast_samples", "forecast_error", "forecast_error_low", "forecast_error_high"
    return curve.assign(schema.dataset_of(dict(zip(names, (sizes, *ahead), strict=True)), schema.FORECAST))
