"""Benchmarks check their answers before timing them. Here they run at toy size."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import suite_cases
import suite_ours
import suite_peers
from sklearn.datasets import load_breast_cancer, load_digits
from suite_checks import check
from suite_inputs import make_inputs, write_files


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("monte_carlo", {"seconds": 0.05, "settings": [(1.0, 0.5)], "cells": [(2, 200)]}),
        ("rules", {"seconds": 0.02, "cells": [(2, 100)], "fitted_cells": []}),
        ("parzen", {"n_rows": 300, "n_queries": 20, "widths": [2]}),
        ("answers", {"n_seeds": 1, "only": "drift"}),
        ("curves", {"n_rows": 2500}),
    ],
)
def test_it_runs(name, options, capsys):
    importlib.import_module(name).main(**options)
    assert capsys.readouterr().out.count("\n| ") >= 1


def test_the_forecast_is_back_tested(tmp_path, capsys, monkeypatch):
    for name, load in {"digits": load_digits, "cancer": load_breast_cancer}.items():
        X, y = load(return_X_y=True)
        pd.DataFrame(X[:700]).assign(label=y[:700]).to_csv(tmp_path / f"{name}.csv.gz", index=False)
    forecast = importlib.import_module("forecast")
    monkeypatch.setattr(forecast, "SAMPLES", {2: 3, 8: 2})
    forecast.main(tmp_path)
    assert "Fitted on all tables: Constants" in capsys.readouterr().out


FIRST_OF_EACH_JOB = {case.job: case for case in reversed(suite_cases.CASES)}


@pytest.mark.parametrize("job", FIRST_OF_EACH_JOB)
def test_the_suite_tells_right_answers_from_wrong(job, tmp_path):
    case = FIRST_OF_EACH_JOB[job].at("small")
    inputs = make_inputs(case, tmp_path)
    write_files(case, inputs)
    peer = next(iter(suite_peers.peers(case).values()))
    for answer, exact in ((suite_ours.plainest(case, inputs), True), (peer(case, inputs, 1), False)):
        check(case, inputs, answer, exact)
        wrong = {"error": answer["error"] + 0.2} if "error" in answer else {}
        wrong = wrong or {name: np.roll(values, 1, axis=0) for name, values in answer.items()}
        with pytest.raises(AssertionError):
            check(case, inputs, answer | wrong, exact)


@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory comes from /proc.")
def test_the_suite_keeps_its_rows_and_fails_on_a_wrong_answer(tmp_path):
    out = tmp_path / "rows.jsonl"

    def run(only, sabotage="pass"):
        script = f"import suite, suite_ours; {sabotage}; raise SystemExit(suite.main())"
        command = [sys.executable, "-c", script, "--sizes", "small", "--only", only, "--out", out]
        return subprocess.run(command, cwd=Path(suite_cases.__file__).parent, capture_output=True, text=True)

    good = run("neighbours/low-d/(function|estimator)")
    assert good.returncode == 0, good.stderr
    assert good.stdout.count("| neighbours | low-d: 4,800 x 4") == 2
    shifted = "f = suite_ours.function; suite_ours.function = lambda c, i: f(c, i._replace(queries=i.queries + 1e-6))"
    bad = run("neighbours/low-d/function", shifted)
    assert bad.returncode == 1
    assert "WRONG ANSWER from ours" in bad.stdout
    rows = map(json.loads, out.read_text().splitlines())
    assert [(row["interface"], "error" in row) for row in rows] == [("function", True), ("estimator", False)]
