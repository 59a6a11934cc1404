"""Arguments as Python callers give them, in the terms of a spec."""

from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np

from ..rules import parse_rule
from ..specs.base import validated
from ..specs.curve import AssessSpec, FileCurveSpec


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


def table_spec(
    table: object, arguments: Mapping[str, object]
) -> tuple[object, AssessSpec, dict[str, object]]:
    """A path or a data frame with its labels, its settings, and the estimators among the arguments."""
    given = {name: value for name, value in arguments.items() if value is not None}
    rules, estimators = split_rules(given["rules"]) if "rules" in given else ({}, {})
    if not isinstance(given.get("model", ""), str):  # An estimator is the first rule.
        first, its_estimator = split_rules(given.pop("model"))
        rules, estimators = first | rules, its_estimator | estimators
    if rules or "rules" in given:
        given["rules"] = rules
    if isinstance(given.get("picks"), PathLike):
        given["picks"] = str(given["picks"])
    if isinstance(labels := given.pop("labels", None), str | PathLike):
        given["labels"] = str(labels)
    elif labels is not None:
        from ..io.tables.whole import open_labelled  # Studies need no reader.

        table = open_labelled(table, validated(AssessSpec, given), labels)
    if isinstance(table, str | PathLike):
        return table, validated(FileCurveSpec, given | {"table": str(table)}), estimators
    return table, validated(AssessSpec, given), estimators
