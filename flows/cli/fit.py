"""nnscale fit"""

from typing import Literal

from .running import Place
from .simulate import show_study


def fit(
    store: Place,
    /,
    *,
    limit: Literal["auto", "known", "free"] | float = "auto",
    min_samples: int = 1,
    confidence: float = 0.95,
    json: bool = False,
) -> None:
    """Fit the power law to a study, finished or not. The store is left as it is.

    Parameters
    ----------
    store
        A study's Zarr store.
    limit
        The error's limit: as stored, fitted freely, or a number. auto fits it only where it is unknown.
    min_samples
        Leave out smaller sizes.
    confidence
        The level of the intervals.
    json
        Print one JSON object.
    """
    from nnscale_dask.analysis.power_law import fit_power_law
    from nnscale_dask.io.store import Store

    study = fit_power_law(Store(store).load(), limit, confidence=confidence, min_samples=min_samples)
    show_study(study, {}, as_json=json)
