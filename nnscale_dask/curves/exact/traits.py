"""The traits of a table that the forecast reads."""

import numpy as np
import xarray as xr

from ... import schema
from ...kernels.losses import table_traits as traits_of
from ...kernels.losses.row_signals import MARGINS, N_BINS, RANK_SPANS, WEIGHT
from ...kernels.runtime.jit import Floats, Integers
from ..scores.base import Score
from .loss_sums import Losses

# Weighting rows by closeness imitates so many times the data.
GROWTHS = (2, 4, 8, 32)
CLOSENESS_LIMITS = (0, 0.1, 0.3, 0.6)
SUBSETS = (*(f"times_{growth}" for growth in GROWTHS), *(f"within_{limit}" for limit in CLOSENESS_LIMITS))
ROW_SIGNALS = (
    *(f"{part}_{subset}" for subset in ("all", *SUBSETS) for part in ("share", "near_loss", "far_loss")),
    *(f"loss_at_ranks_{start + 1}_to_{stop}" for start, stop in RANK_SPANS),
    *(f"margin_{number}" for number in range(len(MARGINS))),
)


def row_signals(sums: Floats) -> Floats:
    """The means named in ROW_SIGNALS, from the sums of `add_signals`."""
    means = sums / sums[WEIGHT : 3 * N_BINS : 3].sum()
    bins = means[: 3 * N_BINS].reshape(N_BINS, 3)
    farther = (1 - np.append(0, np.cumsum(bins[:, WEIGHT]))).clip(0)
    shares = np.where(bins[:, WEIGHT] > 0, bins[:, WEIGHT], 1)
    weights: list[Floats] = [np.ones(N_BINS)]
    weights += [-np.diff(farther**growth) / shares for growth in GROWTHS]
    weights += [(np.arange(N_BINS) <= limit * (N_BINS - 1)).astype(np.float64) for limit in CLOSENESS_LIMITS]
    return np.append(np.array(weights) @ bins, means[3 * N_BINS :])


def _from_neighbors(traits: Floats, n_rows: float) -> dict[str, float]:
    n_points, twinned = traits[traits_of.N_POINTS], traits[traits_of.TWINNED_ROWS]
    log_ratio = traits[traits_of.LOG_RATIOS] / n_points
    vote_errors = traits[traits_of.VOTE_ERRORS : traits_of.SIGNAL_SUMS] / n_points
    return {
        "n_distinct_rows": round(n_points),
        "intrinsic_dimension": 1 / log_ratio if log_ratio > 0 else np.nan,
        "twin_share": twinned / n_rows,
        "twin_error": traits[traits_of.TWIN_ERRORS] / twinned if twinned else np.nan,
        "close_share": traits[traits_of.CLOSE_PAIRS] / n_points,
        "nearest_error": (traits[traits_of.TWIN_ERRORS] + traits[traits_of.SINGLE_ERRORS]) / n_rows,
        "distinct_error": vote_errors[0],
        "best_vote_error": vote_errors.min(),
    }


def describe_traits(
    anchors: Integers, at_anchors: Losses, traits: Floats | None, counts: Integers, score: Score
) -> xr.Dataset:
    """`counts` are the strata's rows, and `traits` come from one row a group.

    A table in time has no traits, since its rows are not independent.
    """
    values = {
        **dict.fromkeys(schema.TABLE_TRAITS, np.nan),
        "anchor_samples": anchors,
        "anchor_error": at_anchors.errors[:, score.exact_loss],
        "anchor_error_se": at_anchors.standard_errors[:, score.exact_loss],
        "n_rows": counts.sum(),
        "effective_rows": score.effective_rows(counts),
        "row_signal": np.full(len(ROW_SIGNALS), np.nan),
    }
    if traits is not None:
        values |= _from_neighbors(traits, anchors[-1] + 1)
        if traits[traits_of.SIGNAL_SUMS :].any():
            values["row_signal"] = row_signals(traits[traits_of.SIGNAL_SUMS :])
    names = "signal", np.array(ROW_SIGNALS, object), {"long_name": schema.COORDINATES["signal"]}
    return schema.dataset_of(values, schema.TABLE_TRAITS).assign_coords(signal=names)
