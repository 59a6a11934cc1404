"""The settings of the three query jobs. Each flow's form shows only those that apply to it."""

from typing import Literal

from pydantic import Field

from ..io.options import InputPath, ReadOptions
from ..spec import Settings


class _Paths(Settings):
    reference: InputPath = Field(description="Zarr, Parquet, .npy, or any table that read_table takes.")
    queries: InputPath | None = Field(None, description="Without it, each reference row leaves itself out.")


class QueryFiles(ReadOptions, _Paths):
    """In this order of bases, the paths come first in a form."""


class Labelled(QueryFiles):
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")
    reduce: Literal["edit", "condense", "quantize"] | None = Field(
        None, description="Shrink the reference first."
    )


class NeighborsSpec(QueryFiles):
    n_neighbors: int = Field(1, description="How many neighbours.")
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"] = "euclidean"
    p: float | None = Field(None, description="The Minkowski power.")
    period: list[float] | None = Field(None, description="Wrap distances around a box of this size.")


class DensitySpec(Labelled):
    bandwidth: list[float] | str = Field(
        "cv", description="One, one per feature, or cv, scott, silverman, volume, width."
    )
    window: Literal["gaussian", "hypercube", "epanechnikov"] = "gaussian"


class PredictSpec(DensitySpec, NeighborsSpec):
    method: Literal["knn", "parzen"] = "knn"


SPECS: dict[str, type[QueryFiles]] = {
    "neighbors": NeighborsSpec,
    "density": DensitySpec,
    "predict": PredictSpec,
}
