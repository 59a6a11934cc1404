"""What all settings share: they are frozen, refuse unknown keys, and explain a bad value in one line."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ..interface import setting

Model = TypeVar("Model", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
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


def ascending(values: list[int]) -> list[int]:
    return sorted(set(values))


Sizes = Annotated[
    list[Annotated[int, Field(ge=1, le=10**10)]], Field(min_length=1), AfterValidator(ascending)
]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}.") from None
