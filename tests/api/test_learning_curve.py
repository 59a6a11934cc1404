import itertools
import time

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from commands import assert_same_stores
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, awkward_points

import nnscale_dask as nn
from nnscale_dask.curves.exact import levels, subsets, tallies
from nnscale_dask.curves.rows import labelled_points
from nnscale_dask.curves.target import Classes


def enumerated_error(points, labels, size, k, p=2):
    """Every test row, every training subset, and every choice among the rows tied for the last votes."""
    distances, losses = all_distances(points, points, p), []
    for row in range(len(labels)):
        for subset in itertools.combinations(np.delete(np.arange(len(labels)), row), size):
            edge = sorted(distances[row, list(subset)])[k - 1]
            inner = [other for other in subset if distances[row, other] < edge]
            tied = [other for other in subset if distances[row, other] == edge]
            tallies = [
                np.bincount(labels[[*inner, *rest]], minlength=9)
                for rest in itertools.combinations(tied, k - len(inner))
            ]
            losses.append(
                1
                - np.mean(
                    [(tally[labels[row]] == tally.max()) / np.sum(tally == tally.max()) for tally in tallies]
                )
            )
    return np.mean(losses)


def gaussian_table(n_rows, n_features=2, seed=0):
    return nn.problems.GaussianPair().sample(np.random.default_rng(seed), n_rows, n_features)


@pytest.mark.slow
def test_the_worked_example():
    curve = nn.learning_curve(
        [0, 0, 1, 2, 2, 3, 5, 6], list("AAABABCC"), ["1-NN", "2-NN", "3-NN"], range(1, 8)
    )
    expected = [
        [5 / 7, 47 / 84, 19 / 40, 95 / 224, 87 / 224, 81 / 224, 11 / 32],
        [np.nan, 5 / 7, 337 / 560, 589 / 1120, 107 / 224, 99 / 224, 13 / 32],
        [np.nan, np.nan, 151 / 210, 625 / 1008, 241 / 432, 59 / 112, 9 / 16],
    ]
    np.testing.assert_allclose(curve.error[:, 0], expected, atol=1e-14)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 6),
    n_classes=st.integers(2, 5),
    span=st.sampled_from([1, 2, 3, 50]),
    p=st.sampled_from([1, 2]),
)
def test_small_tied_tables_equal_enumeration(seed, k, n_classes, span, p):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(span, size=(8, 2)), np.append([0, 1], rng.integers(n_classes, size=6))
    sizes = sorted({k, min(k + 2, 7), 7})
    curve = nn.learning_curve(points / 10 + 0.7, labels, f"{k}-NN(p={p})", sizes)
    assert curve.error.values.ravel() == pytest.approx(
        [enumerated_error(points, labels, size, k, p) for size in sizes]
    )


@pytest.mark.parametrize(("k", "seed"), [(3, 0), (3, 1), (4, 2)])
def test_votes_split_among_many_classes_equal_enumeration(k, seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(3, size=(10, 2)), rng.permutation(np.arange(10) % 8)
    curve = nn.learning_curve(points, labels, f"{k}-NN", [k, 6, 9])
    assert curve.error.values.ravel() == pytest.approx(
        [enumerated_error(points, labels, m, k) for m in (k, 6, 9)]
    )


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.slow
def test_short_rank_lists_equal_whole_ones(kind, monkeypatch):
    points = awkward_points(kind, 900, 3)
    labels = np.random.default_rng(1).integers(3, size=900) * (points[:, 0] > -0.5)
    monkeypatch.setattr(tallies, "_MOST_EXACT_STEPS", np.inf)
    whole = nn.learning_curve(points, labels, ["1-NN", "4-NN"], [4, 90, 400, 899])
    monkeypatch.setattr(levels, "WHOLLY_EXACT_ROWS", 0)
    short = nn.learning_curve(points, labels, ["1-NN", "4-NN"], [4, 90, 400, 899])
    assert short.is_exact.values.tolist() == [False, True, True, True]
    np.testing.assert_allclose(short.error[..., 1:], whole.error[..., 1:], atol=1e-6, rtol=0)
    np.testing.assert_allclose(short.error_se[..., 1:], whole.error_se[..., 1:], atol=1e-5, rtol=0)
    assert (abs(short.error - whole.error) <= 3 * short.error_se).all()


@pytest.mark.parametrize("rule", ["1-NN", "3-NN"])
def test_the_jackknife_drops_rows_from_both_roles(rule):
    points, labels = awkward_points("ties", 60, 2), np.random.default_rng(0).integers(3, size=60)
    order = labelled_points(points, Classes.of(labels), 0).rows
    kept = [np.delete(order, np.s_[group::20]) for group in range(20)]
    replicates = [nn.learning_curve(points[rows], labels[rows], rule, 10).error.item() for rows in kept]
    assert nn.learning_curve(points, labels, rule, 10).error_se.item() == pytest.approx(
        np.sqrt(19 * np.var(replicates))
    )


@pytest.mark.slow
def test_curves_are_unbiased_and_their_intervals_cover():
    sizes = [3, 30, 200, 2000]
    curves = [nn.learning_curve(*gaussian_table(2500, seed=seed), n_samples=sizes) for seed in range(60)]
    errors, ses = (
        np.array([curve[name].values.ravel() for curve in curves]) for name in ("error", "error_se")
    )
    misses = errors - nn.theory.exact_error(nn.problems.GaussianPair(), 2, sizes)
    assert (abs(misses.mean(axis=0)) < 3.5 * errors.std(axis=0) / 60**0.5).all()
    assert np.mean(abs(misses) < 2.09 * ses) > 0.91
    assert (ses.mean(axis=0) < 1.7 * errors.std(axis=0)).all()


@pytest.mark.slow
def test_row_order_class_names_containers_and_workers_change_no_bit(client):
    points, labels = awkward_points("ties", 3000, 3), np.random.default_rng(0).integers(3, size=3000)
    expected = nn.learning_curve(points, labels)
    order, names = np.random.default_rng(1).permutation(3000), np.array(["z", "NA", "m"])
    renamed = nn.learning_curve(pd.DataFrame(points[order]), pd.Series(names[labels[order]]))
    xr.testing.assert_identical(
        expected, renamed.sel({"class": names}).assign_coords({"class": expected["class"]})
    )
    xr.testing.assert_identical(
        expected, nn.learning_curve(da.from_array(points, 700), da.from_array(labels, 500))
    )


def test_a_store_resumes(tmp_path):
    table = gaussian_table(5000)
    curve = nn.learning_curve(*table, store=tmp_path / "whole.zarr")
    nn.learning_curve(*table, store=tmp_path / "parts.zarr")
    zarr.open_array(tmp_path / "parts.zarr/units/losses")[1] = np.nan
    nn.learning_curve(*table, store=tmp_path / "parts.zarr", n_jobs=1)
    assert_same_stores(tmp_path / "whole.zarr", tmp_path / "parts.zarr")
    xr.testing.assert_identical(curve, xr.open_zarr(tmp_path / "whole.zarr").load())
    assert all(variable.attrs["long_name"] for variable in curve.variables.values())
    with pytest.raises(ValueError, match="its input has changed"):
        nn.learning_curve(*gaussian_table(5000, seed=1), store=tmp_path / "whole.zarr")


class TestFaultsOfOtherTools:
    @pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
    def test_a_tie_counts_half_in_either_row_order(self, order):
        points, labels = np.array([-1, 1, 0])[order], np.array(["a", "b", "a"])[order]
        assert nn.learning_curve(points, labels, n_samples=2).error.item() == pytest.approx((0 + 1 + 0.5) / 3)

    def test_duplicates_leave_the_dimension_alone(self):
        points = np.random.default_rng(0).random((200, 2))
        points = np.vstack([points, points[:40]])
        assert nn.learning_curve(points, points[:, 0] > 0.5).intrinsic_dimension.item() == pytest.approx(
            2, abs=0.25
        )

    def test_a_sorted_file_trains_on_both_classes(self):
        points = np.append(np.arange(20), np.arange(100, 120))
        assert nn.learning_curve(points, points > 50, n_samples=10).error.item() < 1e-3


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1] * 30, {}, "nothing to predict"),
        (np.linspace(0, 1, 30), {}, "looks continuous"),
        ([2.5] * 30, {"score": "rmse"}, "nothing to predict"),
        (["a", "b"] * 15, {"score": "mae"}, "holds words"),
        ([*range(29), np.nan], {"score": "rmse"}, "no finite number in row 29"),
        ([0, 1] * 14, {}, "one value per"),
        ([0, 1] * 15, {"n_samples": [30]}, "at most 29"),
        ([0, 1] * 15, {"rules": "30-NN"}, "k can be at most 29"),
        ([0, 1] * 15, {"rules": "parzen"}, "fixed k"),
    ],
)
def test_bad_input_is_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        nn.learning_curve(np.arange(30), labels, **options)


def enumerated_by_group(points, labels, groups, size, k=1):
    """Each row's mean loss over every choice of other groups. For k = 1, tied groups share the vote evenly."""
    distances, losses = all_distances(points, points), []
    for row, own in enumerate(groups):
        of_row = []
        for chosen in itertools.combinations(set(groups) - {own}, size):
            rows = np.flatnonzero(np.isin(groups, chosen))
            if k == 1:
                nearest = rows[distances[row, rows] == distances[row, rows].min()]
                wrong = pd.Series(labels[nearest] != labels[row]).groupby(groups[nearest]).mean()
                of_row.append(wrong.mean())
            else:
                votes = np.bincount(labels[rows[distances[row, rows].argsort()[:k]]], minlength=9)
                of_row.append(1 - (votes[labels[row]] == votes.max()) / np.sum(votes == votes.max()))
        losses.append(np.mean(of_row))
    return np.array(losses)


@pytest.mark.parametrize("route", ["scan", "lists"])
@pytest.mark.parametrize("span", [2, 4, 1000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_grouped_curves_equal_enumeration(monkeypatch, route, span, seed):
    if route == "lists":
        monkeypatch.setattr(subsets, "_SCANNED_SHARE", 0)
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(6), rng.integers(1, 6, 6)))
    points, labels = rng.integers(span, size=(len(groups), 2)), rng.permutation(np.arange(len(groups)) % 3)
    curve = nn.learning_curve(points, labels, n_samples=range(1, 6), groups=[f"g{group}" for group in groups])
    losses = np.array([enumerated_by_group(points, labels, groups, size) for size in range(1, 6)])
    by_class = np.array([losses[:, labels == label].mean(axis=1) for label in range(3)]).T
    np.testing.assert_allclose(curve.error[0, 0], losses.mean(axis=1), atol=1e-12)
    np.testing.assert_allclose(curve.class_error[0, 0], by_class, atol=1e-12)
    np.testing.assert_allclose(curve.balanced_error[0, 0], by_class.mean(axis=1), atol=1e-12)
    assert curve.is_exact.all()


def test_short_lists_of_groups_equal_a_scan_and_ignore_their_names(monkeypatch):
    rng = np.random.default_rng(0)
    groups = rng.integers(1500, size=4000)
    points = rng.normal(size=(1500, 2)).round(1)[groups] + rng.normal(size=(4000, 2)).round(1)
    labels = points[:, 0] + rng.normal(size=4000) > 0
    listed = nn.learning_curve(points, labels, n_samples=[20, 700], groups=groups)
    xr.testing.assert_identical(
        listed, nn.learning_curve(points[::-1], labels[::-1], n_samples=[20, 700], groups=-groups[::-1])
    )
    for share in (0, 10**6):
        monkeypatch.setattr(subsets, "_SCANNED_SHARE", share)
        other = nn.learning_curve(points, labels, n_samples=[20, 700], groups=groups)
        xr.testing.assert_allclose(listed, other, rtol=1e-9)


@pytest.mark.parametrize("score", ["error", "balanced"])
def test_the_jackknife_drops_whole_groups(score):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), rng.integers(3, 9, 12))
    points, labels = rng.normal(size=(len(groups), 2)), rng.choice(3, len(groups), p=[0.6, 0.3, 0.1])

    def curve(rows):
        return nn.learning_curve(points[rows], labels[rows], n_samples=5, groups=groups[rows], score=score)

    replicates = [curve(groups != group).error.item() for group in range(12)]
    assert curve(groups >= 0).error_se.item() == pytest.approx(np.sqrt(11 * np.var(replicates)))


def test_class_errors_equal_brute_force_for_exact_and_drawn_votes():
    points, labels = awkward_points("normal", 400, 3), np.random.default_rng(0).integers(4, size=400) % 3
    curve = nn.learning_curve(points, labels, ["1-NN", "2-NN", "25-NN"], 399, score="balanced")
    order = (all_distances(points, points) + np.diag([np.inf] * 400)).argsort(axis=1)
    for rule, k in enumerate((1, 2, 25)):
        votes = np.eye(3)[labels[order[:, :k]]].sum(axis=1)
        is_top = votes == votes.max(axis=1, keepdims=True)
        losses = pd.Series(1 - is_top[np.arange(400), labels] / is_top.sum(axis=1))
        np.testing.assert_allclose(curve.class_error[rule, 0, 0], losses.groupby(labels).mean())
        assert curve.error[rule].item() == pytest.approx(losses.groupby(labels).mean().mean())
        assert curve.plain_error[rule].item() == pytest.approx(losses.mean())
    assert (curve.is_sampled.values.tolist(), curve.is_exact.item()) == ([False, False, True], False)


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.slow
def test_drawn_votes_are_unbiased_and_add_little_noise(monkeypatch, kind):
    points = awkward_points(kind, 300, 2)
    labels = (points[:, 0] >= np.median(points[:, 0])) * np.random.default_rng(1).integers(3, size=300)
    monkeypatch.setattr(tallies, "_MOST_EXACT_STEPS", np.inf)
    exact = nn.learning_curve(points, labels, "4-NN", [4, 30, 150, 299])
    monkeypatch.setattr(tallies, "_MOST_EXACT_STEPS", 0)
    monkeypatch.setattr(levels, "_DRAWN_VOTES", 0)
    drawn = np.array(
        [nn.learning_curve(points, labels, "4-NN", exact.n_samples, rng=seed).error for seed in range(30)]
    )
    assert exact.is_exact.all()
    assert (abs(drawn.mean(axis=0) - exact.error) <= 3.5 * drawn.std(axis=0) / 30**0.5 + 1e-12).all()
    assert (drawn.std(axis=0)[..., 1:] < 0.5 * exact.error_se[..., 1:]).all()


def test_drawn_votes_on_groups_are_unbiased():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(7), rng.integers(3, 8, 7))
    points, labels = rng.normal(size=(7, 2))[groups] + rng.normal(size=(len(groups), 2)), groups % 3
    drawn = np.array(
        [
            nn.learning_curve(points, labels, "3-NN", [1, 3, 6], groups=groups, rng=seed).error[0, 0]
            for seed in range(20)
        ]
    )
    exact = [enumerated_by_group(points, labels, groups, size, 3).mean() for size in (1, 3, 6)]
    assert (abs(drawn.mean(axis=0) - exact) <= 3.5 * drawn.std(axis=0) / 20**0.5 + 1e-12).all()


@pytest.mark.slow
def test_the_intervals_of_drawn_votes_cover():
    sizes = [40, 200, 799]
    curves = [nn.learning_curve(*gaussian_table(800, seed=seed), "31-NN", sizes) for seed in range(80)]
    errors, ses = (
        np.array([curve[name].values.ravel() for curve in curves]) for name in ("error", "error_se")
    )
    ratios = ses.mean(axis=0) / errors.std(axis=0)  # Each is known to 8%.
    assert ((ratios > 0.8) & (ratios < 1.6)).all(), ratios


@pytest.mark.slow
@pytest.mark.parametrize(("n_classes", "k"), [(2, 3), (6, 5), (18, 2), (18, 5), (40, 3)])
def test_no_table_is_much_slower_for_being_summed_exactly(n_classes, k):
    """The costliest exact table is held against a drawn one of 2,000 rows. It once took 60 times as long."""

    def timed(n_rows):
        start = time.process_time()
        table = awkward_points("normal", n_rows, 3), np.arange(n_rows) % n_classes
        return nn.learning_curve(*table, f"{k}-NN", n_jobs=1).is_sampled.item(), time.process_time() - start

    largest = int(0.98 * (tallies._MOST_EXACT_STEPS / tallies._steps_of_a_rank(k, n_classes)) ** 0.5)
    timed(2 * n_classes + 9), timed(1000)  # They load the kernels.
    (is_small_drawn, small), (is_large_drawn, large) = timed(largest), timed(2000)
    assert (is_small_drawn, is_large_drawn) == (False, True)
    assert small < 10 * large


def test_the_largest_k_on_tied_rows():
    points = np.repeat([0.0, 1.0], 1000)
    assert nn.learning_curve(points, points > 0, "499-NN", [1500, 1999]).error.values.tolist() == [[[0, 0]]]


def test_long_ties_give_the_same_curve_by_either_route(monkeypatch):
    rng = np.random.default_rng(0)
    points, labels = (
        np.hstack([np.eye(40)[rng.integers(40, size=2200)] for _ in range(3)]),
        rng.integers(2, size=2200),
    )
    scanned = nn.learning_curve(points, labels, n_samples=[300, 2199])
    monkeypatch.setattr("nnscale_dask.curves.exact.ranks.Ranker.can_scan", False)
    xr.testing.assert_allclose(scanned.error, nn.learning_curve(points, labels, n_samples=[300, 2199]).error)
