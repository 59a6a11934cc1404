"""Benchmarks check their answers before timing them. Here they run at toy size."""

import importlib

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("monte_carlo", {"seconds": 0.05, "settings": [(1.0, 0.5)], "cells": [(2, 200)]}),
        ("rules", {"seconds": 0.02, "cells": [(2, 100)]}),
        ("parzen", {"n_rows": 300, "n_queries": 20, "widths": [2]}),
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
