"""The flows' parameters. A form shows plain settings, and Python may pass what the functions take."""

import math
from collections.abc import Mapping
from os import PathLike, fspath
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, BeforeValidator, Field, WrapValidator

from nnscale_dask.paths import Location
from nnscale_dask.specs.base import Model, validated
from nnscale_dask.specs.curve import FileCurveSpec
from nnscale_dask.specs.queries import DensitySpec, NeighborsSpec, PredictSpec
from nnscale_dask.specs.study import StudySpec

Arguments = Mapping[str, object]


def as_text(given: object) -> object:
    """A path becomes text. Enter in a form's box adds a line break, which is dropped."""
    text = fspath(given) if isinstance(given, PathLike) else given
    return text.strip() if isinstance(text, str) else text


# A flow checks its own spec, which may hold objects, and gives the functions' one-line ValueError.
_AS_GIVEN = WrapValidator(lambda given, _: given)
if TYPE_CHECKING:
    StorePath = Location
    StudyGiven = StudySpec | Arguments | Location
    CurveGiven = FileCurveSpec | Arguments
    NeighborsGiven = NeighborsSpec | Arguments
    DensityGiven = DensitySpec | Arguments
    PredictGiven = PredictSpec | Arguments
else:
    StorePath = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
    StudyGiven = Annotated[StudySpec | str, _AS_GIVEN]
    CurveGiven = Annotated[FileCurveSpec, _AS_GIVEN]
    NeighborsGiven = Annotated[NeighborsSpec, _AS_GIVEN]
    DensityGiven = Annotated[DensitySpec, _AS_GIVEN]
    PredictGiven = Annotated[PredictSpec, _AS_GIVEN]


def as_spec(kind: type[Model], given: BaseModel | Arguments) -> Model:
    if isinstance(given, kind):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(f"spec must be a dict or a {kind.__name__}, but got a {type(given).__name__}.")
    paths = {key: fspath(value) for key, value in given.items() if isinstance(value, PathLike)}
    return validated(kind, {**given, **paths})


def for_the_record(value: object) -> object:
    """What Prefect's server is told of a parameter. A table, a model or a problem is only named."""
    if isinstance(value, BaseModel):
        return for_the_record(value.model_dump(mode="json"))
    if isinstance(value, Mapping):
        record = {str(key): for_the_record(entry) for key, entry in value.items()}
        if isinstance(options := record.get("cluster_options"), dict):  # A prologue may export keys.
            record["cluster_options"] = dict.fromkeys(options, "hidden")
        return record
    if isinstance(value, list | tuple):
        return list(map(for_the_record, value))
    if isinstance(value, str | int | PathLike | None) or (isinstance(value, float) and math.isfinite(value)):
        return as_text(value)
    return f"<{type(value).__name__}>"
