"""Does today's 95% interval hold the RMSE and the MAE, however heavy a quantity's tails are?

The residuals of default LightGBM on half of a table are the population, and samples of them get the interval.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from nnscale_dask.curves.scores.base import HeldOut
from nnscale_dask.curves.scores.residuals import Mae, Rmse
from nnscale_dask.curves.target import Numbers

from ..forecasting import corpus
from ..harness import print_header, print_row

HEAVY_SHARE = 0.25  # Of the squared error, on the worst 1% of the rows.
_SAMPLE_ROWS, _N_SAMPLES = 500, 300


def residuals_of(table):
    points, values = corpus.load_numbers(table)
    trained = min(len(values) // 2, 4000)
    model = LGBMRegressor(verbose=-1, n_jobs=1).fit(points[:trained], values[:trained])
    return model.predict(points[trained:]) - values[trained:]


def _held_out(residuals):
    zeros = np.zeros(len(residuals))
    return HeldOut(Numbers(zeros), residuals[:, None], zeros.astype(int), zeros + 1)


def _share_held(score, truth, residuals):
    rng, rows, n_held = np.random.default_rng(0), np.arange(_SAMPLE_ROWS), 0
    for sample in rng.choice(residuals, (_N_SAMPLES, _SAMPLE_ROWS)):
        estimate = score.estimate(_held_out(sample))
        low, high = score.interval(estimate.loss, estimate.standard_error(rows), estimate.skew(rows), 0)
        n_held += low <= truth <= high
    return n_held / _N_SAMPLES


def coverage(tables):
    rows = []
    for residuals in map(residuals_of, tables):
        rmse = _share_held(Rmse(), np.sqrt(np.mean(residuals**2)), residuals)
        mae = _share_held(Mae(), np.mean(abs(residuals)), residuals)
        rows.append((Rmse().tail_share(_held_out(residuals)), rmse, mae))
    frame = pd.DataFrame(rows, columns=["share", "rmse", "mae"])
    print_header("worst 1%'s share of the squared error", "tables", "RMSE held", "MAE held")
    for shares, own in frame.groupby(pd.cut(frame.share, [0, HEAVY_SHARE, 0.5, 1]), observed=True):
        print_row(shares, len(own), f"{own.rmse.mean():.0%}", f"{own.mae.mean():.0%}")
    print()
