"""What theory expects of a study, as variables beside its measurements."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from ..problems import Problem
from ..problems.base import Floats
from ..rules import FittedRule, NeighborRule, ParzenRule, Rule, parse_rule
from ..specs.study import StudySpec
from ..theory import parzen_mise
from ..theory.coefficients import NoCoefficientError, find_coefficient, is_unbiased_at_the_boundary, roughness
from ..theory.exact import exact_excess
from ..theory.limits import Limit, find_limit
from ..theory.quadrature import unwrap
from ..theory.shape import Shape, shape_of


def _law_of_fixed_k(problem: Problem, rule: NeighborRule, n_features: int, shape: Shape) -> dict[str, Any]:
    dimension = problem.intrinsic_dimension(n_features)
    # Walls and jumps add the odd powers of the neighbours' distance.
    is_even = problem.period or (problem.provides("density") and not shape.has_walls)
    law: dict[str, Any] = {
        "exponent_theory": -(1 if shape.posterior_jumps else 2) / dimension,
        "correction_exponent": (2 if is_even and not shape.posterior_jumps else 1) / dimension,
    }
    try:
        found = find_coefficient(problem, n_features, int(rule.k), rule.p, shape)
        return law | {"coefficient_theory": found.value, "coefficient_theory_se": found.standard_error}
    except NoCoefficientError:
        return law | {"theory_note": roughness(problem, n_features, shape) or "the tails dominate"}
    except ValueError:  # It may exist, but is out of reach.
        return law


def _law_of_smoothing(
    problem: Problem, rule: NeighborRule | ParzenRule, n_features: int, shape: Shape
) -> dict[str, Any]:
    """The error is a variance plus a squared bias, and the slower of the two leads."""
    dimension = problem.intrinsic_dimension(n_features)
    of_variance, of_width = rule.rates(dimension)
    bias_order, note = 4.0, ""
    if rule.estimates_density and (shape.has_walls or shape.density_jumps):
        bias_order, note = 1, "the density jumps, so the bias at its edges leads"
    elif rule.estimates_density and _is_uniform(problem, n_features):
        bias_order = np.inf
    elif not rule.estimates_density and shape.posterior_jumps:
        return {"theory_note": "the posterior jumps"}
    elif not rule.estimates_density and is_unbiased_at_the_boundary(problem, n_features):
        bias_order = np.inf
    exponent = -min(of_variance, bias_order * of_width)
    if rule.is_best:
        if bias_order == np.inf:  # The best width then hardly shrinks, and higher terms decide.
            return {}
        exponent, of_width = -bias_order / (bias_order + dimension), 1 / (bias_order + dimension)
    if broken := rule.broken_condition(dimension):
        note = f"the schedule breaks the conditions for convergence, as {broken}"
        exponent = rule.exponent(dimension)
    return {
        "exponent_theory": exponent,
        "correction_exponent": min(abs(exponent), of_width),
        "theory_note": note,
    }


def _is_uniform(problem: Problem, n_features: int) -> bool:
    densities = problem.density(problem.sample_points(np.random.default_rng(0), 64, n_features))
    return bool(np.ptp(densities) <= 1e-12 * np.max(densities))


def _law(problem: Problem, rule: Rule, n_features: int, shape: Shape) -> dict[str, Any]:
    known = {"has_tails": shape.has_tails, "estimates_density": rule.estimates_density}
    if isinstance(rule, FittedRule) or not rule.has_limit:
        return known | {"exponent_theory": rule.exponent(problem.intrinsic_dimension(n_features))}
    if isinstance(rule, NeighborRule) and rule.has_fixed_k and not rule.estimates_density:
        return known | _law_of_fixed_k(problem, rule, n_features, shape)
    return known | _law_of_smoothing(problem, rule, n_features, shape)


def _exact(problem: Problem, rule: Rule, n_features: int, sizes: Floats, limit: float) -> dict[str, Any]:
    known: dict[str, Any] = {}
    # Theory refuses what it cannot reach, and those variables stay NaN.
    with suppress(ValueError):
        if (
            isinstance(rule, ParzenRule)
            and rule.estimates_density
            and rule.window == "gaussian"
            and not rule.is_best
        ):
            bandwidths = [rule.bandwidth(size, n_features) for size in sizes]
            known["error_exact"] = parzen_mise(problem, n_features, sizes, bandwidths)
        elif isinstance(rule, NeighborRule) and isinstance(rule.k, int) and not rule.estimates_density:
            fineness = 1.0 if n_features == 1 else 0.4  # Four digits of the excess, in a tenth of the time.
            if (
                rule.p == 2
                and (excess := exact_excess(problem, n_features, sizes, rule.k, fineness)) is not None
            ):
                known["error_exact"] = limit + excess
    return known


def with_theory(curve: xr.Dataset, problem: Problem, spec: StudySpec) -> xr.Dataset:
    @cache
    def limit_of(n_features: int, k: int | None) -> Limit:
        return (
            find_limit(problem, n_features, k, spec.seed)
            if problem.provides("posterior")
            else Limit(np.nan, 0)
        )

    curve = schema.with_blanks(curve, schema.THEORY)
    for column, n_features in enumerate(spec.n_features):
        # A product problem's limits do not depend on its noise features.
        shared = (
            n_features if not hasattr(unwrap(problem, n_features)[0], "n_informative") else spec.n_features[0]
        )
        curve.bayes_error.values[column], curve.bayes_error_se.values[column] = limit_of(shared, None)
        shape = shape_of(problem, n_features)
        for row, rule in enumerate(map(parse_rule, spec.definitions.values())):
            k = rule.k if isinstance(rule, NeighborRule) and rule.has_fixed_k else None
            limit = Limit(0.0, 0.0) if rule.estimates_density else limit_of(shared, k)
            limit = limit if rule.has_limit else Limit(np.nan, 0.0)
            values = {"error_limit": limit.value, "error_limit_se": limit.standard_error}
            values |= _law(problem, rule, n_features, shape)
            values |= _exact(problem, rule, n_features, np.array(spec.n_samples, float), limit.value)
            for name, value in values.items():
                curve[name].values[row, column] = value
    return curve
