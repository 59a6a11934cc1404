"""Benchmarks check their answers before timing them. Here they run at toy size."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.features import cases, ours, peers
from benchmarks.features.checks import check
from benchmarks.features.files import write_files
from benchmarks.features.inputs import make_inputs
from benchmarks.forecasting import training, trials
from benchmarks.studies import costs, gains
from benchmarks.tables import answers
from nnscale_dask.forecasting import network as extrapolation
from nnscale_dask.forecasting.signals import N_INPUTS


@pytest.mark.slow
def test_they_run(capsys):
    costs.nearest_neighbor(0.05, [(1.0, 0.5)], [(2, 200)])
    gains.race({name: name for name in gains.RULES}, [(2, 100)], 0.02)
    answers.main(n_seeds=1, only="drift")
    assert capsys.readouterr().out.count("\n| ") >= 10


def test_the_forecasts_gradients_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    network, inputs = training._new_network(rng), rng.normal(size=(50, N_INPUTS))
    falls, spreads, changes = rng.random((50, 3)), rng.random((50, 2)), rng.normal(-1, 1, 50)

    def loss():
        sizes = np.logaddexp(0, extrapolation.outputs_of(network, inputs))
        below, above = (np.linalg.norm(sizes[:, at : at + 2] * spreads, axis=1) for at in (3, 5))
        misses = changes + np.sum(sizes[:, :3] * falls, axis=1) - [0 * below, -below, above]
        return np.sum(misses.T * (training.QUANTILES - (misses.T < 0))) / 50

    for part, slope in zip(
        network, training.gradients(network, inputs, falls, spreads, changes, np.ones(50)), strict=True
    ):
        direction, before = rng.normal(size=part.shape), loss()
        part += 1e-7 * direction
        assert (loss() - before) / 1e-7 == pytest.approx(np.sum(slope * direction), rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_the_shipped_weights_beat_no_change_on_new_generated_tasks():
    targets = training.Targets.of([trial for seed in range(5000, 5012) for trial in trials.of_seed(seed)])
    error, low, high = extrapolation.extrapolate(targets.evidence, targets.sizes)
    assert abs(error - targets.truths).mean() < 0.7 * abs(targets.evidence.error - targets.truths).mean()
    assert (
        np.mean((low <= targets.truths) & (targets.truths <= high)) > 0.75
    )  # 0.9 less 2 standard errors of 12 tasks


FIRST_OF_EACH_JOB = {case.job: case for case in reversed(cases.CASES)}


def spoiled(answer):
    match answer:
        case {"error": error}:
            return {"error": error + 0.2}
        case {"loss": loss}:
            return {"loss": loss + 0.2}
        case {"picked": picked}:
            return {"picked": np.minimum(picked, np.median(picked).astype(int))}
        case {"suspicion": suspicion}:
            return {"suspicion": suspicion[::-1]}
    return {name: np.roll(values, 1, axis=0) for name, values in answer.items()}


@pytest.mark.parametrize("job", FIRST_OF_EACH_JOB)
@pytest.mark.slow
def test_the_suite_tells_right_answers_from_wrong(job, tmp_path):
    case = FIRST_OF_EACH_JOB[job].at("small")
    inputs = make_inputs(case, tmp_path)
    write_files(case, inputs)
    installed = list(peers.peers(case, 1).values())
    given = [(ours.plainest(case, inputs), True), *((peer(case, inputs, 1), False) for peer in installed[:1])]
    for answer, exact in given:
        check(case, inputs, answer, exact)
        with pytest.raises(AssertionError):
            check(case, inputs, answer | spoiled(answer), exact)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory comes from /proc.")
def test_the_suite_keeps_its_rows_and_fails_on_a_wrong_answer(tmp_path):
    out = tmp_path / "rows.csv"

    def run(only, sabotage="pass"):
        call = f"run.main({only!r}, ('small',), Path({str(out)!r}))"
        script = (
            f"from pathlib import Path; from benchmarks.features import ours, run; {sabotage}; exit({call})"
        )
        return subprocess.run(
            [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True
        )

    good = run("neighbours/low-d/(function|estimator)")
    assert good.returncode == 0, good.stderr
    assert pd.read_csv(out).ratio.count() == 2
    shifted = "f = ours.function; ours.function = lambda c, i: f(c, i._replace(queries=i.queries + 1e-6))"
    bad = run("neighbours/low-d/function", shifted)
    assert bad.returncode == 1
    assert "WRONG ANSWER from ours" in bad.stdout
    assert pd.read_csv(out, index_col="interface").error.notna().to_dict() == {
        "function": True,
        "estimator": False,
    }
