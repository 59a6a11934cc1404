"""Which rows to label next, and rows that train but never test."""

import json
import uuid
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracles import all_distances
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import nnscale_dask as nn
from nnscale_dask.diagnostics import large_input
from nnscale_dask.diagnostics.picking import of_table
from nnscale_dask.diagnostics.picking import pool as pools
from nnscale_dask.diagnostics.picking.choice import spread_out
from nnscale_dask.diagnostics.picking.replay import Worth
from nnscale_dask.io.tables import table as tables


def halfspace(n_rows, n_features=8, seed=0):
    """Without noise, rows near the boundary teach far more than random ones."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    return X, np.where(X.sum(axis=1) > 0, "up", "down")


def disc(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 3))
    return X, np.where(np.linalg.norm(X[:, :2], axis=1) < 0.8, "in", "out")


def partly_labelled(X, y, n_labelled):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=pd.Series(y).mask(np.arange(len(y)) >= n_labelled))
    return frame.assign(case_id=[f"=case{row}" for row in range(len(y))])


def error_after(X, y, rows):
    return 1 - LogisticRegression(C=10).fit(X[rows], y[rows]).score(*halfspace(20_000, X.shape[1], seed=9))


def test_the_lazy_queue_makes_the_greedy_choice():
    rng = np.random.default_rng(0)
    points, doubts, reaches = rng.normal(size=(200, 3)), rng.random(200), rng.uniform(0.5, 2, 200)
    distances, left, expected = all_distances(points, points), doubts.copy(), []
    for _ in range(40):
        expected.append(left.argmax())
        left = np.minimum(left, doubts * (distances[expected[-1]] / reaches) ** 0.25)
    assert spread_out(points, doubts, reaches, 40).tolist() == expected


def test_picks_leave_less_error_than_random_rows_and_hold_no_twins():
    X, y = halfspace(3200)
    pool = np.repeat(X[400:], 3, axis=0) + 1e-4 * np.random.default_rng(1).normal(size=(8400, 8))
    picked = 400 + nn.pick_rows(X[:400], y[:400], pool, 400) // 3
    assert len(set(picked)) == 400
    by_chance = [error_after(X, y, np.r_[:400, start : start + 400]) for start in range(400, 3200, 400)]
    assert error_after(X, y, np.r_[:400, picked]) < np.mean(by_chance) - 3 * np.std(by_chance) / 7**0.5


def test_for_numbers_picks_go_where_no_row_is_labelled():
    rng = np.random.default_rng(0)
    X, pool = rng.uniform(0, 1, (100, 2)), rng.uniform(0, 1, (1000, 2)) * [2, 1]
    picked = nn.pick_rows(X, X @ [1, 2] + 0.3 * rng.normal(size=100), pool, 20)
    assert np.mean(pool[picked, 0] > 1) > 0.5 + 3 * 0.5 / 20**0.5


def test_a_large_pool_gives_the_same_picks_in_any_pieces(monkeypatch):
    monkeypatch.setattr(pools, "sample_size", lambda _: 200)
    X, y = halfspace(6100, 3)
    picked = nn.pick_rows(X[:100], y[:100], X[100:], 10)
    np.testing.assert_array_equal(
        picked, nn.pick_rows(X[:100], y[:100], da.from_array(X[100:], (350, 2)), 10)
    )
    assert abs(X[100 + picked].sum(axis=1)).mean() < abs(X.sum(axis=1)).mean() / 4


@pytest.mark.parametrize(
    ("pool", "count", "message"),
    [
        (np.ones((5, 2)), 1, "2 features"),
        (np.ones((5, 3)), 6, "from 1 to"),
        (np.full((5, 3), np.nan), 1, "NaN"),
    ],
)
def test_a_bad_pool_is_refused(pool, count, message):
    with pytest.raises(ValueError, match=message):
        nn.pick_rows(*halfspace(40, 3), pool, count)


class Spy(BaseEstimator):
    """Its first feature is the row's number, its second the mark, and its third the subject."""

    def __init__(self, folder):
        self.folder = folder

    def fit(self, X, y):
        self.trained_, self.label_ = np.asarray(X), y[0]
        return self

    def predict(self, X):
        if not np.array_equal(X, self.trained_):  # That is the trial of whether it takes a frame.
            np.savez(f"{self.folder}/{uuid.uuid4()}", self.trained_, np.asarray(X))
        return np.full(len(X), self.label_)


@pytest.mark.parametrize("split", [{"independent": True}, {"group": "who"}, {"time": "file-order"}])
def test_marked_rows_train_where_the_split_allows_and_never_test(tmp_path, split):
    rng, rows = np.random.default_rng(0), np.arange(240)
    marks = rng.random(240) < 0.3
    frame = pd.DataFrame({"a": rows + 0.5, "b": marks * 1.0, "c": rows // 6 + 0.5, "who": rows // 6})
    frame = frame.assign(y=rng.choice(["p", "q"], 240), extra=marks)
    options = {"features": ["a", "b", "c"], "train_only": "extra", **split}
    curve = nn.assess(frame, "y", rules={"spy": Spy(str(tmp_path))}, n_samples=[20], n_jobs=1, **options)
    assert curve.n_rows == np.count_nonzero(~marks)
    fits = [tuple(dict(np.load(path)).values()) for path in tmp_path.iterdir()]
    # The plain random split is also fitted, for comparison.
    if "group" in split:
        fits = [
            (own, tested) for own, tested in fits if not np.isin(own[own[:, 1] == 0, 2], tested[:, 2]).any()
        ]
    if "time" in split:
        fits = [(own, tested) for own, tested in fits if own[own[:, 1] == 0, 0].max() < tested[:, 0].min()]
    assert len(fits) >= 10
    for trained, tested in fits:
        assert not tested[:, 1].any()
        allowed = marks.copy()
        if "group" in split:
            allowed &= ~np.isin(frame.c, tested[:, 2])
        if "time" in split:
            allowed &= frame.a < tested[:, 0].min()
        assert set(trained[trained[:, 1] == 1, 0]) == set(frame.a[allowed])


@pytest.mark.slow
def test_the_same_command_gives_picks_and_then_an_honest_second_answer(nnscale):
    X, y = disc(6000)
    frame = partly_labelled(X, y, 1200)
    frame.to_csv("t.csv", index=False)

    def answer(count=1200):
        command = "curve", "t.csv", "--target", "y", "--model", "boosting", "--label-cost", 2, "--json"
        code, out, err = nnscale(*command, "--pick", count, "--picks", "picks.csv")
        assert code == 0, err
        return json.loads(out)

    first = answer()
    actions = {own["kind"]: own for own in first["actions"]}
    assert "picked-rows" in actions, "\n".join(first["summary"])
    action = actions["picked-rows"]
    picks = pd.read_csv("picks.csv")
    assert list(picks)[:5] == ["row", "case_id", "y", "pick_reason", "train_only"]
    assert (picks.case_id == "'=case" + picks.row.astype(str)).all()
    assert picks.train_only.all()
    np.testing.assert_allclose(picks.x2, X[picks.row, 2])
    truth, *others = (
        1 - HistGradientBoostingClassifier(max_iter=60).fit(X[rows], y[rows]).score(*disc(20_000, seed=9))
        for rows in (np.r_[:1200, added] for added in (picks.row, *np.arange(1200, 6000).reshape(4, -1)))
    )
    by_chance = np.mean(others)
    assert action["gain_low"] < by_chance - truth < action["gain_high"]
    assert action["price"] == 2400

    picks = picks.assign(y=y[picks.row])
    picks.to_csv("picks.csv", index=False)
    typed, second = Path("picks.csv").read_bytes(), answer(50)
    assert Path("picks.csv").read_bytes() == typed
    assert second["n_rows"] == 1200
    assert abs(second["error"] - truth) < 3 * np.sqrt(truth / 1200)
    assert not set(pd.read_csv("picks-2.csv").row) & {*range(1200), *picks.row}

    pd.concat([frame.drop(picks.row), picks]).to_csv("t.csv", index=False)
    merged = answer(20)
    assert (merged["n_rows"], merged["n_features"]) == (1200, 3)
    assert merged["error"] == pytest.approx(second["error"], abs=2 / 1200)
    assert len(pd.read_csv("picks-2.csv")) == 20

    frame.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    assert "not those that" in nnscale("curve", "t.csv", "--target", "y", "--picks", "picks.csv")[2]


@pytest.mark.slow
def test_a_pool_on_disk_is_never_held_and_labels_in_the_table_stay_train_only(tmp_path, monkeypatch):
    monkeypatch.setattr(large_input, "is_large", lambda n_rows, _: n_rows > 2000)
    monkeypatch.setattr(large_input, "read_whole", None)
    monkeypatch.setattr(of_table, "replay", lambda *_: Worth(0.2, 0.1, 0.3))
    monkeypatch.setattr(tables, "_HELD_BYTES", 0)
    monkeypatch.setattr(tables, "_PIECE_BYTES", 2**16)
    X, y = halfspace(4000)
    order = np.random.default_rng(0).permutation(4000)
    frame, X, y = partly_labelled(X, y, 400).iloc[order].reset_index(drop=True), X[order], y[order]
    frame.loc[frame.y.isna() & (frame.index % 50 == 0), "x0"] = np.nan
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=500)
    options = {"model": "logistic", "pick": 100, "picks": tmp_path / "picks.csv"}
    nn.assess(tmp_path / "t.parquet", "y", **options)
    rows = pd.read_csv(tmp_path / "picks.csv").row
    assert frame.y[rows].isna().all()
    assert abs(X[rows].sum(axis=1)).mean() < abs(X.sum(axis=1)).mean() / 4
    frame.loc[rows, "y"] = y[rows]
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=500)
    assert nn.assess(tmp_path / "t.parquet", "y", **options | {"model": None, "rules": "5-NN"}).n_rows == 400
    assert pd.read_csv(tmp_path / "picks.csv").row.equals(rows)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_on_noise_the_rows_are_drawn_at_random(tmp_path, model):
    rng = np.random.default_rng(0)
    labels = rng.choice(["p", "q"], 1000) if model == "logistic" else rng.normal(size=1000)
    frame = partly_labelled(rng.normal(size=(1000, 3)), labels, 150)
    summary = nn.assess(frame, "y", model=model, pick=50, picks=tmp_path / "picks.csv").summary()
    assert "picking does not surely help" in json.dumps(summary)
    assert "picked-rows" not in [own["kind"] for own in summary["actions"]]
    assert not pd.read_csv(tmp_path / "picks.csv").train_only.any()


def test_bad_requests_are_refused_before_the_work(tmp_path):
    frame, mine = partly_labelled(*halfspace(80, 3), 60), tmp_path / "mine.csv"
    mine.write_text("a,b\n1,2\n")
    for table, options, message in [
        (frame[:60], {"pick": 5, "picks": tmp_path / "p.csv"}, "none to pick. Add the rows"),
        (frame, {"pick": 5}, "Name a file"),
        (frame, {"pick": 5, "picks": mine}, "not an earlier export"),
        (frame.assign(train_only="maybe"), {}, "holds 'maybe'"),
        (frame.assign(train_only=1), {}, "nothing can be tested"),
        (frame, {"train_only": "y"}, "holds the labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.assess(table, "y", **options)


@pytest.mark.slow
def test_a_users_regressor_gets_the_pool_as_a_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(of_table, "replay", lambda *_: Worth(0.2, 0.1, 0.3))
    rng = np.random.default_rng(0)
    X, kinds = rng.normal(size=(400, 2)), rng.choice(["a", "b", "c"], 400)
    frame = partly_labelled(X, X[:, 0] + (kinds == "a") + rng.normal(size=400), 100).assign(kind=kinds)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    nn.assess(
        frame, "y", model=make_pipeline(encoder, Ridge()), pick=30, picks=tmp_path / "p.csv", n_samples=[50]
    )
    picks = pd.read_csv(tmp_path / "p.csv")
    assert (picks.kind == kinds[picks.row]).all()
    assert picks.pick_reason.str.contains("say from").all()
    # A line is least sure far from the centre, whose squared distance has a mean and a deviation of 2.
    assert np.mean(np.sum(X[picks.row] ** 2, axis=1)) > 2 + 3 * 2 / 30**0.5


@pytest.mark.slow
def test_sentences_are_picked_and_their_typed_labels_count(tmp_path, monkeypatch):
    monkeypatch.setattr(of_table, "replay", lambda *_: Worth(0.2, 0.1, 0.3))
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(60)])
    drawn = rng.integers(60, size=(900, 9))
    leads = 2 * np.sum(drawn < 30, axis=1) - 9
    labels, texts = np.where(leads > 0, "good", "bad"), [f"= {' '.join(own)}" for own in words[drawn]]
    frame = pd.DataFrame({"text": texts, "y": pd.Series(labels).mask(np.arange(900) >= 200)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = {"model": "logistic", "pick": 100, "picks": tmp_path / "p.csv"}
    nn.assess(tmp_path / "t.csv", "y", **options)
    picks = pd.read_csv(tmp_path / "p.csv")
    assert picks.text.tolist() == [f"'{texts[row]}" for row in picks.row]
    assert abs(leads[picks.row]).mean() < abs(leads).mean() - 3 * abs(leads).std() / 10
    picks.assign(y=labels[picks.row]).to_csv(tmp_path / "p.csv", index=False)
    second = nn.assess(tmp_path / "t.csv", "y", **options)
    assert second.n_rows == 200
    assert "given here: 100 rows" in json.dumps(second.summary())
