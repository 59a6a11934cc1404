"""Sets of features on the same rows: their curves, and their paired differences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from ..curves.measurement import Measurement
from ..diagnostics.assessment import assess_sets
from ..forecasting.any_curve import samples_needed
from ..interface import setting
from ..jobs.table_curve import TableCurve
from ..specs.base import validated
from ..specs.curve import AssessSpec

Sets = Mapping[str, Sequence[str | int]]


def comparison_jobs(data: object, spec: AssessSpec, sets: Sets) -> dict[str, TableCurve]:
    if len(sets) < 2 or not all(sets.values()):
        raise ValueError(f"Give at least two sets, each with some columns, with {setting('set')}.")
    if spec.features or len(spec.definitions) > 1:
        raise ValueError("A comparison takes one rule, and its features from its sets. Drop the others.")
    return {
        name: TableCurve(
            Measurement(
                own.table,
                spec.model_copy(update={"features": list(sets[name])}),
                own.score,
                None,
                own.model_points,
            ),
            own.rivals,
            own.about,
            own.findings,
        )
        for name, own in assess_sets(data, spec, sets).items()
    }


def compared(curves: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """With the sets as rules, best first. All have the same folds, so the jackknife of a difference is paired."""
    names = sorted(curves, key=lambda name: float(curves[name].anchor_error[0, -1]))
    best, values = curves[names[0]], {name: list[Any]() for name in schema.COMPARED}
    for curve in (curves[name] for name in names):
        error, least = (float(own.anchor_error[0, -1]) for own in (curve, best))
        replicates = (curve.fold_error - best.fold_error).dropna("fold").values.ravel()
        needed = None if curve is best else samples_needed(curve, min(least, 1 - 1e-9)).squeeze()
        in_hand = int(curve.anchor_samples[-1])
        values["score"].append(error)
        values["score_se"].append(float(curve.anchor_error_se[0, -1]))
        values["difference"].append(error - least)
        values["difference_se"].append(
            np.sqrt((len(replicates) - 1) * replicates.var()) if len(replicates) else np.nan
        )
        values["set_features"].append(curve.n_features.item())
        for end in ("", "_low", "_high"):
            values[f"times_the_rows{end}"].append(
                1.0 if needed is None else max(needed[f"n_samples{end}"].item() / in_hand, 1)
            )
    drawn = [
        "error",
        "error_se",
        "balanced_error",
        "balanced_error_se",
        *(f"forecast_error{end}" for end in ("", "_low", "_high")),
    ]
    parts = [
        curves[name][drawn].assign_coords(rule=np.array([name], object), n_features=best.n_features)
        for name in names
    ]
    joined = xr.concat(parts, "rule").assign(forecast_samples=best.forecast_samples)
    attributes = {key: best.attrs[key] for key in ("score", "left_out")}
    return (
        joined.assign(schema.dataset_of(values, schema.COMPARED))
        .drop_attrs(deep=False)
        .assign_attrs(attributes)
    )


def compare(
    table: object, target: str | int | None = None, *, sets: Sets, n_jobs: int | None = None, **options: Any
) -> xr.Dataset:
    """Which set of features, or which embedding, classifies the same rows best? As `nnscale compare`.

    Parameters
    ----------
    table, target, **options
        As for `assess`, with one rule.
    sets : dict
        The columns of each set, by its name.

    Returns
    -------
    xarray.Dataset
        With the sets along `rule`, best first: each one's curve and `score`; its `difference` from the best, with a
        paired standard error; and `times_the_rows` that it would need to match the best, infinite if out of reach.
    """
    spec = validated(AssessSpec, options | {"target": target})
    return compared({name: job.run(None, n_jobs) for name, job in comparison_jobs(table, spec, sets).items()})
