"""A problem at other values of its parameters."""

import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence

from .base import Problem

Value = int | float | str
Sweep = Mapping[str, Sequence[Value]]


def _parameters(problem: Problem) -> list[str]:
    return list(inspect.signature(type(problem)).parameters)


def _all_parameters(problem: Problem) -> list[str]:
    inner = getattr(problem, "problem", None)
    own = [name for name in _parameters(problem) if name != "problem"]
    return own + (_all_parameters(inner) if isinstance(inner, Problem) else [])


def varied(problem: Problem, changes: Mapping[str, Value]) -> Problem:
    """A parameter that the problem lacks is that of the problem which it wraps."""
    if not changes:
        return problem
    kind, names, known = type(problem).__name__, _parameters(problem), _all_parameters(problem)
    if unknown := [name for name in changes if name not in known]:
        raise ValueError(
            f"{kind} has no parameter {unknown[0]!r} to sweep. Its parameters are: {', '.join(known) or 'none'}."
        )
    if lost := [name for name in names if name not in changes and not hasattr(problem, name)]:
        raise ValueError(
            f"To be swept, {kind} must keep its parameter {lost[0]!r} as an attribute of that name."
        )
    values = {name: changes[name] if name in changes else getattr(problem, name) for name in names}
    if passed_on := {name: value for name, value in changes.items() if name not in names}:
        values["problem"] = varied(problem.problem, passed_on)  # type: ignore[attr-defined]
    try:
        return type(problem)(**values)
    except TypeError:
        raise ValueError(
            f"{kind} cannot take {dict(changes)}; check the types of the swept values."
        ) from None


def sweep_points(sweep: Sweep) -> Iterator[tuple[tuple[int, ...], dict[str, Value]]]:
    """The position and the values of every combination. An empty sweep has one."""
    for combination in itertools.product(*map(enumerate, sweep.values())):
        values = (value for _, value in combination)
        yield tuple(at for at, _ in combination), dict(zip(sweep, values, strict=True))


def spell_point(values: Mapping[str, Value]) -> str:
    """As a suffix: ", mu=0.5"."""
    return "".join(f", {name}={str(value).removesuffix('.0')}" for name, value in values.items())
