import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from commands import assert_same_stores, snapshot
from reference_values import GAUSSIAN
from scipy import stats

import nnscale_dask as nn
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs import segment_queue
from nnscale_dask.jobs import study as study_job
from nnscale_dask.jobs.cluster import connect
from nnscale_dask.problems import GaussianPair, IdenticalClasses, Problem, Torus
from nnscale_dask.simulation import units
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import load_spec

SMALL = {"n_features": [1, 3], "n_samples": [2, 20, 200], "target_rse": 0.02, "unit_seconds": 0.02}


@dataclass
class SamplerOnly(Problem):
    shift: float = 1.0

    def sample(self, rng, n_samples, n_features):
        classes = rng.integers(2, size=n_samples)
        points = rng.standard_normal((n_samples, n_features))
        points[:, 0] += self.shift * (2 * classes - 1)
        return points, classes


def test_cells_scatter_around_the_exact_errors_as_their_standard_errors_say():
    sizes = [1, 5, 20, 200, 1000]
    study = nn.simulate(GaussianPair(), [1, 2, 3, 4, 5], sizes).sel(rule="1-NN")
    exact = [[GAUSSIAN[1.0, 0.5, n, 1][size] for size in sizes] for n in range(1, 6)]
    z = ((study.error - exact) / study.error_se).values.ravel()
    assert abs(z).max() < 4
    assert stats.kstest(z, "norm").pvalue > 0.01
    assert (study.error_se <= 0.01 * (exact - study.error_limit.values[:, None])).all()
    assert study.target_met.all()
    assert not study.follows_law.sel(n_features=[1, 2]).any()
    assert study.coefficient.sel(n_features=[1, 2]).isnull().all()


@pytest.mark.slow
def test_intervals_cover_and_the_stopping_rule_adds_no_bias():
    exact = np.array([GAUSSIAN[1.0, 0.5, 1, 1][size] for size in (20, 200)])
    studies = [nn.simulate(GaussianPair(), 1, [20, 200], target_rse=0.05, rng=seed) for seed in range(200)]
    errors, ses = (
        np.array([study[name].values.ravel() for study in studies]) for name in ("error", "error_se")
    )
    assert 0.92 <= np.mean(abs(errors - exact) < 1.96 * ses) <= 0.98
    assert (abs(errors.mean(axis=0) - exact) < 3.5 * errors.std(axis=0) / 200**0.5).all()
    assert np.mean([study.target_met for study in studies]) > 0.99


def test_a_problem_with_only_a_sampler_gets_plain_trials():
    cell = nn.simulate(SamplerOnly(), 2, 20, target_se=0.002).squeeze()
    assert cell.error_se <= 0.002
    assert abs(cell.error_se / np.sqrt(cell.error * (1 - cell.error) / cell.n_replicates) - 1) < 1e-3
    assert abs(cell.error - GAUSSIAN[1.0, 0.5, 2, 1][20]) < 4 * cell.error_se
    assert np.isnan(cell.error_limit)


@pytest.mark.parametrize("method", ["auto", "bernoulli"])
def test_the_cap_ends_cells_without_excess(method):
    study = nn.simulate(IdenticalClasses(), 2, [10, 30], method=method, max_units=2, unit_seconds=0.05)
    assert study.capped.all()
    assert not study.target_met.any()
    assert (abs(study.error - 0.5) <= 4 * study.error_se + 1e-12).all()
    assert not study.follows_law.any()


def test_sizes_below_k_stay_empty():
    study = nn.simulate(GaussianPair(), 2, [2, 3], ["3-NN"], target_rse=0.05)
    assert study.error.isnull().values.ravel().tolist() == [True, False]


@pytest.mark.slow
def test_threads_workers_and_grid_position_change_nothing():
    with connect(ClusterSettings(workers=2)):
        on_cluster = nn.simulate(GaussianPair(), **SMALL)
    xr.testing.assert_identical(on_cluster, nn.simulate(GaussianPair(), **SMALL, n_jobs=1))
    alone = nn.simulate(GaussianPair(), **SMALL | {"n_features": 3, "n_samples": 20})
    assert alone.error.item() == on_cluster.error.sel(n_features=3, n_samples=20).item()
    assert (nn.simulate(GaussianPair(), **SMALL, rng=1).error != on_cluster.error).all()


def test_plain_xarray_opens_the_store_without_a_warning(tmp_path):
    study = nn.simulate(GaussianPair(), **SMALL, store=tmp_path / "a.zarr")
    xr.testing.assert_identical(study, xr.open_zarr(tmp_path / "a.zarr").load())
    assert all(variable.attrs["long_name"] for variable in study.variables.values())
    script = (
        "import sys, xarray; xarray.open_zarr(sys.argv[1]).load(); assert 'nnscale_dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", script, tmp_path / "a.zarr"], check=True)


@pytest.fixture
def blocks_run(monkeypatch):
    """Counts blocks, and starts no unit once the count passes `limit`."""
    real, counter = units.run_segment, {"blocks": 0, "limit": np.inf}

    def limited(works):
        if counter["blocks"] > counter["limit"]:
            raise KeyboardInterrupt
        return [work() for work in works]

    def counted(cell, segment, stored):
        counter["blocks"] += segment.n_blocks - (stored[0] if stored[0] < segment.n_blocks else 0)
        return real(cell, segment, stored)

    monkeypatch.setattr(units, "run_segment", counted)
    monkeypatch.setattr(study_job, "_run_each", limited)
    monkeypatch.setattr(segment_queue, "_USUAL_SECONDS_PER_THREAD", 1e-9)
    monkeypatch.setattr(segment_queue, "_SHORTEST_UNIT", 0)
    return counter


def test_resuming_gives_the_undisturbed_store(tmp_path, blocks_run):
    nn.simulate(GaussianPair(), **SMALL, store=tmp_path / "whole.zarr", n_jobs=1)
    total = blocks_run["blocks"]
    blocks_run.update(blocks=0, limit=total / 2)
    with pytest.raises(KeyboardInterrupt):
        nn.simulate(GaussianPair(), **SMALL, store=tmp_path / "parts.zarr", n_jobs=1)
    assert xr.open_zarr(tmp_path / "parts.zarr").error.isnull().any()
    blocks_run["limit"] = np.inf
    nn.simulate(GaussianPair(), **SMALL, store=tmp_path / "parts.zarr", n_jobs=1)
    assert blocks_run["blocks"] == total
    assert_same_stores(tmp_path / "whole.zarr", tmp_path / "parts.zarr")


def test_extending_redoes_nothing_and_equals_a_fresh_run(tmp_path, blocks_run):
    larger = SMALL | {
        "n_features": [1, 2, 3],
        "n_samples": [2, 10, 20, 200],
        "target_rse": 0.008,
        "max_units": 200,
    }
    fresh = nn.simulate(GaussianPair(), **larger, n_jobs=1)
    total, blocks_run["blocks"] = blocks_run["blocks"], 0
    nn.simulate(GaussianPair(), **SMALL, store=tmp_path / "a.zarr", n_jobs=1)
    nn.simulate(GaussianPair(), **larger, store=tmp_path / "a.zarr", n_jobs=1)
    assert blocks_run["blocks"] == total
    xr.testing.assert_identical(fresh, xr.open_zarr(tmp_path / "a.zarr").load())


@pytest.mark.parametrize("step", ["replace_variables", "consolidate"])
@pytest.mark.parametrize("is_extension", [False, True])
@pytest.mark.slow
def test_dying_while_laying_out_a_store_loses_nothing(tmp_path, monkeypatch, step, is_extension):
    path = tmp_path / "a.zarr"
    if is_extension:
        nn.simulate(GaussianPair(), **SMALL | {"n_samples": [20]}, store=path)
    with monkeypatch.context() as patch:
        patch.setattr(Store, step, lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            nn.simulate(GaussianPair(), **SMALL, store=path)
    assert path.exists() == is_extension
    nn.simulate(GaussianPair(), **SMALL, store=path)
    xr.testing.assert_identical(nn.simulate(GaussianPair(), **SMALL), xr.open_zarr(path).load())


@pytest.mark.parametrize(
    "change", [{"rng": 1}, {"min_replicates": 8}, {"target_rse": 0.1}, {"problem": Torus(0.5)}]
)
def test_another_specs_results_are_never_overwritten(tmp_path, change):
    settings = SMALL | {"problem": GaussianPair(), "store": tmp_path / "a.zarr"}
    nn.simulate(**settings)
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="holds other results"):
        nn.simulate(**settings | change)
    assert snapshot(tmp_path) == before


def test_edited_problem_code_is_noticed(tmp_path, monkeypatch):
    settings = {"n_features": 1, "n_samples": 5, "target_se": 0.01, "store": tmp_path / "a.zarr"}
    nn.simulate(SamplerOnly(), **settings)
    monkeypatch.setattr(SamplerOnly, "sample", lambda _, *given: GaussianPair(2).sample(*given))
    with pytest.raises(ValueError, match="code or parameters have changed"):
        nn.simulate(SamplerOnly(), **settings)


def test_a_large_cluster_gets_longer_units_and_the_same_result(monkeypatch):
    spec = load_spec(
        "paper", n_features=[2], n_samples=[30], target_rse=1e-4, unit_seconds=0.002, max_units=300
    )
    results, counts = [], []
    for n_threads, seconds_per_thread in ((1, 0), (20, 0.02)):
        monkeypatch.setattr(segment_queue, "_USUAL_SECONDS_PER_THREAD", seconds_per_thread)
        with study_job.Study(spec) as job:
            counts.append(0)
            while unit := job.next_unit(n_threads):
                unit.on_receipt(unit.work())
                counts[-1] += 1
            results.append(job.finish())
    xr.testing.assert_identical(*results)
    assert counts[1] < counts[0] / 2


def test_tuning_leaves_no_rounding_to_be_taken_for_progress(monkeypatch):
    monkeypatch.setattr(segment_queue, "_USUAL_SECONDS_PER_THREAD", 1e-9)
    monkeypatch.setattr(segment_queue, "_SHORTEST_UNIT", 0)
    rules = ["1-NN", "9-NN-density"]
    spec = load_spec("paper", n_features=[2], n_samples=[20, 30, 50, 70], rules=rules)
    with study_job.Study(spec) as job:
        waiting = list(iter(lambda: job.next_unit(1), None))
        done = []
        for unit in sorted(waiting, key=lambda unit: unit.label.startswith("tuning")):
            unit.on_receipt(unit.work())
            done.append(job.work().done)
    assert done[-5] > 0
    assert len(set(done[-5:])) == 1  # The last four units tuned their cells.


def test_other_data_is_never_overwritten(tmp_path):
    xr.Dataset({"x": [1]}).to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    for path in (tmp_path / "theirs.zarr", tmp_path / "notes.txt", tmp_path):
        with pytest.raises(ValueError, match="holds other data"):
            nn.simulate(GaussianPair(), **SMALL, store=path)
    assert snapshot(tmp_path) == before
