"""The rules a study can measure, and their names: "1-NN", "sqrt-NN(k1=2)", "parzen-density", ..."""

import math
import re
from dataclasses import dataclass, field, fields, replace

_SYNTAX = re.compile(r"(?P<stem>[\w-]+?)(?P<density>-density)?(?:\((?P<options>.*)\))?")
_NEIGHBORS = re.compile(r"(0*[1-9]\d*|sqrt|optimal|best)-nn")
_REDUCED = re.compile(r"(edited|condensed|quantized)-1-nn")
_OWN = re.compile(r"[\w.]+:[\w.]+|<.*>", re.DOTALL)
_CHOICES = {
    "schedule": ("optimal", "volume", "width", "fixed", "best"),
    "window": ("gaussian", "hypercube", "epanechnikov"),
    "weights": ("uniform", "samworth"),
    "numerator": ("k-1", "k"),
}
_FEWEST_FOR_DENSITY = 5  # With fewer neighbours, the squared error of a density has no finite variance.


@dataclass(frozen=True)
class NeighborRule:
    """A vote among k neighbours, or the density (k - 1) / (M V) of the ball that holds them.

    `k` is a number, "sqrt" for k1 sqrt(M), "optimal" for k1 M^(4/(n+4)), or "best" for the k with the least
    error at each size. `p` is the Minkowski power.
    """

    k: int | str
    estimates_density: bool
    k1: float = 1.0
    p: float = 2.0
    weights: str = "uniform"
    numerator: str = "k-1"
    has_limit = True

    @property
    def name(self) -> str:
        return _spell(f"{self.k}-NN", self)

    @property
    def options(self) -> list[str]:
        names = ["k1", "p"] if self.k in ("sqrt", "optimal") else ["p"]
        if self.estimates_density:
            return [*names, "numerator"]
        return names if self.has_fixed_k else [*names, "weights"]

    @property
    def has_fixed_k(self) -> bool:
        return isinstance(self.k, int)

    @property
    def is_best(self) -> bool:
        return self.k == "best"

    @property
    def fewest_neighbors(self) -> int:
        return _FEWEST_FOR_DENSITY if self.estimates_density else 1

    def growth(self, dimension: int) -> float:
        """k grows as M to this power."""
        if self.has_fixed_k:
            return 0.0
        return 0.5 if self.k == "sqrt" else 4 / (dimension + 4)

    def n_neighbors(self, n_samples: int, dimension: int) -> int:
        """For "best", a first guess."""
        if isinstance(self.k, int):
            return self.k
        plain = max(1, round(self.k1 * n_samples ** self.growth(dimension)))
        if self.is_best:
            return max(plain, self.fewest_neighbors)
        return round(plain * samworth_inflation(dimension)) if self.weights == "samworth" else plain

    def applies(self, n_samples: int, dimension: int) -> bool:
        return self.fewest_neighbors <= self.n_neighbors(n_samples, dimension) <= n_samples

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
    """A window of width h = h1 M^(-decay).

    The schedule "optimal" has decay 1/(n+4), and "fixed" none. The lecture's two are "volume",
    h^n ~ 1/sqrt(M), and "width", h = h1/sqrt(M). "best" is the width with the least error at each size.
    """

    estimates_density: bool
    h1: float = 1.0
    schedule: str = "optimal"
    window: str = "gaussian"
    has_fixed_k = False
    p = 2.0
    options = ("h1", "schedule", "window")

    @property
    def name(self) -> str:
        return _spell("parzen", self)

    @property
    def is_best(self) -> bool:
        return self.schedule == "best"

    @property
    def has_limit(self) -> bool:
        """A window that never shrinks keeps its bias."""
        return self.schedule != "fixed"

    def decay(self, dimension: int) -> float:
        decays = {"volume": 1 / (2 * dimension), "width": 0.5, "fixed": 0.0}
        return decays.get(self.schedule, 1 / (dimension + 4))

    def bandwidth(self, n_samples: int, dimension: int) -> float:
        """For "best", a first guess."""
        return self.h1 * n_samples ** -self.decay(dimension)

    def applies(self, n_samples: int, dimension: int) -> bool:
        return True

    def exponent(self, dimension: int) -> float:
        if not self.has_limit:
            return -1.0 if self.estimates_density else math.nan
        if self.broken_condition(dimension) and not self.estimates_density:
            return math.nan
        of_variance, of_width = self.rates(dimension)
        return -min(of_variance, 4 * of_width)

    def rates(self, dimension: int) -> tuple[float, float]:
        return 1 - dimension * self.decay(dimension), self.decay(dimension)

    def broken_condition(self, dimension: int) -> str | None:
        return "M h^n does not grow with M" if dimension * self.decay(dimension) >= 1 else None


class FittedRule:
    """A classifier that is fitted to each reference set. Theory knows neither its limit nor its exponent."""

    estimates_density = has_fixed_k = has_limit = is_best = False
    p = 2.0

    def applies(self, n_samples: int, dimension: int) -> bool:
        return True

    def exponent(self, dimension: int) -> float:
        return math.nan


@dataclass(frozen=True)
class NetworkRule(FittedRule):
    """The probabilistic neural network, with the widths of a `ParzenRule`."""

    h1: float = 1.0
    schedule: str = "optimal"
    options = ("h1", "schedule")

    @property
    def name(self) -> str:
        return _spell("pnn", self)

    @property
    def is_best(self) -> bool:  # type: ignore[override]
        return self.schedule == "best"

    def bandwidth(self, n_samples: int, dimension: int) -> float:
        return ParzenRule(False, self.h1, self.schedule).bandwidth(n_samples, dimension)


@dataclass(frozen=True)
class ReducedRule(FittedRule):
    """1-NN after editing by a vote of k, condensing, or quantising each class to some prototypes."""

    method: str
    k: int = 3
    prototypes: int = 20

    @property
    def name(self) -> str:
        return _spell(f"{self.method}-1-NN", self)

    @property
    def options(self) -> list[str]:
        return {"edited": ["k"], "quantized": ["prototypes"]}.get(self.method, [])

    def applies(self, n_samples: int, dimension: int) -> bool:
        return self.method != "edited" or self.k < n_samples


@dataclass(frozen=True)
class OwnRule(FittedRule):
    """A user's estimator, or a function of (n_samples, n_features) that makes one.

    Its name is `module:name` or, for an object that was passed in Python, its description in angle brackets.
    """

    name: str
    source: object = field(default=None, compare=False)  # None until it is loaded.


BuiltInRule = NeighborRule | ParzenRule | NetworkRule | ReducedRule
Rule = BuiltInRule | OwnRule


def _spell(stem: str, rule: BuiltInRule) -> str:
    defaults = {option.name: option.default for option in fields(rule)}
    changed = [key for key in rule.options if getattr(rule, key) != defaults[key]]
    options = ", ".join(f"{key}={str(getattr(rule, key)).removesuffix('.0')}" for key in changed)
    return stem + "-density" * rule.estimates_density + (f"({options})" if options else "")


def _read_option(name: str, key: str, text: str) -> float | int | str:
    if key in _CHOICES:
        if text not in _CHOICES[key]:
            raise ValueError(f"In the rule {name!r}, {key} must be one of {', '.join(_CHOICES[key])}.")
        return text
    if key in ("k", "prototypes"):
        if not re.fullmatch(r"[1-9][0-9]*", text):
            raise ValueError(f"In the rule {name!r}, {key} must be a whole number of at least 1.")
        return int(text)
    value = float(text) if re.fullmatch(r"inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) else math.nan
    if not (value >= 1 if key == "p" else 0 < value < math.inf):
        raise ValueError(
            f"In the rule {name!r}, {key} must be a number {'from 1 to inf' if key == 'p' else 'above 0'}."
        )
    return value


def _with_defaults(stem: str, *, is_density: bool) -> BuiltInRule | None:
    if stem in ("parzen", "best-parzen"):
        return ParzenRule(is_density, schedule="optimal" if stem == "parzen" else "best")
    if match := _NEIGHBORS.fullmatch(stem):
        return NeighborRule(int(match[1]) if match[1].isdigit() else match[1], is_density)
    if is_density:
        return None
    if match := _REDUCED.fullmatch(stem):
        return ReducedRule(match[1])
    others: dict[str, BuiltInRule] = {
        "pnn": NetworkRule(),
        "samworth": NeighborRule("optimal", False, weights="samworth"),
    }
    return others.get(stem)


def parse_rule(name: str) -> Rule:
    if _OWN.fullmatch(str(name).strip()):
        return OwnRule(name.strip())
    match = _SYNTAX.fullmatch("".join(str(name).lower().split()))
    if not (match and (rule := _with_defaults(match["stem"], is_density=bool(match["density"])))):
        raise ValueError(
            f"Unknown rule {name!r}. Use 1-NN, 3-NN, ..., sqrt-NN, optimal-NN, best-NN or parzen, "
            "with -density for the density estimate, and options as in 1-NN(p=1); or samworth, pnn, "
            "edited-1-NN, condensed-1-NN, quantized-1-NN; or module:name for an estimator."
        )
    for option in match["options"].split(",") if match["options"] else ():
        key, _, text = option.partition("=")
        if key not in rule.options:
            known = ", ".join(rule.options) or "none"
            raise ValueError(f"The rule {name!r} has no option {key!r}. It has: {known}.")
        rule = replace(rule, **{key: _read_option(name, key, text)})  # type: ignore[arg-type]
    return rule


def unweighted(rule: Rule) -> NeighborRule | None:
    """The plain vote that a weighted one is measured against."""
    if isinstance(rule, NeighborRule) and rule.weights != "uniform":
        return replace(rule, weights="uniform")
    return None


def samworth_inflation(dimension: int) -> float:
    """How many times the neighbours of a plain vote the weighted one takes."""
    return (2 * (dimension + 4) / (dimension + 2)) ** (dimension / (dimension + 4))


def samworth_gain(dimension: int) -> float:
    """The share of the plain vote's excess over the Bayes error that it then saves, as M grows."""
    variance = 2 * (dimension + 2) / (dimension + 4)
    return 1 - variance / samworth_inflation(dimension)
