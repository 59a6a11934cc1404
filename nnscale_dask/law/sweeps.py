"""Studies with more dimensions than rule, n_features and n_samples, and studies that xarray has joined."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import xarray as xr

from .. import schema
from ..problems.sweeps import spell_point
from .given_curve import UNKNOWN_DIMENSION, UNNAMED

_STUDY = schema.MEASURED | schema.SIMULATED | schema.THEORY | schema.PAIRED | schema.FITTED


def sweep_dims(study: xr.Dataset) -> tuple[str, ...]:
    return tuple(str(dim) for dim in study.error.dims if dim not in schema.CELL) if "error" in study else ()


def tidied(study: xr.Dataset) -> xr.Dataset:
    """Undo what `xarray.concat` does: it repeats each variable along the joined dimension, and keeps duplicates."""
    spread = {
        name: [dim for dim in study[name].dims if dim in schema.CELL and dim not in _STUDY[name].dims]
        for name in _STUDY
        if name in study
    }
    study = study.assign(
        {name: study[name].isel(dict.fromkeys(dims, 0), drop=True) for name, dims in spread.items() if dims}
    )
    dims = [dim for dim in schema.CELL if dim in study.dims]
    if study.attrs.get("kind") == "study":  # Elsewhere a size that repeats is another measurement.
        study = study.drop_duplicates(dims)
    study = study.transpose(*sweep_dims(study), *dims, ...)
    return study.sortby("n_samples") if "n_samples" in dims else study


def labelled(curve: xr.Dataset) -> xr.Dataset:
    """The curve with a rule and a dimension, which one from elsewhere may lack."""
    defaults = {"rule": UNNAMED, "n_features": UNKNOWN_DIMENSION}
    for dim, value in defaults.items():
        if dim not in curve.variables:
            curve = curve.assign_coords({dim: [value] * curve.sizes[dim] if dim in curve.dims else value})
    return curve


def each_row(curve: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
    """The index and the curve of every rule and dimension."""
    for index in np.ndindex(*(curve.sizes.get(dim, 1) for dim in schema.CURVE)):
        yield index, curve.isel(dict(zip(schema.CURVE, index, strict=True)), missing_dims="ignore")


def over_sweep(function: Callable[[xr.Dataset], xr.Dataset], study: xr.Dataset) -> xr.Dataset:
    """Apply a function of a plain study at each point of the sweep."""
    if not (dims := sweep_dims(study)):
        return function(study)
    parts = [over_sweep(function, study.isel({dims[0]: at}, drop=True)) for at in range(study.sizes[dims[0]])]
    return xr.concat(parts, study[dims[0]], data_vars="all")


def sweep_as_rules(study: xr.Dataset) -> xr.Dataset:
    """For figures and sentences, each point of the sweep makes a rule of its own: "1-NN, mu=0.5"."""
    if not (dims := sweep_dims(study)):
        return study
    study = study if "rule" in study.dims else study.expand_dims("rule")
    parts = []
    for row, *position in itertools.product(*(range(study.sizes[dim]) for dim in ("rule", *dims))):
        part = study.isel(dict(zip(dims, position, strict=True)) | {"rule": [row]})
        name = str(part.rule.item()) + spell_point({dim: part[dim].item() for dim in dims})
        parts.append(part.drop_vars(dims, errors="ignore").assign_coords(rule=np.array([name], object)))
    return xr.concat(parts, "rule", data_vars="all")
