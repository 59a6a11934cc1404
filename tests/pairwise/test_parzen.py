import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DATA_KINDS, awkward_points, brute_log_density
from scipy.stats import qmc

import nnscale_dask as nn

WINDOWS = ["gaussian", "hypercube", "epanechnikov"]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-9)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    kind=st.sampled_from(DATA_KINDS),
    n_rows=st.sampled_from([4, 33, 700, 2500]),
    n_features=st.sampled_from([1, 2, 5, 30, 70]),
    window=st.sampled_from(WINDOWS),
    bandwidth=st.sampled_from([0.01, 0.3, 2.0, 50.0]),
    per_feature=st.booleans(),
    weighted=st.booleans(),
    leaves_one_out=st.booleans(),
)
def test_sums_equal_brute_force(
    kind, n_rows, n_features, window, bandwidth, per_feature, weighted, leaves_one_out
):
    rng, points = np.random.default_rng(n_rows), awkward_points(kind, n_rows + 60, n_features)
    reference, queries = points[60:], None if leaves_one_out and n_rows < 1000 else points[:60]
    bandwidth *= rng.uniform(0.3, 3, n_features) if per_feature else 1
    weights = np.exp(20 * rng.standard_normal(n_rows)) * (np.arange(n_rows) % 3 != 2) if weighted else None
    labels = np.array(["b", "a", "a"])[np.arange(n_rows) % 3]
    labels[0] = "c"
    found = nn.parzen_log_density(reference, queries, bandwidth, window, weights=weights)
    assert_close(found, brute_log_density(reference, queries, bandwidth, window, weights))
    found = nn.parzen_log_density(
        reference, queries, bandwidth, window, weights=weights, labels=labels, scales=[4, 0.5]
    )
    assert_close(
        found[:, 0, 0], brute_log_density(reference, queries, 4 * bandwidth, window, weights, labels == "a")
    )
    assert_close(
        found[:, 1, 2], brute_log_density(reference, queries, bandwidth / 2, window, weights, labels == "c")
    )


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("n_features", [1, 2, 3, 4])
def test_windows_integrate_to_one(window, n_features):
    bandwidth = np.linspace(0.5, 2, n_features)
    half = bandwidth * (5 if window == "gaussian" else 1.1)
    nodes = (2 * qmc.Sobol(n_features, seed=0).random_base2(18) - 1) * half
    density = np.exp(nn.parzen_log_density(np.zeros((1, n_features)), nodes, bandwidth, window))
    assert density.mean() * np.prod(2 * half) == pytest.approx(1, abs=0.01)


def test_threads_and_other_queries_change_no_bit():
    points = awkward_points("normal", 6000, 2)
    together = nn.parzen_log_density(points, points, 0.05, n_jobs=3)
    np.testing.assert_array_equal(together[:7], nn.parzen_log_density(points, points[:7], 0.05, n_jobs=1))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_unit(scale):
    points = awkward_points("normal", 200, 3)
    expected = nn.parzen_log_density(points, None, 0.4) - 3 * np.log(scale)
    assert_close(nn.parzen_log_density(points * scale, None, 0.4 * scale), expected)


@pytest.mark.parametrize(
    ("reference", "query", "bandwidth", "expected"),
    [
        (np.indices((10, 10)).reshape(2, -1).T, [4.5, 4.5], 0.05, -99.06528834),
        ([[0, 5], [1, 5], [3, 5]], [1, 5], 1, -2.38153244),
        ([[0], [1]], [60], 1, -1742.11208571),
    ],
    ids=["between narrow windows", "in a subspace", "past underflow"],
)
def test_faults_of_other_tools(reference, query, bandwidth, expected):
    assert nn.parzen_log_density(reference, [query], bandwidth)[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "bandwidth must be positive"),
        ({"bandwidth": [1, np.nan]}, "bandwidth must be positive"),
        ({"bandwidth": [1, 2, 3]}, "one per feature"),
        ({"scales": [1, -1]}, "scales must be positive"),
        ({"window": "box"}, "Unknown window"),
        ({"weights": [1, -1, 1]}, "row 1 has -1"),
        ({"weights": [0, 0, 1]}, "no reference row with a weight"),
        ({"labels": [1, 2]}, "one value per reference row"),
        ({"labels": [1, np.nan, 2]}, "missing values"),
        ({"labels": [1, 2, 3], "classes": [1, 2]}, "Row 2 has the label 3"),
        ({"queries": [[0, np.inf]]}, "queries has inf in row 0"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        nn.parzen_log_density([[0, 1], [1, 1], [2, 0]], **options)


@pytest.mark.parametrize("offset", [0, 30, 1e3, 1e9])
@pytest.mark.parametrize("bandwidth", [0.3, np.linspace(1, 3, 60)], ids=["one width", "a width each"])
def test_wide_rows_keep_their_digits_far_from_the_origin_and_in_the_tails(offset, bandwidth):
    points = awkward_points("normal", 707, 60) + offset
    queries = points[700:] * np.array([1, 1, 1, 1, 1, 10, 1e4])[:, None]
    found = nn.parzen_log_density(points[:700], queries, bandwidth)
    np.testing.assert_allclose(found, brute_log_density(points[:700], queries, bandwidth), 1e-12, 1e-9)
    alone = [nn.parzen_log_density(points[:700], query[None], bandwidth)[0] for query in queries]
    np.testing.assert_array_equal(found, alone)
