"""The forecast's model: small networks that turn a curve's evidence into a falling curve and its band.

Votes and fitted models each have weights of their own. docs/forecast.md says how to rebuild them.
"""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.runtime.jit import Floats
from .signals import Evidence, stretched, unstretched

CALIBRATED_LEVEL = 0.9
CALIBRATED_GROWTHS = (2, 8, 32)  # Times the measured size. Beyond the last, nothing was tested.
WEIGHTS_FILE = "forecast_weights.npz"
N_OUTPUTS = 7
_MOST_DEVIATIONS = (
    4  # An input is clipped there, so that an unusual table is treated as the nearest usual one.
)
_TAIL_FREEDOM = 5
_LOW_ERROR = 0.03, 0.2  # Band factors are interpolated between errors this low and this high.


class Network(NamedTuple):
    first: Floats
    first_bias: Floats
    second: Floats
    second_bias: Floats
    last: Floats
    last_bias: Floats
    direct: Floats  # From the inputs to the outputs.


class Model(NamedTuple):
    means: Floats
    deviations: Floats
    networks: Sequence[Network]
    factors: Floats  # (kind, low or high error, growth, below or above), which make the band cover.

    def standardised(self, inputs: Floats) -> Floats:
        return np.nan_to_num((inputs - self.means) / self.deviations).clip(
            -_MOST_DEVIATIONS, _MOST_DEVIATIONS
        )


@cache
def shipped_model(name: str = WEIGHTS_FILE) -> Model:
    with resources.files(__package__).joinpath(name).open("rb") as file, np.load(file) as arrays:
        layers = (arrays[name].astype(float) for name in Network._fields)
        networks = [Network(*own) for own in zip(*layers, strict=True)]
        return Model(arrays["means"], arrays["deviations"], networks, arrays["factors"])


def activation(values: Floats) -> Floats:
    return values * special.expit(1.7 * values)


def outputs_of(network: Network, inputs: Floats) -> Floats:
    hidden = activation(inputs @ network.first + network.first_bias)
    hidden = activation(hidden @ network.second + network.second_bias)
    return hidden @ network.last + network.last_bias + inputs @ network.direct


def fall_shapes(horizons: Floats) -> Floats:
    """At log growths: a quick, a slow and a lasting fall, none of which ever turns back."""
    quick, slow = -np.expm1(-2 * horizons) / 2, -2 * np.expm1(-horizons / 2)
    return 0.15 * np.stack([quick, slow, horizons - slow], axis=-1)


def spread_shapes(horizons: Floats, noise: Floats) -> Floats:
    """From the noise of the measurement, and from not knowing the slope."""
    return np.stack(np.broadcast_arrays(2 * noise, 0.1 * horizons), axis=-1)


def uncalibrated(model: Model, evidence: Evidence, horizons: Floats) -> Floats:
    """The stretched error, and how far its band reaches below and above."""
    inputs = model.standardised(evidence.inputs)
    sizes = np.mean([np.logaddexp(0, outputs_of(network, inputs)) for network in model.networks], axis=0)
    centre = stretched(evidence.error + evidence.cushion) - np.sum(
        sizes[..., :3] * fall_shapes(horizons), axis=-1
    )
    spreads = spread_shapes(horizons, evidence.noise)
    below, above = (np.linalg.norm(sizes[..., at : at + 2] * spreads, axis=-1) for at in (3, 5))
    return np.array([centre, below, above])


def without_cushion(evidence: Evidence) -> Floats:
    """The factor from cushioned errors to errors. Being one factor, it keeps the curve falling."""
    return np.maximum(evidence.error, evidence.cushion) / (evidence.error + evidence.cushion)


def factor_weights(evidence: Evidence, horizons: Floats) -> Floats:
    """(..., low or high error, growth): how a trial shares in the band factors."""
    high = np.interp(np.log(evidence.error + evidence.cushion), np.log(_LOW_ERROR), [0, 1])
    of_growth = [
        np.interp(horizons, np.log(CALIBRATED_GROWTHS), one) for one in np.eye(len(CALIBRATED_GROWTHS))
    ]
    return np.stack([1 - high, high], axis=-1)[..., None] * np.stack(of_growth, axis=-1)[..., None, :]


def extrapolate(
    evidence: Evidence, n_samples: Floats, confidence: float = CALIBRATED_LEVEL, model: Model | None = None
) -> Floats:
    """The error and the ends of its interval, at sizes from the measured one up."""
    model = model or shipped_model()
    horizons = np.log(n_samples / evidence.n_samples)
    centre, below, above = uncalibrated(model, evidence, horizons)
    factors = np.sum(
        factor_weights(evidence, horizons)[..., None] * model.factors[evidence.kind], axis=(-3, -2)
    )
    widening = np.divide(*special.stdtrit(_TAIL_FREEDOM, [(1 + confidence) / 2, (1 + CALIBRATED_LEVEL) / 2]))
    widening = widening * np.maximum(1, horizons / np.log(CALIBRATED_GROWTHS[-1]))
    ends = centre, centre - widening * factors[..., 0] * below, centre + widening * factors[..., 1] * above
    band = unstretched(np.array(ends)) * without_cushion(evidence)
    band[:2] = np.minimum(band[:2], evidence.error)
    band[1] = np.where(band[1] * n_samples < 0.5, 0, band[1])  # Under half an error, there may be none.
    return band.clip(0, 1)
