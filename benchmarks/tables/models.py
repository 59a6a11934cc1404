"""The answer for the best model against the truth on held-out rows, and what it costs.

forecasting/corpus.py and forecasting/intents.py say where the tables come from. Tables count equally.
"""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import optimize
from threadpoolctl import threadpool_limits

from nnscale_dask.forecasting import model_forecast
from nnscale_dask.forecasting.bands import band_of, with_forecast
from nnscale_dask.forecasting.model_signals import RARE_SHARE
from nnscale_dask.forecasting.network import CALIBRATED_LEVEL, shipped_model
from nnscale_dask.forecasting.stored import interval_of, today
from nnscale_dask.forecasting.verdict import CANNOT_TELL, GUESSING, HELPS, judge

from ..forecasting import corpus, model_training, model_trials, training
from ..forecasting.model_trials import BEST, OWN
from ..harness import print_header, print_row
from . import boosters, command_time, tails

_WORTHWHILE_GAIN = 0.15
_LEARNT = 0.95  # Of the constant answer's loss.
SIMPLE = ("no change", "line", "half line", "power law")


def simple_forecasts(curve, size):
    """From the model's own curve. The line is through the top factor of four, on log-log paper."""
    sizes, losses = curve.size * 2.0 ** np.arange(-3, 1), curve.losses
    is_known = np.isfinite(losses)
    sizes, losses = sizes[is_known], losses[is_known] + 0.1 * (curve.score.task == "classes") / curve.size
    slope, level = np.polyfit(np.log(sizes[-3:] / curve.size), np.log(losses[-3:]), 1)
    horizon, fits = np.log(size / curve.size), []
    for power in np.linspace(0.1, 1, 10):  # The squared loss is c + a M^-b.
        (limit, excess), misfit = optimize.nnls(np.column_stack([sizes**0, sizes**-power]), losses**2)
        fits.append((misfit, np.sqrt(limit + excess * size**-power)))
    line = min(curve.score.worst, np.exp(level + slope * horizon))
    half_line = curve.losses[-1] * np.exp(slope * horizon / 2)
    return dict(zip(SIMPLE, (curve.losses[-1], line, half_line, min(fits)[1]), strict=True))


def outcome(trial, model):
    """Of the product's whole forecast, with its back-test and floor."""
    record, (growth, curve, smaller) = trial.record, trial.sample
    at = int(trial.model == "1-NN")
    with mock.patch.object(model_forecast, "shipped_model", return_value=model):
        curve = with_forecast(curve.isel(rule=slice(at + 1)), smaller, {"1-NN": "1-NN"})
        row = curve.isel(rule=at, n_features=0)
        ours, low, high = band_of(row, record.sizes[:1].astype(float), CALIBRATED_LEVEL)[:, 0]
    truth, _, truth_today = trial.truths
    verdict, (low_today, high_today) = judge(curve).verdict, interval_of(row)
    return {
        "table": record.table,
        "task": record.key,
        "growth": growth,
        "model": trial.model,
        "score": curve.attrs["score"],
        "is_rare": record.rarest_share < RARE_SHARE and row.n_classes.item() == 2,
        "is_embedding": record.is_embedding,
        "is_as_published": record.key[0] == "classes",
        "is_heavy": record.tail_share > tails.HEAVY_SHARE,
        "truth": truth,
        "ours": ours,
        **simple_forecasts(trial.curve, record.sizes[0]),
        "covered": low - 1e-9 <= truth <= high,
        "width": high - low,
        "gap": today(row) - truth_today,
        "is_today_held": low_today <= truth_today <= high_today,
        "is_right": verdict != CANNOT_TELL and (verdict == HELPS) == (truth < (1 - _WORTHWHILE_GAIN) * truth_today),
        "is_declined": verdict == CANNOT_TELL,
        "is_given_up": verdict == GUESSING and truth_today < _LEARNT * row.constant_loss.item(),
        "is_floor_high": row.bayes_error_low.item() > truth,
    }


def _mean(part, values):
    return values.groupby(part.task).mean().mean()


def _percent(part, column):
    return f"{_mean(part, part[column]):.0%}"


def _report_classes(frame):
    best = frame[frame.model == BEST]
    parts = {
        "error": best[(best.score == "error") & best.is_as_published],
        "rare class, balanced": best[best.is_rare & (best.score == "balanced")],
        "rare class, any score": best[best.is_rare],
        "embeddings": best[best.is_embedding & (best.score == "error")],
        "AUC": best[best.score == "auc"],
        "F1, average precision": best[best.score.isin(["f1", "average-precision"])],
        "log loss": best[best.score == "log-loss"],
        "a user's model": frame[(frame.model == OWN) & (frame.score != "log-loss")],
    }
    names = "today's gap", "miss", "no change", "line", "miss / line", "covered", "width"
    print_header("classes, in points", "growth", "tasks", *names)
    for name, part in parts.items():
        for growth, own in part.groupby("growth"):
            gap = 100 * _mean(own, own.gap) if growth == 8 else ""
            ours, same, line = (100 * _mean(own, abs(own[way] - own.truth)) for way in ("ours", *SIMPLE[:2]))
            figures = gap, ours, same, line, f"{ours / line:.2f}", _percent(own, "covered")
            print_row(name, growth, own.task.nunique(), *figures, 100 * _mean(own, own.width))
    print()


def _report_numbers(frame):
    best = frame[(frame.model == BEST) & (frame.score == "rmse")]
    parts = {
        "RMSE": best,
        "RMSE, light tails": best[~best.is_heavy],
        "RMSE, heavy tails": best[best.is_heavy],
        "MAE": frame[(frame.model == BEST) & (frame.score == "mae")],
        "a user's model": frame[frame.model == OWN],
        "exact 1-NN": frame[frame.model == "1-NN"],
    }
    names = "miss", *SIMPLE, "miss / best of those", "covered", "today's interval held"
    print_header("numbers, as 100 |log ratio|", "growth", "tasks", *names)
    for name, part in parts.items():
        for growth, own in part.groupby("growth"):
            ours, *others = (100 * _mean(own, abs(np.log(own[way] / own.truth))) for way in ("ours", *SIMPLE))
            shares = _percent(own, "covered"), _percent(own, "is_today_held") if growth == 8 else ""
            print_row(name, growth, own.task.nunique(), ours, *others, f"{ours / min(others):.2f}", *shares)
    print()


def _report_verdicts(frame):
    names = "verdict right", "cannot tell", "learnable, but called guessing", "floor above the truth"
    print_header("score", "trials", *names)
    for score, own in frame[(frame.model == BEST) & (frame.growth == 8)].groupby("score"):
        counts = own.is_given_up.sum(), own.is_floor_high.sum()
        print_row(score, len(own), _percent(own, "is_right"), _percent(own, "is_declined"), *counts)
    print()


def outcomes(trials, models):
    """Of the real trials of the folds that `models` has a model for."""
    return pd.DataFrame(
        outcome(trial, models[fold])
        for trial in trials
        if trial.record.source == "real" and trial.model in (BEST, OWN, "1-NN")
        if (fold := corpus.fold_of(trial.record.table)) in models
    )


def report(title, frame):
    print(f"{title}\n")
    has_numbers = frame.score.isin(["rmse", "mae"])
    _report_classes(frame[~has_numbers])
    _report_numbers(frame[has_numbers])
    _report_verdicts(frame)


def main(
    intents_folder: Path,
    trials_folder: Path = Path("model-trials"),
    rebuild: bool = False,
    set_aside: bool = True,
    timings: bool = True,
):
    """Print every figure of the forecast for fitted models.

    Parameters
    ----------
    intents_folder
        It holds the two files that benchmarks/forecasting/intents.py names.
    trials_folder
        Where the measured trials are kept between runs.
    rebuild
        Write new weights into the package.
    set_aside
        Score the shipped weights on the families that are set aside. Choose nothing by them.
    timings
        Also time the libraries of boosted trees, and the command.
    """
    records = model_trials.gather(model_trials.all_keys(), trials_folder, intents_folder)
    trials = [trial for record in records for trial in model_training.trials_of(record)]
    with threadpool_limits(1):
        model, by_fold = model_training.calibrated(model_training.targets_of(trials))
        if rebuild:
            training.save(model, Path(model_forecast.__file__).with_name(model_forecast.MODEL_WEIGHTS_FILE))
        report("Cross-validated", outcomes(trials, by_fold))
        if set_aside:
            report("Set aside", outcomes(trials, {0: shipped_model(model_forecast.MODEL_WEIGHTS_FILE)}))
    tails.coverage(corpus.NUMBER_RECIPES.index)
    if timings:
        boosters.compare()
        command_time.race()
