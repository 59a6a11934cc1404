"""Stores written by the product in format 1. Every later version must open them whole, and resume them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import nnscale_dask as nn


@pytest.fixture
def stores(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stores/format1.tar.gz", tmp_path)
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
    for store in (None, stores / "study.zarr"):
        xr.testing.assert_allclose(nn.simulate(problem, **settings, store=store).error, stored, rtol=1e-9)


def test_its_curve_still_forecasts(stores):
    curve = xr.open_zarr(stores / "curve.zarr")
    band = nn.forecast(curve, 2000)
    assert band.error_low < nn.theory.exact_error(nn.problems.GaussianPair(), 2, 2000) < band.error_high
