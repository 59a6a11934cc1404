"""A command's options, made from the settings that functions and flows take."""

from collections.abc import Collection, Mapping
from dataclasses import field, make_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from cyclopts import Parameter

from nnscale_dask.specs.base import Settings
from nnscale_dask.specs.reading import FileOptions

if TYPE_CHECKING:
    Place = str
else:
    # Naming Path makes shells complete files. The value stays text, since Path would spoil s3://.
    Place = Annotated[str | Path, Parameter(metavar="PATH")]
Output = Annotated[Place | None, Parameter(name=["--output", "-o"], metavar="PATH")]

_PATHS = {"labels", "picks", "tls_ca_file", "tls_cert", "tls_key"}
_TYPED_AS: Mapping[str, object] = {
    "rules": list[str],
    "bandwidth": list[str],
    "target_error": str,
    "target_score": str,
}
_LOOKS = {
    "n_neighbors": Parameter(alias="-k"),
    "p": Parameter(alias="-p"),
    "header": Parameter(negative="--no-header"),
    **dict.fromkeys(("rules", "n_samples", "period", "bandwidth"), Parameter(consume_multiple=True)),
}


def _typed_as(annotation: object) -> Any:
    """The type that a shell's word is converted to. The settings then validate it."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _typed_as(parts[0])
    if origin in (Union, UnionType):
        return _typed_as(next(part for part in parts if part is not NoneType))
    if origin is list:
        return list[_typed_as(parts[0])]  # type: ignore[misc]
    assert origin in (None, Literal), annotation
    return annotation


def _names_a_column(annotation: object) -> bool:
    parts = get_args(annotation)
    return {str, int} <= set(parts) or any(map(_names_a_column, parts))


def options_of(settings: type[Settings], names: Collection[str], group: str = "Parameters") -> Any:
    """The type of a parameter that stands for these fields. One that is not given is None."""
    options = []
    for name in names:
        declared = settings.model_fields[name]
        kind = Place if name in _PATHS else _TYPED_AS.get(name) or _typed_as(declared.annotation)
        metavar = "COLUMN" if _names_a_column(declared.annotation) else None
        if name in _PATHS:
            metavar = "PATH"
        shown = Parameter(help=declared.description, metavar=metavar, show_default=False)
        option = Annotated[kind | None, shown, _LOOKS.get(name, Parameter())]  # type: ignore[valid-type]
        options.append((name, option, field(default=None)))
    holder = make_dataclass(f"{settings.__name__}Options", options, frozen=True, kw_only=True)
    holder.__module__ = __name__  # Cyclopts does not look into types of the standard library.
    return Parameter(name="*", group=group)(holder)


def own_fields(settings: type[Settings], *others: type[Settings]) -> list[str]:
    return [name for name in settings.model_fields if not any(name in other.model_fields for other in others)]


def given(*holders: object) -> dict[str, Any]:
    """The options that were typed."""
    values = [vars(holder) for holder in holders if holder is not None]
    return {name: value for own in values for name, value in own.items() if value is not None}


Reading: Any = options_of(FileOptions, own_fields(FileOptions), "In place of guesses about the file")
