"""The curve of a target of numbers, against enumeration and against repeated draws."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, awkward_points

import nnscale_dask as nn
from nnscale_dask.curves.exact import levels, subsets
from nnscale_dask.curves.rows import labelled_points
from nnscale_dask.curves.target import Numbers


def losses_over_tie_orders(distances, residuals, k):
    edge = np.sort(distances)[k - 1]
    inner, tied = residuals[distances < edge], residuals[distances == edge]
    misses = np.array([inner.sum() + sum(rest) for rest in itertools.combinations(tied, k - len(inner))]) / k
    return np.mean(misses**2), np.mean(abs(misses))


def enumerated(points, values, size, k, p=2, groups=None):
    """The MSE and MAE over every test row, every choice of other groups, and every order of tied rows."""
    groups = np.arange(len(values)) if groups is None else groups
    distances, losses = all_distances(points, points, p), []
    for row, own in enumerate(groups):
        for chosen in itertools.combinations(set(groups) - {own}, size):
            rows = np.flatnonzero(np.isin(groups, chosen))
            residuals = values[rows] - values[row]
            if k == 1:  # Tied groups share the vote evenly, and so do a group's tied rows.
                is_nearest = distances[row, rows] == distances[row, rows].min()
                of_groups = [
                    residuals[is_nearest & (groups[rows] == one)] for one in set(groups[rows[is_nearest]])
                ]
                losses.append(np.mean([[np.mean(one**2), np.mean(abs(one))] for one in of_groups], axis=0))
            else:
                losses.append(losses_over_tie_orders(distances[row, rows], residuals, k))
    return np.mean(losses, axis=0)


def curve_of(*arguments, **options):
    return nn.learning_curve(*arguments, **{"score": "rmse", "n_jobs": 1} | options)


def both_losses(curve):
    """(MSE or MAE, size), of the first rule."""
    return np.array([curve.error[0, 0] ** 2, curve.absolute_error[0, 0]])


def assert_unbiased(drawn, exact):
    assert (abs(drawn.mean(axis=0) - exact) <= 3.5 * drawn.std(axis=0) / len(drawn) ** 0.5 + 1e-12).all()


def noisy_wave(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.random((n_rows, 2))
    return points, np.cos(2 * np.pi * points).sum(axis=1) + 0.5 * rng.normal(size=n_rows)


def test_the_worked_example():
    table = np.arange(12) // 2, [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]
    curve = curve_of(*table, ["1-NN", "3-NN"], 6)
    np.testing.assert_allclose(curve.error.values.ravel() ** 2, [10.71248196, 8.13181417], atol=1e-8)
    assert curve.absolute_error[0].item() == pytest.approx(2.88771645, abs=1e-8)
    drawn = [curve_of(*table, "3-NN", 6, score="mae", rng=seed).error.item() for seed in range(12)]
    assert_unbiased(np.array(drawn), 2.31989538)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 6),
    span=st.sampled_from([1, 2, 3, 50]),
    p=st.sampled_from([1, 2]),
)
def test_small_tied_tables_equal_enumeration_at_every_size(seed, k, span, p):
    rng = np.random.default_rng(seed)
    points, values = rng.integers(span, size=(8, 2)), np.append([0, 1], rng.standard_t(2, 6).round(seed % 3))
    curve = curve_of(points / 10 + 0.7, values, f"{k}-NN(p={p})", range(k, 8))
    exact = np.transpose([enumerated(points, values, size, k, p) for size in range(k, 8)])
    n_exact = 2 if k == 1 else 1
    np.testing.assert_allclose(both_losses(curve)[:n_exact], exact[:n_exact], rtol=1e-11, atol=1e-13)
    assert curve.is_exact.all()


def test_many_rows_on_few_points_equal_all_their_pairs():
    rng = np.random.default_rng(0)
    points, values = rng.integers(3, size=900), rng.exponential(size=900).round(1)
    is_twin = (points == points[:, None]) & ~np.eye(900, dtype=bool)
    gaps = values - values[:, None]
    exact = [np.mean(own, axis=1, where=is_twin).mean() for own in (gaps**2, abs(gaps))]
    np.testing.assert_allclose(both_losses(curve_of(points, values, "1-NN", 899))[:, 0], exact, rtol=1e-12)


@pytest.mark.parametrize("route", ["scan", "lists"])
@pytest.mark.parametrize("span", [2, 4, 1000])
def test_grouped_curves_equal_enumeration(monkeypatch, route, span):
    if route == "lists":
        monkeypatch.setattr(subsets, "_SCANNED_SHARE", 0)
    rng = np.random.default_rng(span)
    groups = rng.permutation(np.repeat(np.arange(6), rng.integers(1, 6, 6)))
    points, values = rng.integers(span, size=(len(groups), 2)), rng.normal(size=len(groups))
    curve = curve_of(points, values, "1-NN", range(1, 6), groups=groups)
    exact = np.transpose([enumerated(points, values, size, 1, groups=groups) for size in range(1, 6)])
    np.testing.assert_allclose(both_losses(curve), exact, rtol=1e-12)
    assert curve.is_exact.all()


@pytest.mark.parametrize("has_groups", [False, True])
def test_drawn_means_are_unbiased(has_groups):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(7), rng.integers(3, 5, 7)) if has_groups else None
    n_rows, sizes = (len(groups), [1, 3, 6]) if has_groups else (9, [3, 5, 8])
    points, values = rng.integers(4, size=(n_rows, 2)), rng.normal(size=n_rows)
    curves = [curve_of(points, values, "3-NN", sizes, groups=groups, rng=seed) for seed in range(20)]
    exact = np.transpose([enumerated(points, values, size, 3, groups=groups) for size in sizes])
    assert_unbiased(np.array(list(map(both_losses, curves))), exact)
    assert curves[0].is_sampled.item() == has_groups


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
def test_short_rank_lists_equal_whole_ones(kind, monkeypatch):
    points = awkward_points(kind, 900, 3)
    values = points[:, 0] + np.random.default_rng(1).normal(size=900)
    whole = curve_of(points, values, ["1-NN", "4-NN"], [4, 90, 400, 899])
    monkeypatch.setattr(levels, "WHOLLY_EXACT_ROWS", 0)
    short = curve_of(points, values, ["1-NN", "4-NN"], [4, 90, 400, 899])
    assert short.is_exact.values.tolist() == [False, True, True, True]
    np.testing.assert_allclose(short.error[..., 1:], whole.error[..., 1:], rtol=1e-6)
    np.testing.assert_allclose(short.error_se[..., 1:], whole.error_se[..., 1:], rtol=1e-4)
    assert (abs(short.error - whole.error) <= 3 * short.error_se).all()


@pytest.mark.parametrize(
    ("kind", "rule"), [("normal", "1-NN"), ("ties", "1-NN"), ("normal", "3-NN"), ("ties", "3-NN")]
)
def test_the_jackknife_drops_rows_from_both_roles(kind, rule):
    points, values = awkward_points(kind, 70, 2), np.random.default_rng(0).normal(size=70)
    order = labelled_points(points, Numbers.of(values), 0).rows
    kept = [np.delete(order, np.s_[fold::20]) for fold in range(20)]
    replicates = np.array([both_losses(curve_of(points[rows], values[rows], rule, 10)) for rows in kept])
    of_squares, of_absolutes = np.sqrt(19 * replicates.var(axis=0)).ravel()
    curve = curve_of(points, values, rule, 10)
    assert curve.error_se.item() == pytest.approx(of_squares / (2 * curve.error.item()))
    if rule == "1-NN":
        assert curve.absolute_error_se.item() == pytest.approx(of_absolutes)


def test_the_jackknife_of_drawn_means_replaces_the_voters_that_it_drops():
    """With every other row in training, nothing is left to chance."""
    points, values = noisy_wave(70)
    order = labelled_points(points, Numbers.of(values), 0).rows
    replicates = []
    for rows in (np.delete(order, np.s_[fold::20]) for fold in range(20)):
        voters = rows[all_distances(points[rows], points[rows]).argsort(axis=1)[:, 1:6]]
        replicates.append(np.mean(abs(values[voters].mean(axis=1) - values[rows])))
    np.testing.assert_allclose(curve_of(points, values, "5-NN", 69, score="mae").fold_error[0], replicates)


@pytest.mark.parametrize("span", [4, 1000])
def test_the_jackknife_drops_whole_groups(span):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), rng.integers(3, 9, 12))
    points, values = rng.integers(span, size=(len(groups), 2)), rng.normal(size=len(groups))

    def curve(rows):
        return curve_of(points[rows], values[rows], "1-NN", 5, groups=groups[rows], score="mae")

    replicates = [curve(groups != group).error.item() for group in range(12)]
    assert curve(groups >= 0).error_se.item() == pytest.approx(np.sqrt(11 * np.var(replicates)))


@pytest.mark.slow
@pytest.mark.parametrize("has_groups", [False, True])
def test_standard_errors_match_the_spread_of_repeated_tables(has_groups):
    curves = []
    for seed in range(80):
        points, values = noisy_wave(600, seed)
        groups, sizes = None, [20, 150, 599]
        if has_groups:
            groups, sizes = np.arange(600) // 4, [5, 40, 149]
            values += 0.5 * np.random.default_rng([seed, 1]).normal(size=150)[groups]
        curves.append(curve_of(points, values, ["1-NN", "7-NN"], sizes, groups=groups))
    for name in ("error", "absolute_error"):
        losses, errors = (np.array([curve[own] for curve in curves]) for own in (name, f"{name}_se"))
        ratios = errors.mean(axis=0) / losses.std(axis=0, ddof=1)  # Each is known to 8%.
        assert ((ratios > 0.8) & (ratios < 1.7)).all(), ratios
        assert np.mean(abs(losses - losses.mean(axis=0)) < 2.09 * errors) > 0.92


@pytest.mark.parametrize("has_groups", [False, True])
def test_row_order_changes_no_bit(has_groups):
    rng = np.random.default_rng(0)
    points, values, order = awkward_points("ties", 2400, 3), rng.normal(size=2400), rng.permutation(2400)
    groups = np.arange(2400) // 3
    expected, shuffled = (
        curve_of(
            points[rows],
            pd.Series(values[rows]),
            ["1-NN", "4-NN"],
            groups=groups[rows] if has_groups else None,
        )
        for rows in (np.arange(2400), order)
    )
    xr.testing.assert_identical(expected, shuffled)


@pytest.mark.parametrize(
    ("offset", "scale"), [(2.0**50, 1), (0, 2.0**480), (0, 2.0**-480), (-(2.0**250), 2.0**200)]
)
def test_a_huge_offset_or_scale_loses_no_precision(offset, scale):
    points, values = awkward_points("ties", 200, 3), np.random.default_rng(0).integers(100, size=200)
    plain, moved = (
        curve_of(points, own, ["1-NN", "5-NN"], [5, 199]) for own in (values, offset + scale * values)
    )
    for name in ("error", "error_se", "absolute_error", "absolute_error_se"):
        np.testing.assert_array_equal(moved[name] / scale, plain[name])


def test_the_curve_has_the_variables_of_numbers_and_none_of_classes():
    points, values = noisy_wave(500)
    points[:50] = points[50:100]
    curve = curve_of(points, values, "5-NN")
    assert not [
        name for name in curve.variables if name.startswith(("class", "full_class")) or "balanced" in name
    ]
    assert (curve.n_rows, curve.effective_rows, curve.n_distinct_rows, curve.twin_share) == (
        500,
        500,
        450,
        0.2,
    )
    assert curve.intrinsic_dimension.item() == pytest.approx(2, abs=0.2)
    assert curve.n_classes == 0
    for name in ("majority_error", "twin_error", "best_vote_error", "row_signal"):
        assert curve[name].isnull().all()
    assert curve.full_error == curve.error[0, 0, -1] == curve.anchor_error[0, -1]
    assert curve.full_absolute_error == curve.absolute_error[0, 0, -1]
    absolute = curve_of(points, values, "5-NN", score="mae")
    np.testing.assert_array_equal(absolute.error, absolute.absolute_error)
    np.testing.assert_array_equal(absolute.plain_error, curve.error)
    assert (curve.is_sampled.item(), absolute.is_sampled.item()) == (False, True)
