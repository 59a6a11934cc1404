"""What the forecast reads: the top of a curve and, where a table has them, its row signals."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..curves.exact.traits import CLOSENESS_LIMITS, GROWTHS, SUBSETS
from ..kernels.losses.row_signals import FAR_LOSS, MARGINS, NEAR_LOSS, RANK_SPANS, WEIGHT
from ..kernels.runtime.jit import Floats, Integers

_SHARES_READ = np.array([1 / 8, 1 / 4, 1 / 2, 2**-0.5])  # Of the largest size.
_N_ROW_INPUTS = 6 + 2 * len(SUBSETS) + len(CLOSENESS_LIMITS) + len(RANK_SPANS) + len(MARGINS)
N_CURVE_INPUTS = 17
N_INPUTS = N_CURVE_INPUTS + _N_ROW_INPUTS
KINDS = ("nearest", "vote", "balanced", "groups", "curve alone")


def stretched(errors: Floats | float) -> Floats:
    """The logarithm for small errors. It stretches large ones, which change slowly."""
    return np.log(errors / (1 - 0.9 * np.minimum(errors, 1.05)))


def unstretched(values: Floats) -> Floats:
    return 1 / (np.exp(-values) + 0.9)


class Curve(NamedTuple):
    """The top of one rule's curve, and what is known of its table."""

    sizes: Floats
    errors: Floats
    standard_error: float  # At the largest size.
    n_rows: float  # That count towards the score: fewer if it weighs them unevenly.
    k: int = 1
    n_classes: int = 2
    constant_error: float = 0.5
    is_balanced: bool = False
    rows_per_group: float = 1
    signals: Floats | None = None  # ROW_SIGNALS, then the intrinsic dimension and the best vote's error.


class Evidence(NamedTuple):
    """Fields may be stacked over curves."""

    n_samples: Floats
    error: Floats
    cushion: Floats  # Half an error, which keeps the logarithm of a perfect score finite.
    noise: Floats  # Of the stretched error.
    kind: Integers  # Its place in KINDS.
    inputs: Floats  # NaN where unknown.

    def without_row_signals(self) -> "Evidence":
        inputs = self.inputs.copy()
        inputs[..., N_CURVE_INPUTS:] = np.nan
        inputs[..., N_CURVE_INPUTS - 1] = 0
        kind = np.where(self.kind == KINDS.index("groups"), self.kind, KINDS.index("curve alone"))
        return self._replace(inputs=inputs, kind=kind)


def signals_of(traits: xr.Dataset) -> Floats | None:
    """For Curve.signals. Tables in time, large tables and older stores have none."""
    if "row_signal" not in traits or not np.isfinite(traits.row_signal.values).all():
        return None
    others = traits.intrinsic_dimension.item(), traits.best_vote_error.item()
    return np.append(traits.row_signal.values, others)


def _kind(curve: Curve) -> int:
    if curve.rows_per_group > 1:
        return KINDS.index("groups")
    if curve.signals is None:
        return KINDS.index("curve alone")
    if curve.is_balanced:
        return KINDS.index("balanced")
    return KINDS.index("nearest" if curve.k == 1 else "vote")


def _row_inputs(signals: Floats, base: float, cushion: float) -> Floats:
    def relative(errors: Floats) -> Floats:
        return stretched(errors + cushion) - base

    subsets = signals[: 3 * (1 + len(SUBSETS))].reshape(-1, 3)
    near, far = subsets[:, NEAR_LOSS], subsets[:, FAR_LOSS]
    # Dividing by the loss at far ranks allows for close rows lying in easier or harder regions.
    usual = (near[0] + cushion) / (far[0] + cushion)
    lifts = np.log((near[1:] + 3 * cushion * usual) / (far[1:] + 3 * cushion) / usual)
    growths = slice(1, 1 + len(GROWTHS))
    dimension, best_vote = signals[-2:]
    return np.concatenate(
        [
            relative(np.array([near[0], far[0], best_vote])),
            [
                np.log(np.clip(np.nan_to_num(dimension, nan=1), 0.5, 60)),
                usual,
                relative(far[2]) - relative(far[0]),
            ],
            lifts,
            relative(near[growths]),
            relative(far[growths]),
            np.sqrt(subsets[growths.stop :, WEIGHT].clip(0)),
            relative(signals[subsets.size : -2]),
        ]
    )


def read(curve: Curve) -> Evidence:
    size, error, cushion = curve.sizes[-1], curve.errors[-1], 0.5 / curve.n_rows
    log_sizes, values = np.log(curve.sizes / size), stretched(curve.errors + cushion)
    wanted = np.log(_SHARES_READ)
    slope = (values[-1] - values[0]) / -log_sizes[0] if log_sizes[0] else 0.0
    # Below a short curve, its own slope stands in.
    earlier = np.interp(wanted, log_sizes, values) + slope * np.minimum(wanted - log_sizes[0], 0)
    base = float(earlier[2])
    level = float(unstretched(earlier[2]))
    spread = level * (1 - 0.9 * level)
    counting_noise = np.sqrt(max(1 - level, 0.1) * level / curve.n_rows) / spread
    measured_noise = np.nan_to_num(curve.standard_error / spread, nan=counting_noise)
    has_signals = curve.signals is not None and curve.rows_per_group == 1
    noise = counting_noise if has_signals else max(counting_noise, measured_noise)
    inputs = np.full(N_INPUTS, np.nan)
    inputs[:N_CURVE_INPUTS] = (
        base,
        level,
        np.log(noise),
        np.log(size),
        np.log(curve.n_classes),
        base - stretched(curve.constant_error + cushion),
        *(earlier[[0, 1, 3]] - base),
        values[-1] - base,
        (values[-1] - base) / noise,
        np.log(curve.k),
        curve.k > 1,
        curve.is_balanced,
        np.log(curve.rows_per_group),
        np.log(size * curve.rows_per_group / curve.n_rows),
        has_signals,
    )
    if has_signals and curve.signals is not None:
        inputs[N_CURVE_INPUTS:] = _row_inputs(curve.signals, base, cushion)
    return Evidence(*map(np.asarray, (size, error, cushion, noise, _kind(curve), inputs)))
