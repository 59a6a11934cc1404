"""nnscale fit"""

from typing import Literal

from .options import Place
from .simulate import show_study


def fit(
    store: Place,
    /,
    *,
    limit: Literal["auto", "known", "free"] | float = "auto",
    min_samples: int = 1,
    max_samples: int | None = None,
    one_term: bool = False,
    n_features: int | None = None,
    confidence: float = 0.95,
    json: bool = False,
) -> None:
    """Fit the power law to a study, finished or not, or to any learning curve. The input is left as it is.

    Parameters
    ----------
    store
        A study's Zarr store, or a table with the columns n_samples, error and perhaps error_se.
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
    json
        Print one JSON object.
    """
    from nnscale_dask.io.store.zarr_store import Store
    from nnscale_dask.law.power_law import fit_power_law
    from nnscale_dask.law.sweeps import sweep_dims
    from nnscale_dask.paths import as_path, reaching

    path = as_path(store)
    with reaching(path, "read"):
        is_table = path.is_file() or path.suffix.lower() == ".csv"
    study = fit_power_law(
        store if is_table else Store(store).load(),
        limit,
        confidence=confidence,
        min_samples=min_samples,
        max_samples=max_samples,
        one_term=one_term,
        n_features=n_features,
    )
    named = [dim for dim in ("rule", "n_features") if dim in study.coords and dim not in study.dims]
    show_study(
        study.expand_dims(named).transpose(*sweep_dims(study), "rule", ..., "n_samples"), {}, as_json=json
    )
