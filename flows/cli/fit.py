"""nnscale fit"""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from ..display import say
from .options import Place
from .running import print_json
from .simulate import show_study

if TYPE_CHECKING:
    import xarray as xr


def _target(text: str) -> float:
    """A loss may pass 1, so the curve decides which values are refused."""
    try:
        return float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        raise ValueError(f"--target-error must be a number such as 0.05 or 5%, but got {text}.") from None


def _print_json(study: "xr.Dataset", ahead: "xr.Dataset | None", needed: "xr.Dataset | None") -> None:
    from nnscale_dask.report.records import records
    from nnscale_dask.report.study.terminal import curve_dims

    dims = curve_dims(study)
    tables = {"fits": records(study, dims), "cells": records(study, (*dims, "n_samples"))}
    if ahead is not None:
        tables["forecast"] = records(ahead, (*dims, "n_samples"))
    if needed is not None:
        # JSON has no infinity.
        tables["needed"] = [
            {name: None if value == math.inf else value for name, value in row.items()}
            | {"target_error": needed.attrs["error"]}
            for row in records(needed, dims)
        ]
    print_json(tables)


def fit(
    store: Place,
    /,
    *,
    at: Annotated[list[float] | None, Parameter(consume_multiple=True, negative=(), metavar="SIZE")] = None,
    target_error: str | None = None,
    limit: Literal["auto", "known", "free"] | float = "auto",
    min_samples: int = 1,
    max_samples: int | None = None,
    one_term: bool = False,
    n_features: int | None = None,
    confidence: float = 0.95,
    encoding: str | None = None,
    json: bool = False,
) -> None:
    """Fit the power law to a study, finished or not, or to any learning curve. The input is left as it is.

    Example: nnscale fit curve.csv --at 100000 1e6 --target-error 0.12

    Parameters
    ----------
    store
        A study's Zarr store, or a table with the columns n_samples, error and perhaps error_se.
    at
        Forecast the error at these sizes, by the fitted law.
    target_error
        Say how many samples reach this error, such as 0.05.
    limit
        The error's limit: as stored, fitted freely, or a number. auto fits it only where it is unknown.
    min_samples
        Leave out smaller sizes.
    max_samples
        Leave out larger sizes.
    one_term
        The paper's plain fit, limit + a M^exponent, to all the chosen sizes.
    n_features
        Test a table's curve against -2/n.
    confidence
        The level of the intervals.
    encoding
        Of a text file that is not UTF-8, such as cp1252.
    json
        Print one JSON object.
    """
    from nnscale_dask.forecasting.any_curve import forecast, samples_needed
    from nnscale_dask.law.power_law import fit_power_law
    from nnscale_dask.law.sweeps import sweep_dims
    from nnscale_dask.report.study.terminal import forecast_sentences, needed_sentences

    target = None if target_error is None else _target(target_error)
    study = fit_power_law(
        store,
        limit,
        confidence=confidence,
        min_samples=min_samples,
        max_samples=max_samples,
        one_term=one_term,
        n_features=n_features,
        encoding=encoding,
    )
    named = [dim for dim in ("rule", "n_features") if dim in study.coords and dim not in study.dims]
    study = study.expand_dims(named).transpose(*sweep_dims(study), "rule", ..., "n_samples")
    ahead = forecast(study, at, confidence) if at else None
    needed = None if target is None else samples_needed(study, target, confidence)
    if json:
        _print_json(study, ahead, needed)
        return
    show_study(study, {}, as_json=False)
    if ahead is not None:
        for sentence in forecast_sentences(study, ahead):
            say(sentence)
    if needed is not None:
        for sentence in needed_sentences(study, needed):
            say(sentence)
