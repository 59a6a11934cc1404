import itertools

import numpy as np
import pytest
from reference_values import GAUSSIAN, TORUS
from scipy import integrate, special, stats

from nnscale_dask import theory
from nnscale_dask.kernels.losses.expected_votes import expected_wins
from nnscale_dask.problems import (
    Cube,
    Embedded,
    GaussianMixture,
    GaussianPair,
    IdenticalClasses,
    NoiseFeatures,
    Step,
    Torus,
)
from nnscale_dask.theory.election import elect, elect_with_one_other


def test_the_papers_constants():
    assert theory.bayes_error(GaussianPair()) == pytest.approx(special.erfc(0.5**0.5) / 2, abs=1e-12)
    limits = [theory.error_limit(GaussianPair(), n_neighbors=k) for k in (1, 3, 5)]
    assert limits == pytest.approx([0.2247997546033, 0.1915387136528, 0.1801849469835], abs=1e-12)


@pytest.mark.parametrize(("mu", "sigma", "prior"), [(0.5, 1, 0.3), (6, 2, 0.9), (1e-3, 1e-3, 0.01)])
def test_limits_against_adaptive_quadrature(mu, sigma, prior):
    def joint(x):
        return prior * stats.norm.pdf(x, mu / sigma), (1 - prior) * stats.norm.pdf(x, -mu / sigma)

    limit = integrate.quad(lambda x: 2 * np.prod(joint(x)) / sum(joint(x)), -12, 12, epsabs=1e-13)[0]
    boundary = np.log((1 - prior) / prior) * sigma / (2 * mu)
    bayes = integrate.quad(lambda x: min(joint(x)), -12, 12, points=[boundary], epsabs=1e-13)[0]
    problem = GaussianPair(mu, sigma, prior)
    assert (theory.error_limit(problem), theory.bayes_error(problem)) == pytest.approx(
        (limit, bayes), abs=1e-11
    )


def enumerated_wins(laws):
    k, n_classes = laws.shape
    wins = np.zeros(n_classes)
    for labels in itertools.product(range(n_classes), repeat=k):
        counts = np.bincount(labels, minlength=n_classes)
        leads = counts == counts.max()
        wins += laws[np.arange(k), labels].prod() * leads / leads.sum()
    return wins


@pytest.mark.parametrize(("k", "n_classes"), [(1, 3), (2, 2), (5, 2), (4, 3), (3, 5), (6, 4)])
def test_elections_against_enumeration(k, n_classes):
    laws = np.random.default_rng(k).dirichlet(np.ones(n_classes), k + 1)
    assert expected_wins(laws[None, :k])[0] == pytest.approx(enumerated_wins(laws[:k]))
    assert elect(laws[:1], k)[0] == pytest.approx(enumerated_wins(laws[[0] * k]))
    assert elect_with_one_other(laws[:1], laws[1:2], k)[0] == pytest.approx(
        enumerated_wins(laws[[0] * (k - 1) + [1]])
    )


@pytest.mark.slow
def test_a_large_election_tends_to_the_bayes_rule():
    problem = Torus(0.8, n_classes=3)
    limits = [theory.error_limit(problem, n_neighbors=k) for k in (1, 10, 150)]
    assert limits[0] == pytest.approx(1 - (1 + 0.32) / 3)
    assert limits[0] > limits[1] > limits[2] > theory.bayes_error(problem) > limits[2] - 0.005
    low, high = theory.cover_hart_bounds(theory.bayes_error(problem), 3)
    assert low < limits[0] < high


@pytest.mark.parametrize(("key", "errors"), GAUSSIAN.items())
@pytest.mark.slow
def test_exact_gaussian_errors(key, errors):
    mu, prior, n_features, k = key
    found = theory.exact_error(GaussianPair(3 * mu, 3, prior), n_features, list(errors), k)
    assert found == pytest.approx(list(errors.values()), abs=1e-10)


@pytest.mark.parametrize(("key", "errors"), TORUS.items())
def test_exact_torus_errors(key, errors):
    ripple, n_features, k = key
    found = theory.exact_error(Embedded(Torus(0.8, ripple), n_features), 9, list(errors), k)
    assert found == pytest.approx(list(errors.values()), abs=1e-10)


def test_exact_error_on_the_interval():
    sizes = np.array([1, 2, 10, 1000])
    excess = (3 * sizes + 5) / (2 * (sizes + 1) * (sizes + 2) * (sizes + 3))
    assert theory.exact_error(Cube(), 1, sizes) == pytest.approx(1 / 3 + excess, abs=1e-11)


@pytest.mark.parametrize(
    ("problem", "n_features", "k", "expected"),
    [
        (GaussianPair(), 3, 1, 0.3278618378335),
        (GaussianPair(2, 2), 16, 5, 0.0586443673661),
        (GaussianPair(0.5, 1, 0.3), 6, 3, 0.1064257526584),
        (GaussianMixture([[0.6, 0.8], [-0.6, -0.8]]), 4, 1, 0.2338424939264),
        (NoiseFeatures(GaussianPair(), 2), 5, 1, 0.1950203122376),
        (Embedded(GaussianPair(), 3), 10, 1, 0.3278618378335),
        (Torus(0.8, -0.5), 2, 1, 1.04139864184),
        (Torus(0.8, 8 / 17), 2, 1, 0),
        (Torus(0.8, 0.8), 4, 3, -0.4597797766944),
        (Cube(), 2, 1, 1 / np.pi),
        (Cube(), 8, 1, 0.120826302406),
        (IdenticalClasses(0.3), 2, 3, 0),
    ],
)
def test_coefficients(problem, n_features, k, expected):
    assert theory.coefficient(problem, n_features, k) == pytest.approx(expected, abs=1e-7)


def test_many_class_coefficient_is_the_limit_of_the_exact_excess():
    problem = Torus(0.8, 0.3, n_classes=3)
    excess = theory.exact_error(problem, 2, 10**6, 4) - theory.error_limit(problem, 2, 4)
    assert excess * 10**6 == pytest.approx(theory.coefficient(problem, 2, 4), rel=1e-4)


@pytest.mark.parametrize(("problem", "n_features"), [(GaussianPair(), 1), (GaussianPair(), 2), (Step(), 3)])
def test_missing_coefficients_are_named(problem, n_features):
    with pytest.raises(theory.NoCoefficientError, match="No coefficient exists"):
        theory.coefficient(problem, n_features)


def test_exact_error_refuses_a_wrapping_ball():
    with pytest.raises(ValueError, match="wraps"):
        theory.exact_error(Torus(0.8), 8, [10])


def test_mise_and_sample_size():
    assert theory.parzen_mise(GaussianPair(), 5, [100, 10_000], 0.5) == pytest.approx(
        [0.000649219095611, 9.062818943104e-05], rel=1e-10
    )
    assert theory.sample_size(-0.5, 0.005, 4) == pytest.approx(10_000)
