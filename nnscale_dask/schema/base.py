"""Names and shapes of every Dataset. Studies and tables share the one for curves."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 3  # The newest that this release opens.
# A kind is written in the oldest format that holds it. In format 1, a curve's units were losses by rank,
# and a study's rules had draws of their own. In format 2, a curve held no answer.
_FORMATS = {"curve": 3, "study": 2}
CELL = ("rule", "n_features", "n_samples")
CURVE = ("rule", "n_features")
_PACKAGES = ("nnscale-dask", "numpy", "scipy", "numba", "dask", "xarray", "zarr")


class Variable(NamedTuple):
    dims: tuple[str, ...]
    long_name: str
    blank: Any = np.nan


COORDINATES = {
    "rule": "classification or density rule",
    "n_features": "number of features, n",
    "n_samples": "number of reference samples, M",
    "neighbor": "rank of the neighbour, nearest first",
    "class": "class label",
    "signal": "name of a row signal",
}
MEASURED = {
    "error": Variable(CELL, "error rate, or integrated squared error of a density"),
    "error_se": Variable(CELL, "standard error of error"),
}


def with_interval(name: str, long_name: str, dims: tuple[str, ...] = CURVE) -> dict[str, Variable]:
    return {
        name: Variable(dims, long_name),
        f"{name}_low": Variable(dims, f"lower end of the interval of {name}"),
        f"{name}_high": Variable(dims, f"upper end of the interval of {name}"),
    }


LOSSES_PATH, DONE_PATH = "units/losses", "units/done"
DONE = Variable(("unit",), "1 once the unit's results are written", 0)


def new_curve(rules: Sequence[str], n_features: Iterable[int], n_samples: Iterable[int]) -> xr.Dataset:
    import xarray as xr

    # Object arrays become Zarr's standard strings, which plain xarray reads without a warning.
    values = np.array(rules, object), np.array(n_features, np.int64), np.array(n_samples, np.int64)
    labels = zip(CELL, values, strict=True)
    curve = xr.Dataset(coords={name: (name, axis, {"long_name": COORDINATES[name]}) for name, axis in labels})
    return with_blanks(curve, MEASURED)


def with_blanks(dataset: xr.Dataset, variables: dict[str, Variable]) -> xr.Dataset:
    """A copy in which `variables` hold their not-yet-computed values."""
    import xarray as xr

    blanks = {}
    for name, (dims, long_name, blank) in variables.items():
        values = np.full(
            [dataset.sizes[dim] for dim in dims], blank, object if isinstance(blank, str) else None
        )
        blanks[name] = xr.Variable(dims, values, {"long_name": long_name})
    return dataset.assign(blanks)


def dataset_of(values: dict[str, Any], variables: dict[str, Variable]) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset(
        {
            name: (variables[name].dims, value, {"long_name": variables[name].long_name})
            for name, value in values.items()
        }
    )


def provenance(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The attributes of every result. Nested values are JSON text, so that netCDF export works."""
    return {
        "format_version": _FORMATS.get(kind, 1),
        "kind": kind,
        "spec": json.dumps(spec),
        "versions": json.dumps(_versions()),
    }


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}
