"""The settings of a study, and the presets and TOML files that hold them."""

import math
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from .base import Settings, Sizes, ascending, read_toml, validated
from .rules import Rules, by_name

MAX_CELLS = 20_000
MAX_UNITS = 50_000_000  # Cells times the cap of each.

Value = TypeVar("Value", int, float, str)


def _distinct_values(sweep: dict[str, list[Value]]) -> dict[str, list[Value]]:
    if empty := [name for name, values in sweep.items() if not values]:
        raise ValueError(f"The sweep of {empty[0]} has no values. Give some, or remove it.")
    return {name: sorted(set(values)) for name, values in sweep.items()}


class StudySpec(Settings):
    """A grid of rules, dimensions and reference-set sizes, and how precisely to measure each cell."""

    problem: dict[str, object] = Field(description="The problem's name, or module:Class, and its parameters.")
    n_features: Annotated[list[Annotated[int, Field(ge=1, le=4096)]], AfterValidator(ascending)] = Field(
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
    def _default_target(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        has_target = values.get("target_se") is not None or values.get("target_rse") is not None
        if has_target and values.get("n_trials") is not None:
            raise ValueError("Give n_trials or a target, and not both.")
        return values if has_target or values.get("n_trials") is not None else values | {"target_rse": 0.01}

    @property
    def definitions(self) -> dict[str, str]:
        """Each rule, by its name in the result."""
        return by_name(self.rules)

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


def presets() -> dict[str, Path]:
    folder = Path(str(resources.files("nnscale_dask.presets")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_spec(source: str, *, quick: bool = False, **overrides: object) -> StudySpec:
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
