"""Stores written by the product in formats 1 and 2. Every later version must open them whole, and resume them."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import brute_neighbors

import nnscale_dask as nn
from nnscale_dask.forecasting.conclusion import answer_of
from nnscale_dask.paths import file_stamp


@pytest.fixture
def stores(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format1.tar.gz", tmp_path)
    return tmp_path


@pytest.mark.parametrize("kind", ["study", "curve", "neighbors"])
def test_it_opens_whole(stores, kind):
    tree = xr.open_datatree(stores / f"{kind}.zarr", engine="zarr").load()
    assert (tree.attrs["format_version"], tree.attrs["kind"], list(tree.children)) == (1, kind, ["units"])
    assert np.isfinite(tree["distance" if kind == "neighbors" else "error"]).all()


def test_its_sums_still_mean_the_same(stores):
    settings = {
        "n_features": 2,
        "n_samples": [30, 100],
        "rules": ["1-NN", "sqrt-NN", "parzen", "sqrt-NN-density"],
        "target_rse": 0.05,
    }
    stored, problem = xr.open_zarr(stores / "study.zarr").error.load(), nn.problems.Torus(0.8)
    resumed = nn.simulate(problem, **settings, store=stores / "study.zarr")
    xr.testing.assert_allclose(resumed.error, stored, rtol=1e-9)
    # Its rules had draws of their own, so their differences are not paired.
    apart = np.hypot(resumed.error_se.sel(rule="parzen"), resumed.error_se.sel(rule="1-NN"))
    np.testing.assert_allclose(resumed.difference_se.sel(rule="parzen"), apart)
    fresh = nn.simulate(problem, **settings)
    xr.testing.assert_allclose(fresh.error.sel(rule="1-NN"), stored.sel(rule="1-NN"), rtol=1e-9)
    tighter = nn.simulate(problem, **settings | {"target_rse": 0.01}, store=stores / "study.zarr")
    assert (abs(tighter.error - fresh.error) < 4 * np.hypot(tighter.error_se, fresh.error_se)).all()
    xr.testing.assert_identical(tighter, xr.open_zarr(stores / "study.zarr").load())


def test_its_curve_still_forecasts(stores):
    curve = xr.open_zarr(stores / "curve.zarr")
    band = nn.forecast(curve, 2000)
    assert band.error_low < nn.theory.exact_error(nn.problems.GaussianPair(), 2, 2000) < band.error_high


COMMANDS = {
    "table.zarr": ("curve", "train.csv", "--target", "kind", "--rules", "1-NN", "3-NN"),
    "found.zarr": ("neighbors", "train.csv", "test.csv", "--target", "kind", "-k", 2),
    "density.zarr": ("density", "train.csv", "test.csv", "--target", "kind", "--bandwidth", 2),
    "predict.zarr": ("predict", "train.csv", "test.csv", "--target", "kind", "-k", 3),
}


@pytest.fixture
def command_stores(nnscale, tmp_path):
    """As if the released commands had run in this folder, on these very files."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format1-commands.tar.gz", tmp_path)
    for root in tmp_path.glob("*.zarr/zarr.json"):
        metadata = json.loads(root.read_text().replace("FOLDER", str(tmp_path)))
        attributes = metadata["attributes"]
        if attributes["kind"] != "curve":
            paths = json.loads(attributes["input_stamps"])
            attributes["input_stamps"] = json.dumps({path: file_stamp(path) for path in paths})
        root.write_text(json.dumps(metadata))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_store_resumes_to_the_same_values(nnscale, command_stores, name):
    released = xr.open_datatree(name, engine="zarr").load().to_dataset()
    for chunk in Path(name).glob("units/*/c/0"):
        shutil.rmtree(chunk) if chunk.is_dir() else chunk.unlink()
    assert json.loads(nnscale("status", name, "--json")[1])["state"] == "stopped"
    code, _, err = nnscale(*COMMANDS[name], "-o", name)
    assert code == 0, err
    resumed = xr.open_zarr(name).load()
    if name == "table.zarr":  # Its units are summed in another order, and its forecast is made anew.
        measured = [name for name in released if not name.startswith(("forecast", "back_test", "bayes"))]
        xr.testing.assert_allclose(resumed[measured], released[measured], rtol=1e-12)
    else:
        xr.testing.assert_equal(resumed[list(released)], released)


def test_a_released_curve_still_has_its_report_and_status(nnscale, command_stores):
    assert nnscale("report", "table.zarr", "--target-error", "15%", "--csv", ".", "-o", "page.html")[0] == 0
    page = Path("page.html").read_text()
    assert all(
        text in page
        for text in ("new cases: an error of 20.7%", "The target, an error of 15.0%", "Used standardised")
    )
    assert "finished" in nnscale("status", "table.zarr")[1]


def test_answers_of_an_earlier_reader_are_computed_again(nnscale, command_stores):
    # Its twelve parts were read in the order of their names.
    expected = brute_neighbors(pd.read_csv("train.csv").to_numpy()[:120, :3].astype(float), None, 1)[1]
    assert (xr.open_zarr("misread.zarr").row != expected).any()
    assert nnscale("neighbors", "parts", "-o", "misread.zarr")[0] == 0
    np.testing.assert_array_equal(xr.open_zarr("misread.zarr").row, expected)


def test_a_released_study_still_has_its_report(nnscale, stores):
    assert nnscale("report", stores / "study.zarr", "-o", "page.html")[0] == 0
    assert "More data helps all 4 cases" in Path("page.html").read_text()


FORMAT_2 = {
    "plain": (),
    "grouped": ("--group", "site", "--score", "balanced"),
    "model": ("--model", "logistic"),
    "timed": ("--time", "file-order"),
}


@pytest.mark.parametrize("name", [*FORMAT_2, "doubt"])
def test_a_curve_of_format_2_opens_whole_and_keeps_its_answer(nnscale, tmp_path, name):
    """Beside each store is the JSON that the release printed."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format2.tar.gz", tmp_path)
    curve = xr.open_datatree(f"{name}.zarr", engine="zarr").load().to_dataset()
    released, answer = json.loads(Path(f"{name}.json").read_text()), answer_of(curve)
    assert curve.attrs["format_version"] == 2
    assert answer.verdict == released["verdict"]
    assert answer.lead.score_95[1:] == pytest.approx((released["score_low"], released["score_high"]))
    assert nn.bayes_error_bounds(curve).high >= released["bayes_error_high"] - 1e-9
    if answer.has_forecast:
        eightfold = released["forecast"][6]
        assert answer.lead.forecast[6].score.value == eightfold["error"]
        assert nn.forecast(curve, eightfold["n_samples"]).error[0].item() == pytest.approx(eightfold["error"])
    assert nnscale("report", f"{name}.zarr", "--csv", ".", "-o", "page.html", "--figure", "curve.svg")[0] == 0
    assert all(
        note in html.unescape(Path("page.html").read_text()) for note in released["data_check"]["notes"]
    )


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_curve_of_format_2_resumes_under_the_same_command(nnscale, tmp_path, name):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format2.tar.gz", tmp_path)
    root = Path(f"{name}.zarr/zarr.json")
    root.write_text(root.read_text().replace("FOLDER", str(tmp_path)))
    released = xr.open_zarr(f"{name}.zarr").error.sel(rule="1-NN").load()
    code, _, err = nnscale("curve", "t.csv", "--target", "y", *FORMAT_2[name], "-o", f"{name}.zarr")
    assert code == 0, err
    resumed = xr.open_zarr(f"{name}.zarr")
    assert resumed.attrs["format_version"] == 3
    np.testing.assert_allclose(resumed.error.sel(rule="1-NN"), released, rtol=1e-12)
