import json
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import nnscale_dask as nn
from nnscale_dask import problems
from nnscale_dask.problems import GaussianPair, Torus
from nnscale_dask.rules import parse_rule
from nnscale_dask.simulation import stopping, sums, units
from nnscale_dask.simulation.cell import Cell
from nnscale_dask.specs.study import StudySpec

PROBLEMS = [
    GaussianPair(0.7, 2, 0.3),
    problems.GaussianMixture(
        [[0, 0], [2, 0], [0, 1.5], [1, 1]],
        [np.eye(2), [[1, 0.6], [0.6, 1]], np.eye(2) / 2, np.eye(2)],
        [1, 2, 1, 1],
        [0, 1, 2, 0],
    ),
    Torus(0.8, -0.5),
    Torus(0.9, 0.4, n_classes=3),
    problems.Cube(),
    problems.IdenticalClasses(0.3),
    problems.Step(),
    problems.UniformTriangle(),
    problems.NoiseFeatures(GaussianPair(), 1, 0.5),
    problems.NoiseFeatures(Torus(0.8), 1),
    problems.Embedded(GaussianPair(), 1),
    problems.StudentPair(1, 4, 0.4),
    problems.LabelNoise(Torus(0.9, n_classes=3), 0.2),
]
CLASSIFIERS = [
    "1-NN",
    "4-NN(p=1)",
    "3-NN(p=inf)",
    "1-NN(p=3)",
    "sqrt-NN",
    "optimal-NN(k1=0.5)",
    "parzen(h1=0.4)",
    "parzen(schedule=width)",
    "parzen(h1=0.8, window=hypercube)",
    "parzen(h1=0.6, schedule=fixed, window=epanechnikov)",
    "samworth(k1=0.5)",
]
DENSITIES = [
    "parzen-density(h1=0.3)",
    "parzen-density(schedule=volume)",
    "sqrt-NN-density(k1=2)",
    "8-NN-density(p=1)",
    "optimal-NN-density(numerator=k)",
    "parzen-density(window=hypercube)",
    "parzen-density(h1=0.4, schedule=fixed, window=epanechnikov)",
]
BRIEF = {"target_se": 1e-9, "max_units": 1, "unit_seconds": 0.06}


def z_scores(first, second):
    return ((first.error - second.error) / np.hypot(first.error_se, second.error_se)).values.ravel()


def own_trials(problem, rule, seed):
    """The mean and standard error of plain trials that no other rule shares, without a study's theory."""
    spec = StudySpec(problem={}, n_features=[2], n_samples=[24], method="bernoulli", seed=seed)
    cell = Cell(problem, spec, parse_rule(rule), 2, 24)
    segment = stopping.Segment(stopping.MAIN, 0, 0, 20_000 // cell.sets_per_block)
    return stopping.mean_score(cell, units.run_segment(cell, segment, np.full(sums.N_SUMS, np.nan)))[:2]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: type(problem).__name__)
@pytest.mark.slow
def test_every_rule_agrees_with_plain_trials(problem):
    rules = CLASSIFIERS + DENSITIES * (problem.intrinsic_dimension(2) == 2)
    fast = nn.simulate(problem, 2, 24, rules, **BRIEF)
    plain = nn.simulate(problem, 2, 24, rules, method="bernoulli", rng=1, **BRIEF | {"max_units": 2})
    z = z_scores(fast, plain)
    assert abs(z).max() < 4.2, dict(zip(rules, z, strict=True))
    # A study's rules share their draws, and a chi-square needs independent terms.
    means, errors = np.transpose([own_trials(problem, rule, seed) for seed, rule in enumerate(rules, 2)])
    cells = fast.sel(rule=[parse_rule(rule).name for rule in rules]).squeeze()
    z = (cells.error.values - means) / np.hypot(cells.error_se.values, errors)
    assert stats.chi2.sf(np.sum(z**2), len(z)) > 1e-3
    # On shared draws, the differences between rules are a sharper test.
    spread = np.hypot(fast.difference_se, plain.difference_se)
    assert (abs(fast.difference - plain.difference) <= 4.8 * spread + 1e-12).all()
    assert (plain.error_se < 0.03 * plain.error).sel(rule=CLASSIFIERS[0])
    assert (abs(fast.error - fast.error_exact).fillna(0) <= 4.2 * fast.error_se + 1e-5).all()


@pytest.mark.slow
def test_votes_too_many_to_list_are_drawn():
    problem = Torus(0.9, n_classes=6)
    study = nn.simulate(problem, 1, 60, "12-NN", **BRIEF | {"max_units": 5}).squeeze()
    assert abs(study.error - study.error_exact) < 4 * study.error_se < 0.003


def test_wide_data_goes_through_the_screened_scan_unchanged():
    study = nn.simulate(GaussianPair(), 16, 20_000, min_replicates=8, target_rse=0.05).squeeze()
    assert abs(study.error - study.error_exact) < 4.5 * study.error_se


class GentleRamp(problems.Cube):
    """Unlike the Cube, it has walls at which a vote of three still matters."""

    def posterior(self, points):
        return np.array([0.2 + 0.6 * points[:, 0], 0.8 - 0.6 * points[:, 0]]).T


@pytest.mark.parametrize(("problem", "rule"), [(GentleRamp(), "3-NN"), (Torus(0.8), "1-NN(p=1)")])
def test_wall_and_minkowski_coefficients_against_simulation(problem, rule):
    cell = nn.simulate(problem, 1 + isinstance(problem, Torus), 400, rule, target_rse=0.01).squeeze()
    leading = cell.coefficient_theory * 400.0**cell.exponent_theory
    assert abs(cell.excess - leading) < 4 * cell.excess_se + 0.02 * abs(leading)  # The next term is 2%.


def test_a_jump_in_the_posterior_converges_at_half_the_rate():
    study = nn.simulate(problems.Step(), 2, [100, 200, 400, 800, 1600, 3200], target_rse=0.01).squeeze()
    assert abs(study.slope + 0.5) < 3 * study.slope_se + 0.02  # The next term moves it by 0.02.
    assert study.exponent_theory == -0.5
    assert not study.follows_law


def test_noise_features_slow_the_law_and_an_embedding_does_not():
    settings = {"n_features": 6, "n_samples": 100, **BRIEF}
    noisy, flat = (
        nn.simulate(wrap(GaussianPair(), 3), **settings)
        for wrap in (problems.NoiseFeatures, problems.Embedded)
    )
    assert (noisy.exponent_theory.item(), flat.exponent_theory.item()) == (-2 / 6, -2 / 3)
    assert abs(flat.excess - 1.097985618856e-02) < 4 * flat.excess_se


@pytest.mark.parametrize(
    ("name", "n_features", "exponent", "is_broken"),
    [
        ("5-nn", 4, -0.5, False),
        ("sqrt-NN", 2, -0.5, False),
        ("sqrt-NN", 8, -0.25, False),
        ("optimal-NN-density", 2, -2 / 3, False),
        ("parzen", 4, -0.5, False),
        ("parzen-density(schedule=volume)", 8, -0.25, False),
        ("parzen-density(schedule=width)", 1, -0.5, False),
        ("parzen-density(schedule=width)", 2, 0, True),
        ("parzen-density(schedule=width)", 3, 0.5, True),
        ("9-NN-density", 1, 0, True),
    ],
)
def test_exponents_and_broken_schedules(name, n_features, exponent, is_broken):
    rule = parse_rule(name)
    assert parse_rule(rule.name) == rule
    assert rule.exponent(n_features) == pytest.approx(exponent)
    assert bool(rule.broken_condition(n_features)) == is_broken


def test_a_broken_schedule_is_named_and_measured():
    sizes = [100, 300, 1000, 3000, 10_000, 30_000]
    study = nn.simulate(GaussianPair(), 3, sizes, "parzen-density(schedule=width)").squeeze()
    assert "breaks the conditions" in study.fit_note.item()
    assert study.slope.item() == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
def test_large_sets_run_in_chunks_on_any_scheduler():
    from nnscale_dask.jobs.cluster import connect
    from nnscale_dask.specs.cluster import ClusterSettings

    settings = {
        "n_features": 2,
        "n_samples": 3000,
        "rules": ["3-NN", "parzen", "sqrt-NN-density"],
        "target_se": 1.0,
    }
    chunked = nn.simulate(GaussianPair(), **settings, max_set_values=5000, min_replicates=16)
    assert (abs(z_scores(chunked, nn.simulate(GaussianPair(), **settings))) < 4.5).all()
    with connect(ClusterSettings(workers=1)):
        xr.testing.assert_identical(
            chunked, nn.simulate(GaussianPair(), **settings, max_set_values=5000, min_replicates=16)
        )


OWN_PROBLEM = """
from dataclasses import dataclass
import numpy as np
from nnscale_dask.problems import Problem

@dataclass
class Ramp(Problem):
    slope: float

    def sample(self, rng, n_samples, n_features):
        points = rng.random((n_samples, n_features))
        return points, (rng.random(n_samples) < self.posterior(points)[:, 1]).astype(int)

    def posterior(self, points):
        second = 0.5 + self.slope * (points[:, 0] - 0.5)
        return np.column_stack([1 - second, second])
"""


@pytest.mark.slow
def test_a_users_problem_reaches_workers_that_lack_its_file(nnscale, scheduler, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own").mkdir()
    Path("own/my_problems.py").write_text(OWN_PROBLEM)
    Path("own/spec.toml").write_text(
        'n_features = [1]\nn_samples = [10]\n[problem]\nname = "my_problems:Ramp"\nslope = 1'
    )
    _, out, err = nnscale("simulate", "own/spec.toml", "--no-prefect", "--scheduler", scheduler, "--json")
    (cell,) = json.loads(out or err)["cells"]
    assert abs(cell["error"] - (1 / 3 + 35 / (2 * 11 * 12 * 13))) < 4 * cell["error_se"]
    assert cell["error_se"] > cell["excess_se"]


def test_dry_run_quick_and_fit(nnscale):
    full, quick = (
        json.loads(nnscale("simulate", "grid", "--dry-run", "--json", *flag)[1]) for flag in ([], ["--quick"])
    )
    assert full["cpu_hours_at_least"] < full["cpu_hours"] < full["cpu_hours_at_most"]
    assert quick["cpu_hours"] < full["cpu_hours"] / 10
    assert not list(Path().iterdir())
    nn.simulate(Torus(0.8), 2, [20, 40, 80, 160, 320, 640, 1280], target_rse=0.005, store="a.zarr")
    assert "follows the law" in nnscale("fit", "a.zarr")[1]
    (free,) = json.loads(nnscale("fit", "a.zarr", "--limit", "free", "--json")[1])["fits"]
    assert free["fitted_limit"] == pytest.approx(0.34, abs=1e-4)
