"""Arguments as Python callers give them, in the terms of a spec."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..rules import parse_rule


def _name_of(rule: object) -> str:
    return parse_rule(rule).name if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)


def split_rules(rules: object) -> tuple[dict[str, str], dict[str, object]]:
    """By name: what a spec can say of each rule, and the objects that it cannot hold."""
    if not isinstance(rules, Mapping):
        is_one = isinstance(rules, str) or hasattr(rules, "fit") or not isinstance(rules, Iterable)
        listed = [rules] if is_one else list(rules)  # type: ignore[call-overload]
        rules = {_name_of(rule): rule for rule in listed}
        if any(rules[_name_of(rule)] is not rule for rule in listed if not isinstance(rule, str)):
            raise ValueError(
                "Two estimators would have the same name. Name them: rules={'a': one, 'b': other}."
            )
    definitions, estimators = {}, {}
    for name, rule in rules.items():
        if isinstance(rule, str):
            definitions[name] = str(rule)
        else:
            from ..estimators.own import description  # Only these rules need scikit-learn.

            definitions[name], estimators[name] = description(rule), rule
    return definitions, estimators


def seed_from(rng: int | np.random.Generator | np.random.SeedSequence | None) -> int:
    return int(rng) if isinstance(rng, int | np.integer) else int(np.random.default_rng(rng).integers(2**53))
