"""What theory expects of a study, as variables beside its measurements."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from ..problems import Problem
from ..problems.base import Floats
from ..rules import NeighborRule, ParzenRule, Rule, parse_rule
from ..spec import StudySpec
from ..theory import coefficient, parzen_mise
from ..theory.coefficients import has_tails, obstacle
from ..theory.exact import exact_excess
from ..theory.limits import Limit, find_limit
from ..theory.quadrature import unwrap


def _law(problem: Problem, rule: Rule, n_features: int) -> dict[str, Any]:
    dimension = problem.intrinsic_dimension(n_features)
    core, tails = unwrap(problem, n_features)[0], has_tails(problem, n_features)
    exponent = rule.exponent(dimension)
    gap, note = -exponent / 2, getattr(core, "roughness", None)
    if rule.has_fixed_k and not rule.estimates_density:
        note = obstacle(problem, n_features)
        if tails and dimension > 2:
            gap = min(-exponent, (1 + exponent) / 2)  # Tails add about 1/M, slowed by logarithms.
        elif not getattr(core, "has_walls", False):
            gap = -exponent
    if broken := rule.broken_condition(dimension):
        note = f"the schedule breaks the conditions for convergence, as {broken}"
    return {
        "exponent_theory": exponent,
        "correction_exponent": gap,
        "has_tails": tails,
        "theory_note": note or "",
    }


def _exact(problem: Problem, rule: Rule, n_features: int, sizes: Floats, limit: float) -> dict[str, Any]:
    known: dict[str, Any] = {}
    # Theory refuses what it cannot reach, and those variables stay NaN.
    with suppress(ValueError):
        if isinstance(rule, ParzenRule) and rule.estimates_density:
            bandwidths = [rule.bandwidth(size, n_features) for size in sizes]
            known["error_exact"] = parzen_mise(problem, n_features, sizes, bandwidths)
        elif isinstance(rule, NeighborRule) and isinstance(rule.k, int) and not rule.estimates_density:
            fineness = 1.0 if n_features == 1 else 0.4  # Four digits of the excess, in a tenth of the time.
            if (
                rule.p == 2
                and (excess := exact_excess(problem, n_features, sizes, rule.k, fineness)) is not None
            ):
                known["error_exact"] = limit + excess
            known["coefficient_theory"] = coefficient(problem, n_features, rule.k, rule.p)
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
        curve.bayes_error.values[column] = limit_of(shared, None).value
        for row, rule in enumerate(map(parse_rule, spec.rules)):
            k = rule.k if isinstance(rule, NeighborRule) and rule.has_fixed_k else None
            limit = Limit(0.0, 0.0) if rule.estimates_density else limit_of(shared, k)
            values = {"error_limit": limit.value, "error_limit_se": limit.standard_error}
            values |= _law(problem, rule, n_features)
            values |= _exact(problem, rule, n_features, np.array(spec.n_samples, float), limit.value)
            for name, value in values.items():
                curve[name].values[row, column] = value
    return curve
