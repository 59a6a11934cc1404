"""The settings of the three query jobs. Each flow's form shows only those that apply to it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..interface import setting
from ..metric_names import METRIC_POWERS
from .base import Settings
from .reading import InputPath, LabelledOptions, ReadOptions, ScaleName


class _Paths(Settings):
    reference: InputPath = Field(
        description="The reference rows: Zarr, Parquet or .npy of any size, or another table that fits in memory."
    )
    queries: InputPath | None = Field(
        None, description="The queries. Without them, each reference row is one and leaves itself out."
    )


class QueryFiles(ReadOptions, _Paths):
    """In this order of bases, the paths come first in a form."""

    scale: ScaleName | None = Field(
        None,
        description="Learnt on the reference: none, standard, unit (length one), or auto, which takes the better of "
        "the first two. By default none, but predict takes auto for a table with text or dates.",
    )


class Labelled(LabelledOptions, QueryFiles):
    reduce: Literal["edit", "condense", "quantize"] | None = Field(
        None,
        description=(
            "Shrink the labelled reference first, in memory: Wilson's editing, Hart's condensing, or "
            "prototypes. It needs classes."
        ),
    )

    @model_validator(mode="after")
    def _reduces_only_for_queries(self) -> Self:
        if self.reduce and self.queries is None:
            raise ValueError(
                f"With {setting('reduce')} the reference's rows change, so it needs a file of queries."
            )
        return self


class NeighborsSpec(QueryFiles):
    n_neighbors: int = Field(1, description="How many neighbours.")
    metric: Literal[tuple(METRIC_POWERS)] = Field("euclidean", description="The distance.")  # type: ignore[valid-type]
    p: float | None = Field(None, description="The Minkowski power.")
    period: list[float] | None = Field(
        None, description="Wrap distances around a box of this size, or of one size per feature."
    )

    @model_validator(mode="after")
    def _keeps_the_periods_unit(self) -> Self:
        if self.period and self.scale not in (None, "none"):
            raise ValueError(
                f"A period is in the features' own units. Drop {setting('scale')} or {setting('period')}."
            )
        return self


_BANDWIDTH = (
    "The Gaussian's standard deviation, the hypercube's side or the Epanechnikov radius; or one per feature; "
    "or a method: cv (the default), scott, silverman, volume or width."
)


class DensitySpec(Labelled):
    bandwidth: list[float] | str = Field("cv", description=_BANDWIDTH)
    window: Literal["gaussian", "hypercube", "epanechnikov"] = Field(
        "gaussian", description="The window's shape."
    )


_OF_METHOD = {"knn": ("n_neighbors", "metric", "p", "period", "weights"), "parzen": ("bandwidth", "window")}


class PredictSpec(DensitySpec, NeighborsSpec):
    bandwidth: list[float] | str | None = Field(None, description=_BANDWIDTH)  # type: ignore[assignment]
    weights: Literal["uniform", "distance", "samworth"] | None = Field(
        None,
        description="Of the neighbours: equal (the default), by inverse distance, or Samworth's, by rank.",
    )
    method: Literal["knn", "parzen"] | None = Field(
        None, description="By default knn, or parzen if a bandwidth or window is given."
    )

    @model_validator(mode="after")
    def _reduces_under_its_own_metric(self) -> Self:
        if self.reduce and self.period:
            raise ValueError(
                f"Reducing cannot wrap distances around a period. Drop {setting('reduce')} or {setting('period')}."
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _settle_the_method(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        asks_for_windows = (
            values.get("bandwidth") is not None or values.get("window", "gaussian") != "gaussian"
        )
        method = values.get("method") or ("parzen" if asks_for_windows else "knn")
        bandwidth = "cv" if values.get("bandwidth") is None else values["bandwidth"]
        return values | {"method": method, "bandwidth": bandwidth}

    @model_validator(mode="after")
    def _has_no_idle_settings(self) -> Self:
        defaults = PredictSpec.model_fields | DensitySpec.model_fields | NeighborsSpec.model_fields
        other = _OF_METHOD["parzen" if self.method == "knn" else "knn"]
        if idle := [setting(name) for name in other if getattr(self, name) != defaults[name].default]:
            raise ValueError(
                f"Some settings do not apply to the method {self.method}. Drop {' and '.join(idle)}."
            )
        return self


SPECS: dict[str, type[QueryFiles]] = {
    "neighbors": NeighborsSpec,
    "density": DensitySpec,
    "predict": PredictSpec,
}
