"""Validated settings. Results depend on these and the input alone."""

import math
import sys
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from .interface import setting
from .rules import parse_rule, unweighted

MAX_CELLS = 20_000
MAX_UNITS = 50_000_000  # Cells times the cap of each.
Model = TypeVar("Model", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    keys_are_options: ClassVar[bool] = False  # Or else keys of a TOML file, which have one spelling.


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build settings, or raise a one-line ValueError."""
    try:
        return model(**values)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = fault["loc"][0] if fault["loc"] else ""
    if fault["type"] == "extra_forbidden":
        raise ValueError(f"Unknown key {key!r}. The keys are: {', '.join(model.model_fields)}.")
    if fault["type"] == "missing":
        raise ValueError(f"The key {key!r} is missing; add it.")
    if fault["type"] == "value_error":
        raise ValueError(str(fault["ctx"]["error"]))
    if fault["type"] == "dict_type":  # Not echoed, since a cluster's options may hold keys.
        raise ValueError(f"{key} must be one table, as in [{key}].")
    name = setting(str(key)).rstrip("=") if getattr(model, "keys_are_options", False) else key
    raise ValueError(f"{name}: {fault['msg'][0].lower()}{fault['msg'][1:]}, but got {fault['input']!r:.60}.")


def _ascending(values: list[int]) -> list[int]:
    return sorted(set(values))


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


def _distinct_values(sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if empty := [name for name, values in sweep.items() if not values]:
        raise ValueError(f"The sweep of {empty[0]} has no values. Give some, or remove it.")
    return {name: sorted(set(values)) for name, values in sweep.items()}


Sizes = Annotated[
    list[Annotated[int, Field(ge=1, le=10**10)]], Field(min_length=1), AfterValidator(_ascending)
]
Score = Literal["error", "balanced"]
Rules = Annotated[list[str] | dict[str, str], AfterValidator(_with_plain_votes)]
NAMED_MODELS = ("boosting", "logistic")


def _by_name(rules: list[str] | dict[str, str]) -> dict[str, str]:
    return rules if isinstance(rules, dict) else {name: name for name in rules}


def _model_name(name: str) -> str:
    if name.strip() not in NAMED_MODELS and ":" not in name:
        raise ValueError(
            f"Unknown model {name!r}. Use {', '.join(NAMED_MODELS)}, or module:name for your own."
        )
    return name.strip()


class StudySpec(Settings):
    """A grid of rules, dimensions and reference-set sizes, and how precisely to measure each cell."""

    problem: dict[str, Any] = Field(description="The problem's name, or module:Class, and its parameters.")
    n_features: Annotated[list[Annotated[int, Field(ge=1, le=4096)]], AfterValidator(_ascending)] = Field(
        min_length=1, description="Dimensions."
    )
    n_samples: Sizes = Field(description="Reference-set sizes.")
    rules: Rules = Field(
        ["1-NN"], description="For example 1-NN, 3-NN(p=1), best-NN, parzen, or an estimator's module:name."
    )
    sweep: Annotated[dict[str, list[int] | list[float] | list[str]], AfterValidator(_distinct_values)] = (
        Field({}, description="Values for some of the problem's parameters.")
    )
    target_rse: float | None = Field(None, gt=0, lt=1, description="Standard error as a share of the excess.")
    target_se: float | None = Field(
        None, gt=0, description="Absolute standard error. Either target ends a cell."
    )
    n_trials: int | None = Field(
        None, ge=2, le=10**10, description="In place of a target: the reference sets in each cell."
    )
    seed: int = Field(0, ge=0)
    method: Literal["auto", "low-variance", "bernoulli"] = "auto"
    max_units: int = Field(60, ge=1, description="The cap on each cell's work, in units.")
    unit_seconds: float = Field(1.0, ge=0.001, le=3600, description="A unit's nominal CPU time.")
    min_replicates: int = Field(32, ge=4, le=100_000, description="The fewest reference sets in a cell.")
    max_set_values: int = Field(
        2**24, ge=256, description="A reference set with more numbers than this is searched in Dask chunks."
    )

    @model_validator(mode="before")
    @classmethod
    def _default_target(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        has_target = values.get("target_se") is not None or values.get("target_rse") is not None
        if has_target and values.get("n_trials") is not None:
            raise ValueError("Give n_trials or a target, and not both.")
        return values if has_target or values.get("n_trials") is not None else values | {"target_rse": 0.01}

    @property
    def definitions(self) -> dict[str, str]:
        """Each rule, by its name in the result."""
        return _by_name(self.rules)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        n_cells = math.prod(map(len, [self.rules, self.n_features, self.n_samples, *self.sweep.values()]))
        if n_cells > MAX_CELLS:
            raise ValueError(
                f"The grid has {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Split the study."
            )
        if n_cells * max(self.max_units, self.min_replicates) > MAX_UNITS:
            raise ValueError(
                f"The grid allows more than {MAX_UNITS:,} units. Lower max_units and raise unit_seconds."
            )
        return self


class CurveSpec(Settings):
    """What to measure on a table."""

    rules: Rules = Field(["1-NN"], description="For example 1-NN, 5-NN, 3-NN(p=1).")
    model: Annotated[str, AfterValidator(_model_name)] | None = Field(
        None, description="Answer for this model, before the rules: boosting, logistic or module:name."
    )
    n_samples: Sizes | None = Field(None, description="Training sizes. By default, two per doubling.")
    score: Score | None = Field(
        None, description="What to judge by. A table that one class dominates takes balanced."
    )
    seed: int = Field(0, ge=0)

    @property
    def definitions(self) -> dict[str, str]:
        """Each rule, by its name in the result."""
        return ({self.model: self.model} if self.model else {}) | _by_name(self.rules)


def seed_from(rng: int | np.random.Generator | np.random.SeedSequence | None) -> int:
    return int(rng) if isinstance(rng, int | np.integer) else int(np.random.default_rng(rng).integers(2**53))


def presets() -> dict[str, Path]:
    folder = Path(str(resources.files("nnscale_dask.presets")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def load_spec(source: str, *, quick: bool = False, **overrides: Any) -> StudySpec:
    """Read a preset by name, or a TOML file. `quick` applies the file's [quick] table."""
    path = presets().get(source, Path(source))
    if not path.is_file():
        raise ValueError(f"{source} is neither a spec file nor a preset ({', '.join(presets())}).")
    values = read_toml(path)
    reductions = values.pop("quick", None)
    if quick and not isinstance(reductions, dict):
        raise ValueError(f"{source} has no [quick] table. Add one with the keys to change, or drop --quick.")
    # As for a script, modules beside the spec can be imported.
    sys.path.append(str(path.resolve().parent))
    given = {key: value for key, value in overrides.items() if value is not None}
    return validated(StudySpec, values | (reductions if quick else {}) | given)
