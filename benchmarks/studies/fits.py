"""How often the fit's 95% intervals are given, and hold the truth, on exact curves with noise and on simulated ones.

    python -m benchmarks fits --cache FOLDER

The fit's priors and allowances were set on other draws (seeds 1 to 5).
"""

import itertools
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import xarray as xr

import nnscale_dask as nn
from nnscale_dask import schema
from nnscale_dask.problems import Cube, GaussianMixture, GaussianPair, Problem, StudentPair, Torus
from nnscale_dask.simulation.expectations import with_theory
from nnscale_dask.specs.study import StudySpec

KINDS = ("Gaussians", "tori", "own classes", "cubes", "power laws", "Gaussians", "tori")


class Own(Problem):
    """Hides a built-in problem behind the three methods that a user writes."""

    def __init__(self, hidden):
        self.hidden, self.period = hidden, hidden.period

    def sample(self, rng, n_samples, n_features):
        return self.hidden.sample(rng, n_samples, n_features)

    def posterior(self, points):
        return self.hidden.posterior(points)

    def density(self, points):
        return self.hidden.density(points)


class Case(NamedTuple):
    curve: xr.Dataset
    exponent: float
    coefficient: float
    limit: float


def draw_sizes(rng):
    first = rng.choice([1, 1.5, 2])
    sizes = np.logspace(first, first + rng.choice([2, 2.5, 3, 4]), rng.integers(8, 16))
    return np.unique(sizes.round()).astype(int).tolist()


def of_study(curve):
    return Case(
        curve, *(curve[name].item() for name in ("exponent_theory", "coefficient_theory", "error_limit"))
    )


def exact_case(kind, rng):
    sizes = draw_sizes(rng)
    if kind == "power laws":
        exponent, coefficient, limit = -rng.uniform(0.15, 1), rng.uniform(0.2, 1), rng.uniform(0.02, 0.3)
        error = "n_samples", limit + coefficient * np.array(sizes, float) ** exponent
        curve = xr.Dataset({"error": error, "error_exact": error}, {"n_samples": sizes})
        return Case(curve, exponent, coefficient, limit)
    problem, n_features = {
        "Gaussians": (GaussianPair(rng.uniform(0.4, 1.8), 1, rng.uniform(0.25, 0.5)), rng.integers(3, 9)),
        "tori": (Torus(rng.uniform(0.4, 1), rng.uniform(-0.5, 0)), rng.integers(1, 5)),
        "cubes": (Cube(), 1),
    }[rng.choice(["Gaussians", "Gaussians", "tori"]) if kind == "own classes" else kind]
    rule = "1-NN" if kind == "cubes" else str(rng.choice(["1-NN", "1-NN", "3-NN"]))
    spec = StudySpec(problem={}, n_features=[int(n_features)], n_samples=sizes, rules=[rule])
    curve = with_theory(schema.new_curve([rule], [n_features], sizes), problem, spec)
    case = of_study(curve.assign(error=curve.error_exact))
    if kind == "own classes":  # The truth stays, and the fit sees only what a user's class would give.
        own = with_theory(schema.new_curve([rule], [n_features], sizes), Own(problem), spec)
        return case._replace(curve=own.assign(error=curve.error_exact, error_exact=curve.error_exact))
    return case


def noisy(case, rng):
    errors = rng.choice([0.002, 0.007, 0.02]) * abs(case.curve.error - case.limit)
    error = case.curve.error + errors * rng.normal(size=errors.shape)
    return case._replace(curve=case.curve.assign(error=error, error_se=errors))


def mixture_case(rng):
    """Unequal covariances, simulated. Those without a coefficient are passed over."""
    while True:
        n_features = int(rng.integers(2, 4))
        factors = np.eye(n_features) + 0.3 * rng.normal(size=(2, n_features, n_features))
        factors[1] *= rng.uniform(1, 2)
        problem = GaussianMixture(rng.normal(size=(2, n_features)), factors @ factors.mT)
        try:
            nn.theory.coefficient(problem, n_features)
        except nn.theory.NoCoefficientError:
            continue
        return simulated_case(problem, n_features, rng)


def heavy_case(rng):
    problem = StudentPair(rng.uniform(0.7, 2), rng.uniform(2, 12), rng.uniform(0.3, 0.5))
    return simulated_case(problem, int(rng.integers(3, 7)), rng)


def simulated_case(problem, n_features, rng):
    sizes = np.geomspace(20, 10_000, 10).round().astype(int)
    return of_study(nn.simulate(problem, n_features, sizes, target_rse=0.02, max_units=2, rng=rng))


def bank(seed, n_exact, n_simulated):
    rng = np.random.default_rng(seed)
    kinds = itertools.islice(itertools.cycle(KINDS), n_exact)
    cases = [(kind, noisy(exact_case(kind, rng), rng)) for kind in kinds]
    cases += [("mixtures", mixture_case(rng)) for _ in range(n_simulated)]
    return cases + [("heavy tails", heavy_case(rng)) for _ in range(n_simulated)]


def holds(result, name, truth):
    """1 or 0, and NaN if the interval is withheld."""
    low, high = result[f"{name}_low"].item(), result[f"{name}_high"].item()
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def back_test(curve, case):
    """The forecast of the largest size from those up to a tenth of it."""
    last = case.curve.isel(n_samples=-1)
    fit = nn.fit_power_law(curve, max_samples=last.n_samples.item() // 10)
    truth = last.error_exact.fillna(last.error).item()  # A simulated curve has only its measurement.
    return holds(nn.forecast(fit, last.n_samples.item(), confidence=0.95), "error", truth)


def score(kind, case):
    bare = case.curve[["error", "error_se"]].drop_vars("n_features", errors="ignore")
    for given, curve in (("as stored", case.curve), ("errors only", bare)):
        known, free = nn.fit_power_law(curve, case.limit), nn.fit_power_law(curve, "free")
        yield {
            "input": given,
            "kind": kind,
            "follows": known.follows_law.item(),
            "exponent": holds(known, "exponent", case.exponent),
            "coefficient": holds(known, "coefficient", case.coefficient),
            "free limit": holds(free, "fitted_limit", case.limit),
            "forecast": back_test(curve, case),
        }


def plain_width(seed):
    """The median width of the exponent's interval on a plain power law, whose limit is fitted too."""
    rng, sizes = np.random.default_rng(seed), np.geomspace(10, 10_000, 13).round()
    curves = [rng.normal(0.1 + 0.8 * sizes**-0.5, 0.001) for _ in range(20)]
    fits = [nn.fit_power_law(n_samples=sizes, error=error, error_se=0.001) for error in curves]
    return np.nanmedian([(fit.exponent_high - fit.exponent_low).item() for fit in fits])


def main(curves: int = 210, simulated: int = 20, seed: int = 6, cache: Path | None = None):
    """`simulated` curves are of each of two kinds. They take minutes, and are kept in `cache` if it is given."""
    cases = joblib.Memory(cache, verbose=0).cache(bank)(seed, curves, simulated)
    scores = pd.DataFrame([row for kind, case in cases for row in score(kind, case)])
    rows = pd.concat(
        [scores, scores.assign(kind="all"), scores[scores.follows].assign(kind="said to follow")]
    )
    groups = rows.drop(columns="follows").groupby(["input", "kind"])
    table = groups.agg(lambda held: f"{held.sum():.0f}/{held.count()}").assign(curves=groups.size())
    print("Intervals that hold the truth / intervals given")
    print(table.to_string())
    print(f"Width of the exponent's interval on a plain power law: {plain_width(seed):.3f}")
