"""Theory on problems that nobody shaped for it: ill-conditioned mixtures, and users' own classes."""

import numpy as np
import pytest
from scipy import stats

import nnscale_dask as nn
from benchmarks.studies.fits import Own
from nnscale_dask import theory
from nnscale_dask.problems import (
    Cube,
    GaussianMixture,
    GaussianPair,
    LabelNoise,
    Step,
    StudentPair,
    Torus,
)
from nnscale_dask.problems.agreement import check_agreement
from nnscale_dask.theory.coefficients import find_coefficient
from nnscale_dask.theory.limits import find_limit
from nnscale_dask.theory.shape import shape_of


@pytest.mark.parametrize("seed", range(6))
def test_a_linear_map_leaves_the_limit_unchanged(seed):
    rng, n = np.random.default_rng(seed), 2 + seed % 2
    means, factors = rng.normal(size=(3, n)), np.eye(n) + 0.2 * rng.normal(size=(3, n, n))
    left, right = stats.ortho_group.rvs(n, 2, rng)
    linear = left @ np.diag(np.geomspace(1, 10.0 ** (2 + seed % 3), n)) @ right
    limits = [
        find_limit(GaussianMixture(means @ by.T, (by @ factors) @ (by @ factors).mT, classes=[0, 1, 0]), n, 1)
        for by in (np.eye(n), linear)
    ]
    (before, before_se), (after, after_se) = limits
    assert abs(after - before) < 1e-5 + 4 * np.hypot(before_se, after_se)


@pytest.mark.parametrize("correlation", [0.99, 0.999])
def test_correlated_gaussians_have_the_papers_limit(correlation):
    covariance = (1 - correlation) * np.eye(3) + correlation
    mean = np.array([1, -1, 0]) * np.sqrt((1 - correlation) / 2)  # One Mahalanobis unit from the origin.
    problem = GaussianMixture([mean, -mean], [covariance] * 2)
    assert theory.error_limit(problem, 3) == pytest.approx(0.2247997546, abs=1e-5)


@pytest.mark.parametrize(("n", "expected"), [(1, 10.291), (2, 1.1733)])
def test_a_narrow_class_inside_a_wide_one_has_a_coefficient(n, expected):
    problem = GaussianMixture(np.zeros((2, n)), [1, 4])
    assert theory.coefficient(problem, n) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("problem", "n", "k"),
    [(GaussianPair(), 5, 1), (GaussianPair(), 4, 3), (Cube(), 2, 1), (Torus(0.8, -0.5), 2, 1)],
)
def test_a_users_problem_gets_the_coefficient_from_its_methods(problem, n, k):
    own = Own(problem)
    found = find_coefficient(own, n, k, 2.0, shape_of(own, n))
    expected = theory.coefficient(problem, n, k)
    assert abs(found.value - expected) < 4 * found.standard_error + 1e-3 * abs(expected)
    assert found.standard_error < 0.02 * abs(expected)


@pytest.mark.parametrize(
    ("problem", "n", "reason"),
    [(GaussianPair(), 1, "tails"), (GaussianPair(), 2, "tails"), (Step(), 2, "jumps")],
)
def test_a_users_problem_has_no_coefficient_where_none_exists(problem, n, reason):
    with pytest.raises(theory.NoCoefficientError, match=reason):
        theory.coefficient(Own(problem), n)


class NoisyLabels(Own):
    def sample(self, rng, n_samples, n_features):
        points, classes = self.hidden.sample(rng, n_samples, n_features)
        return points, np.where(rng.random(n_samples) < 0.05, 1 - classes, classes)


class WideDensity(Own):
    def density(self, points):
        return GaussianPair(sigma=1.2).density(points)


class UnscaledDensity(Own):
    def density(self, points):
        return 2 * self.hidden.density(points)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (NoisyLabels, "NoisyLabels.posterior disagrees"),
        (WideDensity, "WideDensity.density disagrees"),
        (UnscaledDensity, "UnscaledDensity.density integrates to about (2|1.9)"),
    ],
)
def test_methods_that_disagree_are_refused_by_name_before_any_work(kind, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        nn.simulate(kind(GaussianPair()), 2, [10, 100], store=tmp_path / "study.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "problem",
    [
        GaussianPair(),
        GaussianPair(4, 0.5, 0.01),
        Cube(),
        Torus(0.8),
        Step(),
        StudentPair(),
        LabelNoise(Cube()),
    ],
)
@pytest.mark.parametrize("n", [1, 3, 20])
def test_methods_that_agree_pass(problem, n):
    assert check_agreement(Own(problem), n) is None


@pytest.mark.parametrize(
    ("problem", "rule", "n", "expected"),
    [
        (Cube(), "parzen-density", 1, -0.2),
        (Step(), "1-NN", 2, -0.5),
        (GaussianPair(), "sqrt-NN", 8, -0.5),
        (GaussianPair(prior=0.3), "1-NN", 8, -0.25),
    ],
)
def test_the_theoretical_exponent_allows_for_walls_jumps_and_symmetry(problem, rule, n, expected):
    study = nn.simulate(problem, n, [30, 60], rule, target_rse=0.5)
    assert study.exponent_theory.item() == pytest.approx(expected)


def test_label_noise_shrinks_the_papers_constants_by_a_known_factor():
    noisy, factor = LabelNoise(GaussianPair(), 0.1), (1 - 2 * 0.1) ** 2
    limit, limit_se = find_limit(noisy, 3, 1)
    assert abs(limit - (0.5 - factor * (0.5 - 0.2247997546))) < 4 * limit_se
    found = find_coefficient(noisy, 3, 1, 2.0, shape_of(noisy, 3))
    assert abs(found.value - factor * 0.327862) < 4 * found.standard_error


def test_student_classes_have_scipys_density_and_a_coefficient_in_the_plane():
    problem, points = StudentPair(0.7, 8, 0.3), np.random.default_rng(0).normal(0, 5, (20, 3))
    first, second = (stats.multivariate_t([mu, 0, 0], df=8).pdf(points) for mu in (0.7, -0.7))
    np.testing.assert_allclose(problem.joint(points), [0.3 * first, 0.7 * second])
    assert theory.coefficient(StudentPair(1, 8), 2) < 0
