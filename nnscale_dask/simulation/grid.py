"""A study's cells: its rules, dimensions and sizes, at each point of its sweep. Making one checks them all."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import xarray as xr

from .. import schema
from ..problems import Problem
from ..problems.agreement import check_agreement
from ..problems.base import knows_target, target_method
from ..problems.description import fingerprint
from ..problems.sweeps import spell_point, sweep_points, varied
from ..rules import FittedRule, NetworkRule, OwnRule, ReducedRule, Rule, parse_rule
from ..specs.study import StudySpec
from .cell import Cell
from .draws import Draws
from .expectations import with_theory
from .stopping import TUNING

Index = tuple[int, ...]  # The position in the sweep, then of the rule, the dimension and the size.


class Variant(NamedTuple):
    problem: Problem
    suffix: str  # Tells its cells' keys from the other variants'.


def _load(definition: str, given: object) -> Rule:
    rule = parse_rule(definition)
    if not isinstance(rule, OwnRule):
        return rule
    from ..estimators.own import load

    return load(rule, given)


def _check_rule(name: str, rule: Rule, problem: Problem, spec: StudySpec) -> None:
    if rule.estimates_density and not problem.provides("density"):
        raise ValueError(f"The rule {name} needs a problem with a density method.")
    if spec.method == "low-variance" and not (rule.estimates_density or knows_target(problem)):
        raise ValueError(
            f"The low-variance method needs a problem with a {target_method(problem)} method. Use bernoulli."
        )
    if problem.is_regression and isinstance(rule, NetworkRule | ReducedRule):
        raise ValueError(
            f"The rule {name} is for classes, and this problem's target is a number. Use k-NN, parzen or a regressor."
        )
    if rule.estimates_density and any(problem.intrinsic_dimension(n) < n for n in spec.n_features):
        raise ValueError(f"The rule {name} needs a density, and an embedded problem has none.")


def _sized_cells(
    name: str, rule: Rule, problem: Problem, spec: StudySpec, n_features: int
) -> dict[int, Cell]:
    """By the position of the size. One that is too small for its rule has no cell."""
    cells = {layer: Cell(problem, spec, rule, n_features, size) for layer, size in enumerate(spec.n_samples)}
    cells = {layer: cell for layer, cell in cells.items() if rule.applies(cell.n_samples, cell.dimension)}
    if not cells:
        least = "from 5 to" if rule.estimates_density else "of at most"
        raise ValueError(
            f"The rule {name} fits none of the sizes: it needs a k {least} n_samples, "
            f"whose largest is {spec.n_samples[-1]}. Change k, or add larger sizes."
        )
    cells = {layer: cell for layer, cell in cells.items() if rule.is_best or not cell.wraps_onto_itself}
    if not cells:
        raise ValueError(f"The window of {name} is wider than the problem's period at every size. Lower h1.")
    largest = cells[max(cells)]
    if largest.is_chunked and (largest.is_plain or rule.is_best or isinstance(rule, FittedRule)):
        subject = "Plain trials hold" if largest.is_plain else f"The rule {name} must hold"
        raise ValueError(
            f"{subject} a whole reference set in memory. Raise max_set_values, or use smaller sizes."
        )
    return cells


class Grid:
    def __init__(self, spec: StudySpec, problem: Problem, estimators: Mapping[str, object]) -> None:
        self.spec = spec
        self.rules = {name: _load(text, estimators.get(name)) for name, text in spec.definitions.items()}
        self.variants = {
            position: Variant(varied(problem, values), spell_point(values))
            for position, values in sweep_points(spec.sweep)
        }
        self.is_regression = problem.is_regression
        self.cells: dict[Index, Cell] = {}
        self.keys: dict[Index, str] = {}
        for position, variant in self.variants.items():
            self._add_cells(position, variant)
        self.problem_fingerprints = {
            f"{n_features}{suffix}": fingerprint(variant, n_features)
            for (variant, suffix), n_features in itertools.product(self.variants.values(), spec.n_features)
        }

    def _add_cells(self, position: Index, variant: Variant) -> None:
        for row, (name, rule) in enumerate(self.rules.items()):
            _check_rule(name, rule, variant.problem, self.spec)
            for column, n_features in enumerate(self.spec.n_features):
                for layer, cell in _sized_cells(name, rule, variant.problem, self.spec, n_features).items():
                    index = (*position, row, column, layer)
                    self.cells[index] = cell
                    self.keys[index] = f"{name}, n={n_features}, M={cell.n_samples}{variant.suffix}"

    def _own_rules(self) -> Iterator[tuple[str, OwnRule]]:
        return ((name, rule) for name, rule in self.rules.items() if isinstance(rule, OwnRule))

    def rule_fingerprints(self, n_samples: list[int], n_features: list[int]) -> dict[str, str]:
        fingerprints = {}
        for name, rule in self._own_rules():
            from ..estimators import own

            fingerprints[name] = own.settings_fingerprint(rule, itertools.product(n_samples, n_features))
        return fingerprints

    def code_fingerprints(self) -> dict[str, str]:
        """For the rules that use code of the user's own."""
        fingerprints = {}
        for name, rule in self._own_rules():
            from ..estimators import own

            if fingerprint := own.code_fingerprint(rule):
                fingerprints[name] = fingerprint
        return fingerprints

    def check(self) -> None:
        """The users' own code, before any work."""
        for variant, n_features in itertools.product(self.variants.values(), self.spec.n_features):
            check_agreement(variant.problem, n_features)
        problem = next(iter(self.variants.values())).problem
        for _, rule in self._own_rules():
            from .fitted import counted_errors

            cell = Cell(problem, self.spec, rule, self.spec.n_features[0], self.spec.n_samples[0])
            counted_errors(cell, Draws(cell, TUNING))

    def blank_dataset(self) -> xr.Dataset:
        """With theory, and room for the rest."""
        spec, parts = self.spec, []
        for problem, _ in self.variants.values():
            curve = schema.new_curve(list(self.rules), spec.n_features, spec.n_samples)
            curve = with_theory(schema.with_blanks(curve, schema.SIMULATED), problem, spec)
            parts.append(schema.with_blanks(curve, schema.PAIRED | schema.FITTED))
        study = schema.stack_sweep(parts, spec.sweep)
        return schema.as_regression(study) if self.is_regression else study
