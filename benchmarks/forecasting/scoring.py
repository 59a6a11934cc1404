"""Rebuild the forecast's weights from seeds and public packages, and score them. See corpus.py for the packages."""

from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nnscale_dask.forecasting import network as extrapolation
from nnscale_dask.forecasting.signals import KINDS

from ..harness import print_header, print_row
from . import training, trials

N_GENERATED = 1200


def line(curve, size):
    """Straight on log-log paper, through the top factor of four."""
    is_top = curve.sizes >= curve.sizes[-1] / 4.1
    fit = np.polyfit(np.log(curve.sizes[is_top]), np.log(curve.errors[is_top] + 0.1 / curve.n_rows), 1)
    return min(1, np.exp(np.polyval(fit, np.log(size))))


def outcomes(all_trials, real, model):
    ours, low, high = extrapolation.extrapolate(real.evidence, real.sizes, model=model)
    own = [all_trials[number] for number in real.trial]
    beyond = np.maximum(low - real.truths, real.truths - high).clip(0)
    return pd.DataFrame(
        {
            "trial": real.trial,
            "kind": real.evidence.kind,
            "growth": [trial.growth for trial in own],
            "table": real.table,
            "is_low": real.evidence.error < 0.1,
            "ours": abs(ours - real.truths),
            "line": abs([line(trial.curve, trial.sizes[0]) for trial in own] - real.truths),
            "covered": beyond < 1e-9,
            "winkler": high - low + 20 * beyond,
        }
    )


def report(frame):
    """Tables count equally. Errors are in percentage points."""
    print_header("curves", "growth", "tables", "line", "ours", "ours / line", "covered", "Winkler")
    parts = {name: frame[frame.kind == kind] for kind, name in enumerate(KINDS)}
    parts["nearest, under 10%"] = frame[(frame.kind == 0) & frame.is_low]
    for name, part in parts.items():
        for growth, own in part.groupby("growth"):
            mean = 100 * own.groupby("table")[["line", "ours", "covered", "winkler"]].mean().mean()
            figures = (
                mean.line,
                mean.ours,
                f"{mean.ours / mean.line:.2f}",
                f"{mean.covered:.0f}%",
                mean.winkler,
            )
            print_row(name, f"{growth:g}", own.table.nunique(), *figures)
    print()


def main(trials_folder: Path = Path("forecast-trials"), set_aside: bool = False):
    """Write the weights into the package, and print their cross-validated scores.

    Parameters
    ----------
    trials_folder
        Where the measured trials are kept between runs.
    set_aside
        Also score the families that are set aside. Choose nothing by them.
    """
    all_trials = trials.gather(trials_folder, N_GENERATED)
    targets = training.Targets.of(all_trials)
    with threadpool_limits(1):
        model, folds = training.calibrated(targets, training.real_trials(targets))
    training.save(model, Path(extrapolation.__file__).with_name(extrapolation.WEIGHTS_FILE))
    report(pd.concat([outcomes(all_trials, *fold) for fold in folds]))
    if set_aside:
        report(outcomes(all_trials, training.real_trials(targets.take(targets.fold == 0)), model))
