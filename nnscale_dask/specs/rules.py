"""The rules of a study or a table, as a setting."""

from typing import Annotated

from pydantic import AfterValidator

from ..rules import parse_rule, unweighted


def _canonical(names: list[str]) -> list[str]:
    return list(dict.fromkeys(parse_rule(name).name for name in names))


def _with_plain_votes(rules: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
    """In canonical spelling, and as a list unless a rule has a name of its own."""
    if not rules:
        raise ValueError("rules must hold at least one rule.")
    if isinstance(rules, list):
        rules = {name: name for name in _canonical(rules)}
    parsed = {name: parse_rule(text) for name, text in rules.items()}
    for plain in list(map(unweighted, parsed.values())):
        if plain and plain not in parsed.values() and parsed.setdefault(plain.name, plain) != plain:
            raise ValueError(f"The name {plain.name} is needed for that rule itself. Choose another.")
    definitions = {name: rule.name for name, rule in parsed.items()}
    return list(definitions) if list(definitions) == list(definitions.values()) else definitions


Rules = Annotated[list[str] | dict[str, str], AfterValidator(_with_plain_votes)]


def by_name(rules: list[str] | dict[str, str]) -> dict[str, str]:
    return rules if isinstance(rules, dict) else {name: name for name in rules}
