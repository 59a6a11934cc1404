"""The curve of later rows, against brute force."""

import numpy as np
import pytest
from oracles import all_distances, awkward_points

from nnscale_dask.curves.exact import in_time
from nnscale_dask.curves.learners.base import Features
from nnscale_dask.curves.measurement import Measurement, Reading
from nnscale_dask.curves.rows import labelled_points
from nnscale_dask.curves.scores import SCORES
from nnscale_dask.curves.target import TASKS
from nnscale_dask.jobs.table_curve import TableCurve
from nnscale_dask.specs.curve import CurveSpec

N_ROWS, SIZES = 500, [7, 300]
PERIODS = np.arange(300, N_ROWS).reshape(10, -1)


def curve_in_time(points, labels, rule, score):
    kind = SCORES[score]
    table = labelled_points(points, TASKS[kind.task].of(labels), 0, times=np.arange(N_ROWS, dtype=float))
    spec = CurveSpec(rules=[rule], score=score, n_samples=SIZES)
    measurement = Measurement(Reading(table, Features(table.points)), spec, kind.of(table.target))
    return TableCurve(measurement).run(None, 1).squeeze()


def by_period(points, loss_of):
    """(size, period), from the loss of a row, its history and the distances to that."""
    distances = all_distances(points, points)
    losses = np.empty((len(SIZES), *PERIODS.shape))
    for at, period, place in np.ndindex(losses.shape):
        row, history = PERIODS[period, place], np.arange(-SIZES[at], 0) + PERIODS[period, 0]
        losses[at, period, place] = loss_of(row, history, distances[row, history])
    return losses.mean(axis=2)


def standard_errors(losses):
    return losses.std(axis=1, ddof=1) / np.sqrt(len(PERIODS))


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
def test_the_nearest_earlier_number(kind):
    points, values = awkward_points(kind, N_ROWS, 2), np.random.default_rng(1).normal(size=N_ROWS)

    def losses(power):
        return by_period(
            points, lambda row, past, far: np.mean(abs(values[past[far == far.min()]] - values[row]) ** power)
        )

    curve = curve_in_time(points, values, "1-NN", "rmse")
    np.testing.assert_allclose(curve.error**2, losses(2).mean(axis=1))
    np.testing.assert_allclose(2 * curve.error * curve.error_se, standard_errors(losses(2)))
    np.testing.assert_allclose(curve.absolute_error, losses(1).mean(axis=1))
    np.testing.assert_allclose(curve.absolute_error_se, standard_errors(losses(1)))


def test_the_mean_of_several_earlier_numbers():
    points, values = awkward_points("normal", N_ROWS, 2), np.random.default_rng(1).normal(size=N_ROWS)
    losses = by_period(
        points, lambda row, past, far: abs(values[past[far.argsort()[:5]]].mean() - values[row])
    )
    np.testing.assert_allclose(curve_in_time(points, values, "5-NN", "mae").error, losses.mean(axis=1))


def test_the_nearest_earlier_class_a_few_queries_at_a_time(monkeypatch):
    monkeypatch.setattr(in_time, "_STATE_VALUES", 50)
    points, labels = awkward_points("ties", N_ROWS, 2), np.random.default_rng(1).integers(3, size=N_ROWS)
    losses = by_period(points, lambda row, past, far: np.mean(labels[past[far == far.min()]] != labels[row]))
    curve = curve_in_time(points, labels, "1-NN", "error")
    np.testing.assert_allclose(curve.error, losses.mean(axis=1))
    np.testing.assert_allclose(curve.error_se, standard_errors(losses))
