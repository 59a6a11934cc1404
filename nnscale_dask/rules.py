"""The rules a study can measure, and their names: "1-NN", "sqrt-NN(k1=2)", "parzen-density", ..."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any

_SYNTAX = re.compile(r"(?:(\d+|sqrt|optimal)-nn|(parzen))(-density)?(?:\((.*)\))?")
_SCHEDULES = ("optimal", "volume", "width")


@dataclass(frozen=True)
class NeighborRule:
    """A vote among k neighbours, or the density (k - 1) / (M V) of the ball that holds them.

    `k` is a number, "sqrt" for k1 sqrt(M), or "optimal" for k1 M^(4/(n+4)). `p` is the Minkowski power.
    """

    k: int | str
    estimates_density: bool
    k1: float = 1.0
    p: float = 2.0

    @property
    def name(self) -> str:
        return _spell(f"{self.k}-NN", self)

    @property
    def has_fixed_k(self) -> bool:
        return isinstance(self.k, int)

    def growth(self, dimension: int) -> float:
        """k grows as M to this power."""
        return {"sqrt": 0.5, "optimal": 4 / (dimension + 4)}.get(str(self.k), 0.0)

    def n_neighbors(self, n_samples: int, dimension: int) -> int:
        if isinstance(self.k, int):
            return self.k
        return max(1, round(self.k1 * n_samples ** self.growth(dimension)))

    def applies(self, n_samples: int, dimension: int) -> bool:
        # The squared error of a density has no finite variance below five neighbours.
        return (5 if self.estimates_density else 1) <= self.n_neighbors(n_samples, dimension) <= n_samples

    def exponent(self, dimension: int) -> float:
        """The power of M in the excess over the rule's limit."""
        if self.has_fixed_k and not self.estimates_density:
            return -2 / dimension
        of_variance, of_width = self.rates(dimension)
        return -min(of_variance, 4 * of_width)

    def rates(self, dimension: int) -> tuple[float, float]:
        """The powers of 1/M in the variance of a local estimate, and in the width that it averages over."""
        growth = self.growth(dimension)
        return growth, (1 - growth) / dimension

    def broken_condition(self, dimension: int) -> str | None:
        return "k does not grow with M" if self.has_fixed_k and self.estimates_density else None


@dataclass(frozen=True)
class ParzenRule:
    """A Gaussian window of width h = h1 M^(-decay).

    The schedule "optimal" has decay 1/(n+4). The lecture's two are "volume", h^n ~ 1/sqrt(M),
    and "width", h = h1/sqrt(M).
    """

    estimates_density: bool
    h1: float = 1.0
    schedule: str = "optimal"
    has_fixed_k = False
    p = 2.0

    @property
    def name(self) -> str:
        return _spell("parzen", self)

    def decay(self, dimension: int) -> float:
        return {"optimal": 1 / (dimension + 4), "volume": 1 / (2 * dimension), "width": 0.5}[self.schedule]

    def bandwidth(self, n_samples: int, dimension: int) -> float:
        return self.h1 * n_samples ** -self.decay(dimension)

    def applies(self, n_samples: int, dimension: int) -> bool:
        return True

    def exponent(self, dimension: int) -> float:
        if self.broken_condition(dimension) and not self.estimates_density:
            return math.nan
        of_variance, of_width = self.rates(dimension)
        return -min(of_variance, 4 * of_width)

    def rates(self, dimension: int) -> tuple[float, float]:
        return 1 - dimension * self.decay(dimension), self.decay(dimension)

    def broken_condition(self, dimension: int) -> str | None:
        return "M h^n does not grow with M" if dimension * self.decay(dimension) >= 1 else None


Rule = NeighborRule | ParzenRule


def _options(rule: Rule) -> dict[str, Any]:
    """The options that a name may set, with their defaults."""
    unused = "k1" if rule.has_fixed_k else None
    return {
        f.name: f.default for f in fields(rule) if isinstance(f.default, float | str) and f.name != unused
    }


def _spell(stem: str, rule: Rule) -> str:
    changed = {
        key: value for key, default in _options(rule).items() if (value := getattr(rule, key)) != default
    }
    options = ", ".join(f"{key}={str(value).removesuffix('.0')}" for key, value in changed.items())
    return stem + "-density" * rule.estimates_density + (f"({options})" if options else "")


def _read_option(name: str, key: str, text: str) -> float | str:
    if key == "schedule":
        if text not in _SCHEDULES:
            raise ValueError(f"In the rule {name!r}, schedule must be one of {', '.join(_SCHEDULES)}.")
        return text
    value = float(text) if re.fullmatch(r"inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) else math.nan
    if not (value >= 1 if key == "p" else 0 < value < math.inf):
        raise ValueError(
            f"In the rule {name!r}, {key} must be a number {'from 1 to inf' if key == 'p' else 'above 0'}."
        )
    return value


def parse_rule(name: str) -> Rule:
    match = _SYNTAX.fullmatch("".join(str(name).lower().split()))
    if not match or not (match[1] or "1").strip("0"):
        raise ValueError(
            f"Unknown rule {name!r}. Use 1-NN, 3-NN, ..., sqrt-NN, optimal-NN or parzen, "
            "with -density for the density estimate, and options as in 1-NN(p=1)."
        )
    k, is_parzen, density, options = match.groups()
    rule = (
        ParzenRule(bool(density)) if is_parzen else NeighborRule(int(k) if k.isdigit() else k, bool(density))
    )
    changes: dict[str, Any] = {}
    for option in options.split(",") if options else ():
        key, _, text = option.partition("=")
        if key not in _options(rule):
            raise ValueError(f"The rule {name!r} has no option {key!r}. It has: {', '.join(_options(rule))}.")
        changes[key] = _read_option(name, key, text)
    return replace(rule, **changes)
