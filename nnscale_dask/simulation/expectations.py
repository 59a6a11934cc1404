"""What theory expects of a study, as variables beside its measurements."""

import math
from contextlib import suppress
from functools import cache
from typing import TypeGuard

import numpy as np
import xarray as xr

from .. import schema
from ..problems import Problem
from ..problems.base import Floats, ProductProblem, knows_target
from ..rules import FittedRule, NeighborRule, ParzenRule, Rule, parse_rule, unweighted
from ..specs.study import StudySpec
from ..theory import parzen_mise
from ..theory.coefficients import find_coefficient, is_unbiased_at_the_boundary, jump_note, roughness
from ..theory.drawn import MOST_DRAWN_FEATURES, NoCoefficientError
from ..theory.exact import exact_excess
from ..theory.limits import Limit, find_limit
from ..theory.quadrature import unwrap
from ..theory.shape import Shape, shape_of
from ..theory.smoothing import bias_term, variance_term

_Known = dict[str, float | str | Floats]  # Values of schema.THEORY.


def _law_of_fixed_k(problem: Problem, rule: NeighborRule, n_features: int, shape: Shape) -> _Known:
    dimension = problem.intrinsic_dimension(n_features)
    # Walls and jumps add the odd powers of the neighbours' distance.
    is_even = problem.period or (problem.provides("density") and not shape.has_walls)
    law: _Known = {
        "exponent_theory": -(1 if shape.target_jumps else 2) / dimension,
        "correction_exponent": (2 if is_even and not shape.target_jumps else 1) / dimension,
    }
    try:
        found = find_coefficient(problem, n_features, int(rule.k), rule.p, shape)
        return law | {"coefficient_theory": found.value, "coefficient_theory_se": found.standard_error}
    except NoCoefficientError:
        return law | {"theory_note": roughness(problem, n_features, shape) or "the tails dominate"}
    except ValueError:  # It may exist, but is out of reach.
        return law


def _bias_of_means(rule: NeighborRule | ParzenRule, dimension: int, shape: Shape) -> tuple[float, str]:
    """The power of the width h in a local mean's squared bias, and why no law holds, if none does."""
    if shape.is_flat:
        return np.inf, ""
    if shape.has_tails and isinstance(rule, NeighborRule) and dimension <= 4:
        return 4, "the tails dominate"  # The bias has the integral of p^(1 - 4/n).
    if shape.has_walls or shape.density_jumps:
        return 3, ""  # A share h of the queries has a bias of order h.
    return 4, ""


def _coefficient_of_means(
    problem: Problem, rule: NeighborRule | ParzenRule, n_features: int, shape: Shape, bias_order: float
) -> _Known:
    """The sum of whichever terms lead, if all of those are known."""
    if rule.is_best or unweighted(rule) or shape.has_tails or not problem.provides("density"):
        return {}
    core, width = unwrap(problem, n_features)
    if not knows_target(problem) or width > MOST_DRAWN_FEATURES or core.intrinsic_dimension(width) < width:
        return {}
    dimension = problem.intrinsic_dimension(n_features)
    if (
        dimension < n_features and not problem.period
    ):  # A tilted plane cuts a cube or a ball into other shapes.
        return {}
    of_variance, of_width = rule.rates(dimension)
    rates = {variance_term: of_variance, bias_term: bias_order * of_width}
    leading = [term for term, rate in rates.items() if math.isclose(rate, min(rates.values()))]
    if bias_term in leading and bias_order != 4:
        return {}
    values, errors = zip(*(term(problem, rule, n_features, shape) for term in leading), strict=True)
    return {"coefficient_theory": sum(values), "coefficient_theory_se": math.hypot(*errors)}


def _law_of_smoothing(
    problem: Problem, rule: NeighborRule | ParzenRule, n_features: int, shape: Shape
) -> _Known:
    """The error is a variance plus a squared bias, and the slower of the two leads."""
    dimension = problem.intrinsic_dimension(n_features)
    of_variance, of_width = rule.rates(dimension)
    bias_order, note = 4.0, ""
    if rule.estimates_density and (shape.has_walls or shape.density_jumps):
        bias_order, note = 1, "the density jumps, so the bias at its edges leads"
    elif rule.estimates_density and _is_uniform(problem, n_features):
        bias_order = np.inf
    elif not rule.estimates_density and shape.target_jumps:
        return {"theory_note": jump_note(problem)}
    elif not rule.estimates_density and problem.is_regression:
        if not (problem.period or problem.provides("density")):  # It may have walls or tails, which differ.
            return {}
        bias_order, note = _bias_of_means(rule, dimension, shape)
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
    law: _Known = {
        "exponent_theory": exponent,
        "correction_exponent": min(abs(exponent), of_width),
        "theory_note": note,
    }
    if problem.is_regression and not (rule.estimates_density or note):
        with suppress(NoCoefficientError):
            law |= _coefficient_of_means(problem, rule, n_features, shape, bias_order)
    return law


def _is_uniform(problem: Problem, n_features: int) -> bool:
    densities = problem.density(problem.sample_points(np.random.default_rng(0), 64, n_features))
    return bool(np.ptp(densities) <= 1e-12 * np.max(densities))


def _law(problem: Problem, rule: Rule, n_features: int, shape: Shape) -> _Known:
    known: _Known = {"has_tails": shape.has_tails, "estimates_density": rule.estimates_density}
    if isinstance(rule, FittedRule) or not rule.has_limit:
        return known | {"exponent_theory": rule.exponent(problem.intrinsic_dimension(n_features))}
    if isinstance(rule, NeighborRule) and rule.has_fixed_k and not rule.estimates_density:
        return known | _law_of_fixed_k(problem, rule, n_features, shape)
    return known | _law_of_smoothing(problem, rule, n_features, shape)


def _is_growing_mean(rule: Rule) -> TypeGuard[NeighborRule]:
    if not isinstance(rule, NeighborRule) or rule.estimates_density:
        return False
    return rule.k in ("sqrt", "optimal") and rule.weights == "uniform" and rule.p == 2


def _exact_mean(problem: Problem, rule: NeighborRule, n_features: int, size: float, noise: float) -> float:
    """That of the fixed k which the rule has at this size."""
    k = rule.n_neighbors(int(size), problem.intrinsic_dimension(n_features))
    excess = exact_excess(problem, n_features, np.array([size]), k)
    return np.nan if excess is None else noise * (1 + 1 / k) + excess[0]


def _exact(problem: Problem, rule: Rule, n_features: int, sizes: Floats, limit: float) -> _Known:
    known: _Known = {}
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
        elif problem.is_regression and _is_growing_mean(rule):
            known["error_exact"] = np.array(
                [_exact_mean(problem, rule, n_features, size, limit) for size in sizes]
            )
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
        return find_limit(problem, n_features, k, spec.seed) if knows_target(problem) else Limit(np.nan, 0)

    curve = schema.with_blanks(curve, schema.THEORY)
    for column, n_features in enumerate(spec.n_features):
        # A product problem's limits do not depend on its noise features.
        shared = (
            spec.n_features[0] if isinstance(unwrap(problem, n_features)[0], ProductProblem) else n_features
        )
        curve.bayes_error.values[column], curve.bayes_error_se.values[column] = limit_of(shared, None)
        shape = shape_of(problem, n_features)
        for row, rule in enumerate(map(parse_rule, spec.definitions.values())):
            k = rule.k if isinstance(rule, NeighborRule) and rule.has_fixed_k else None
            limit = Limit(0.0, 0.0) if rule.estimates_density else limit_of(shared, k)
            limit = limit if rule.has_limit else Limit(np.nan, 0.0)
            values: _Known = {"error_limit": limit.value, "error_limit_se": limit.standard_error}
            values |= _law(problem, rule, n_features, shape)
            values |= _exact(problem, rule, n_features, np.array(spec.n_samples, float), limit.value)
            for name, value in values.items():
                curve[name].values[row, column] = value
    return curve
