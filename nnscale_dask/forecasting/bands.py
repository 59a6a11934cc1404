"""What a curve says of more data: the error to expect, and the samples needed."""

import json
import re
from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy import special

from .. import schema
from ..kernels.runtime.jit import Floats
from ..law.extrapolation import by_law, has_own_law
from .floor import bayes_error_bounds
from .network import CALIBRATED_GROWTHS, CALIBRATED_LEVEL, extrapolate
from .signals import Curve, read
from .verdict import BACK_TEST_GROWTH, GUESSING, Reason, has_missed_back_test, is_balanced, judge

_FARTHEST = 1000  # Times the measured size. Nothing is claimed beyond it.
_K_OF_OTHER_MODELS = 9  # Like a vote, and unlike 1-NN, most models average their noise away.


def _measured(row: xr.Dataset) -> Floats:
    """Sizes, scores and standard errors, in order of size."""
    name = "balanced_error" if is_balanced(row) else "error"
    parts = []
    if name in row:
        parts.append(np.array([row.n_samples, row[name], row[f"{name}_se"]], float).reshape(3, -1))
    if "anchor_error" in row:
        parts.append(np.array([row.anchor_samples, row.anchor_error, row.anchor_error_se], float))
    table = np.hstack(parts)
    table = table[:, np.isfinite(table[1])]
    if not table.size:
        raise ValueError("The curve has no measured size yet. Finish its run first.")
    return table[:, np.unique(table[0], return_index=True)[1]]


def _k_of(row: xr.Dataset) -> int | None:
    """None for a rule that is no vote of a fixed number of neighbours."""
    spec = json.loads(row.attrs.get("spec", "{}"))
    name = str(row.rule.item()) if "rule" in row.coords else "1-NN"
    definitions = spec.get("rules")
    match = re.match(r"(\d+)-NN", definitions.get(name, name) if isinstance(definitions, dict) else name)
    return int(match[1]) if match else None


def top_of(row: xr.Dataset) -> Curve:
    """From one rule and dimension."""
    sizes, errors, standard_errors = _measured(row)
    k = _k_of(row)
    if "anchor_samples" not in row:
        return Curve(sizes, errors, standard_errors[-1], sizes[-1], k or _K_OF_OTHER_MODELS)
    is_top, n_classes = np.isin(sizes, row.anchor_samples), row.n_classes.item()
    signals = None
    if k and "row_signal" in row and np.isfinite(row.row_signal.values).all():
        signals = np.append(
            row.row_signal.values, [row.intrinsic_dimension.item(), row.best_vote_error.item()]
        )
    has_groups = row.attrs.get("left_out") == "groups"
    return Curve(
        sizes[is_top],
        errors[is_top],
        standard_errors[-1],
        row.get("effective_rows", row.n_rows).item(),
        k or _K_OF_OTHER_MODELS,
        n_classes,
        1 - 1 / max(n_classes, 2) if is_balanced(row) else row.majority_error.item(),
        is_balanced(row),
        max(1, row.n_rows.item() / (sizes[-1] + 1)) if has_groups else 1,
        signals,
    )


def _by_model(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """A missed back-test widens the band by as much as it missed, and nothing goes below the floor."""
    evidence = read(top_of(row))
    band, today = extrapolate(evidence, sizes, confidence), evidence.error
    if has_missed_back_test(row):
        miss = np.log((today + evidence.cushion) / (row.back_test_error.item() + evidence.cushion))
        widening = np.exp(abs(miss) * np.log(sizes / evidence.n_samples) / np.log(BACK_TEST_GROWTH))
        band[1] /= widening
        band[2] = np.maximum(band[2], np.minimum(band[2] * widening, today))
    floor = row.bayes_error_low.item() if "bayes_error_low" in row else 0
    return np.maximum(band, floor) if floor <= today else band  # Copies can put today's error below it.


def band_of(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """Error, low and high: interpolated among the measured sizes, and extrapolated past them."""
    measured, errors, standard_errors = _measured(row)
    centre, error = (
        np.interp(np.log(sizes), np.log(measured), values, left=np.nan)
        for values in (errors, standard_errors)
    )
    within = np.clip(
        centre + special.ndtri((1 + confidence) / 2) * np.array([0 * centre, -error, error]), 0, 1
    )
    later = np.maximum(sizes, measured[-1])
    beyond = by_law(row, later, confidence) if has_own_law(row) else _by_model(row, later, confidence)
    return np.where(sizes > measured[-1], beyond, within)


def each_row(curve: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
    for index in np.ndindex(*(curve[dim].size for dim in schema.CURVE)):
        yield (
            index,
            curve.isel({dim: at for dim, at in zip(schema.CURVE, index, strict=True) if dim in curve.dims}),
        )


def drift_of(curve: xr.Dataset) -> float:
    """What a slight drift may add to a later case's score."""
    return float(curve.get("drift_allowance", 0))


def _first_reaching(sizes: Floats, errors: Floats, target: float) -> float:
    return float(sizes[(errors <= target).argmax()]) if (errors <= target).any() else np.inf


def _target_verdict(row: xr.Dataset, target: float, best: float, most: float) -> str:
    size, today, _ = _measured(row)[:, -1]
    reason = judge(row).reason if "forecast_error" in row and "anchor_error" in row else None
    if reason in (Reason.IN_DOUBT, Reason.TOO_FEW, Reason.TOO_NOISY):
        return "cannot tell"
    if reason is Reason.GUESSING:
        return GUESSING
    if today <= target:
        return "already reached" if today + drift_of(row) <= target else "cannot tell"
    if reason is Reason.BACK_TEST:
        return "cannot tell"
    if most <= size * (_FARTHEST if has_own_law(row) else CALIBRATED_GROWTHS[-1]):
        return "likely reachable"
    floor = row.error_limit.item() if has_own_law(row) else row.get("bayes_error_low", 0)
    return "probably unreachable" if best == np.inf and target < floor else "cannot tell"


def with_forecast(curve: xr.Dataset, smaller: xr.Dataset | None) -> xr.Dataset:
    """Add the Bayes estimates, the back-test from the traits of a `smaller` random sample, and the forecast."""
    largest = curve.anchor_samples.values[-1]
    back = np.full((3, curve.sizes["rule"]), np.nan)
    if smaller is not None:
        for rule in np.flatnonzero(smaller.anchor_error.notnull().any("anchor")):
            row = smaller.assign_coords(rule=curve.rule).isel(rule=rule).assign_attrs(curve.attrs)
            back[:, rule] = extrapolate(read(top_of(row)), largest)
        # What it is held against is itself measured.
        margin = 2 * np.nan_to_num(curve.anchor_error_se.values[:, -1])
        back[1:] = np.clip([back[1] - margin, back[2] + margin], 0, 1)
    low, high = bayes_error_bounds(curve)
    known = {
        "back_test_samples": 0 if smaller is None else smaller.anchor_samples.values[-1] + 1,
        **dict(zip(("back_test_error", "back_test_error_low", "back_test_error_high"), back, strict=True)),
        "bayes_error_low": low,
        "bayes_error_high": high,
    }
    curve = curve.assign(schema.dataset_of(known, schema.FORECAST))
    # Leaving one out trains on one less than there are, which is the same size to a reader.
    n_in_hand = largest + (curve.attrs["left_out"] != "periods")
    sizes = np.round(n_in_hand * np.array(schema.FORECAST_FACTORS)).astype(np.int64)
    ahead = np.stack(
        [band_of(row, np.append(largest, sizes[1:]), CALIBRATED_LEVEL) for _, row in each_row(curve)], axis=1
    )
    names = "forecast_samples", "forecast_error", "forecast_error_low", "forecast_error_high"
    return curve.assign(schema.dataset_of(dict(zip(names, (sizes, *ahead), strict=True)), schema.FORECAST))


def needed_of(row: xr.Dataset, error: float, confidence: float) -> tuple[float, float, float, str]:
    measured = _measured(row)[0]
    sizes = np.union1d(measured, np.ceil(np.geomspace(measured[0], _FARTHEST * measured[-1], 2000)))
    band = band_of(row, sizes, confidence)
    band[1] = np.fmin(band[1], band[0])
    band[2] += drift_of(row)
    best, fewest, most = (_first_reaching(sizes, values, error) for values in band)
    verdict = _target_verdict(row, error, best, most)
    if verdict == GUESSING or row.get("is_in_doubt", False):
        best = fewest = most = np.nan
    elif verdict == "cannot tell":
        most = np.inf
    return best, fewest, most, verdict
