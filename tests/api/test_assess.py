"""The default answer is that of a new case, or declines to be one."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import all_distances
from sklearn.neighbors import KNeighborsClassifier

import nnscale_dask as nn
from benchmarks.tables import answers
from benchmarks.tables.answers import blobs, frame_of, people
from nnscale_dask.forecasting.verdict import judge
from nnscale_dask.report.table.wording import Wording


def kinds(answer):
    return {finding["kind"] for finding in answer["findings"]} & answers.ALARMS


def by_group(points, labels, owners):
    distances = np.where(owners[:, None] == owners, np.inf, all_distances(points, points))
    return np.mean(labels[distances.argmin(axis=1)] != labels)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.mark.parametrize("name", [*answers.TROUBLED, *answers.CLEAN])
@pytest.mark.slow
def test_the_interval_holds_the_truth_or_the_verdict_declines(name):
    trials = [answers.trial((answers.TROUBLED | answers.CLEAN)[name], seed) for seed in range(4)]
    # At 95 in 100, two misses of four have a chance of 1.4%. Its benchmark runs 100 seeds.
    assert sum(holds or answer["verdict"] == "cannot tell" for answer, holds in trials) >= 3
    if name in answers.CLEAN:
        assert [kinds(answer) - {"back-test"} for answer, _ in trials] == [set()] * 4


@pytest.mark.parametrize("column", ["patient_id", "Speaker", "device no", "studyId"])
def test_a_repeating_id_or_a_subject_is_the_group_and_no_feature(rng, column):
    points, labels, owners = people(rng, 60, 9)
    names = [f"n{owner}" for owner in owners] if column == "Speaker" else owners
    frame = frame_of(points, labels, **{column: names}).sample(frac=1, random_state=0)
    answer = nn.assess(frame, "y", scale="none", target_error=0.05).summary()
    assert (answer["group"], answer["n_groups"], answer["n_features"]) == (column, 60, 6)
    assert answer["error"] == pytest.approx(by_group(points, labels, owners))
    assert [row["n_samples"] for row in answer["forecast"][:3]] == [60, 90, 120]
    as_rows = nn.assess(frame, "y", scale="none", independent=True, ignore=[column]).summary()
    assert (as_rows["group"], kinds(as_rows) - {"back-test"}) == (None, set())
    assert as_rows["error"] == pytest.approx(by_group(points, labels, np.arange(len(owners))))


def test_ids_that_are_no_groups(rng):
    points, labels = blobs(rng, 300)
    halves = pd.concat([frame_of(points[:150], labels[:150]), frame_of(points[150:], labels[150:])])
    for frame in (
        halves.reset_index(),
        halves.assign(class_id=labels),
        halves.assign(subject=points[:, 0].round(1)),
    ):
        assert nn.assess(frame, "y").summary()["group"] is None


def test_too_few_groups_give_both_figures_and_no_verdict(rng):
    points, labels, owners = people(rng, 8, 60)
    answer = nn.assess(frame_of(points, labels, patient=owners), "y", target_error=0.9).summary()
    assert (answer["verdict"], answer["samples_needed"]["verdict"]) == ("cannot tell", "cannot tell")
    assert "independent=True" in answer["summary"][2]


def test_the_option_that_a_doubt_names_settles_it(nnscale, rng):
    points, labels, owners = people(rng, 70, 9)
    frame_of(points, labels, take=[f"S{owner}_{row}" for row, owner in enumerate(owners)]).to_csv(
        "a.csv", index=False
    )
    command = "curve", "a.csv", "--target", "y", "--scale", "none"
    truth = by_group(points, labels, owners)
    out = nnscale(*command)[1]
    assert all(text in out for text in ("Cannot tell", f"1-NN gives {truth:.1%}", "--group take settles it"))
    assert "Expect" not in out
    assert json.loads(nnscale(*command, "--group", "take", "--json")[1])["error"] == pytest.approx(truth)
    assert "Keep one" in nnscale(*command, "--group", "take", "--independent")[2]


@pytest.mark.parametrize("k", [1, 5])
def test_time_tests_only_on_later_rows(rng, k):
    points, labels = blobs(rng, 500)
    frame = frame_of(points, labels, day=pd.date_range("2020-01-01", periods=500))
    frame.loc[500] = [*points[0], pd.NaT, 1]
    curve = nn.assess(
        frame.sample(frac=1, random_state=0),
        "y",
        time="day",
        scale="none",
        rules=f"{k}-NN",
        n_samples=[50, 300],
    )
    for size in (50, 300):
        errors = [
            1
            - KNeighborsClassifier(k)
            .fit(points[start - size : start], labels[start - size : start])
            .score(points[start : start + 20], labels[start : start + 20])
            for start in range(300, 500, 20)
        ]
        cell = curve.sel(n_samples=size)
        assert (cell.error.item(), cell.error_se.item()) == pytest.approx(
            (np.mean(errors), np.std(errors) / 3)
        )
    assert "1 row without a time in day" in curve.data_check
    in_file = nn.assess(
        frame[:500].drop(columns="day"),
        "y",
        time="file-order",
        scale="none",
        rules=f"{k}-NN",
        n_samples=[50, 300],
    )
    xr.testing.assert_equal(in_file.error, curve.error)


def test_rows_of_one_moment_never_train_on_each_other(rng):
    points, labels, owners = people(rng, 100, 12)
    answer = nn.assess(
        frame_of(points, rng.integers(2, size=100)[owners], week=owners), "y", time="week"
    ).summary()
    assert answer["verdict"] == "no better than guessing"
    with pytest.raises(ValueError, match="same time"):
        nn.assess(frame_of(points, labels, week=1), "y", time="week")


@pytest.mark.slow
def test_copies_count_once_and_natural_repeats_stay(rng):
    frame = frame_of(*blobs(rng, 400))
    copied = nn.assess(pd.concat([frame, frame[:150], frame[:20]]), "y")
    xr.testing.assert_equal(copied.error, nn.assess(frame, "y").error)
    assert "copies" in kinds(copied.summary())
    assert nn.assess(pd.concat([frame] * 7), "y").n_rows == 400
    heap = frame_of(np.zeros((200, 5)), 0)
    assert nn.assess(pd.concat([frame, frame[:99], heap]).sample(frac=1, random_state=0), "y").n_rows == 600
    lattice = rng.integers(3, size=(700, 6))
    for labels in (lattice.sum(axis=1) % 2, rng.integers(2, size=700)):
        assert nn.assess(frame_of(lattice, labels, again=lattice[:, 0]), "y").n_rows == 700


def test_a_rule_that_learns_nothing_of_a_rare_class_reaches_nothing(rng):
    points, labels = rng.normal(size=(1500, 4)), rng.random(1500) < 0.03
    answer = nn.assess(frame_of(points, labels), "y", target_error="60%").summary()
    assert (answer["score"], answer["verdict"]) == ("balanced", "no better than guessing")
    assert answer["error"] < 0.08 < 0.9 < answer["class_error"]["True"]
    assert answer["balanced_error"] == pytest.approx(np.mean(list(answer["class_error"].values())))
    assert "reached" not in " ".join(answer["summary"])
    plain = nn.assess(frame_of(points, labels), "y", target_error=0.2, score="error").summary()
    assert plain["samples_needed"]["verdict"] == "no better than guessing"
    assert nn.samples_needed(nn.learning_curve(points, labels), 0.2).verdict == "no better than guessing"


@pytest.mark.parametrize("leak", ["text", "number", "gap"])
@pytest.mark.slow
def test_a_leak_is_named_with_the_figure_without_it(rng, leak):
    points, labels = blobs(rng, 600)
    column = {
        "text": np.where(labels, "paid", "owing"),
        "number": labels * rng.uniform(50, 900, 600),
        "gap": np.where(labels & (np.arange(600) > 8), np.nan, rng.normal(size=600)),
    }[leak]
    frame = frame_of(points, labels, later=column)
    keep = ["x0"]  # Vouching for one column excuses no other.
    answer = nn.assess(frame, "y", scale="none", keep=keep).summary()
    without = by_group(points, labels, np.arange(600))
    assert (
        answer["summary"][0]
        == f"Cannot tell: later gives the label away, and without it the figure is {without:.1%}."
    )
    assert "leak" not in kinds(nn.assess(frame, "y", keep=["later"]).summary())


def test_the_floor_and_unreachable_survive_boosting(rng):
    points = rng.normal(size=(1500, 30))
    labels = (points[:, 0] > 0.5) | (points[:, 1] > 0.8)
    answer = nn.assess(frame_of(points, labels), "y", target_error=0.03)
    assert nn.bayes_error_bounds(nn.learning_curve(points, labels)).low > 0.03  # One distance is blind to it.
    assert nn.bayes_error_bounds(answer).low == answer.bayes_error_low < 0.01
    assert answer.summary()["samples_needed"]["verdict"] == "cannot tell"
    assert "Boosted trees meet it" in " ".join(answer.summary()["summary"])


def test_forecasts_never_cross_the_floor(rng):
    answer = nn.assess(frame_of(*blobs(rng, 2000, 2)), "y")
    lowest = nn.forecast(answer, [4000, 10**6, 10**12]).error_low
    assert lowest.min() == answer.bayes_error_low > 0.03
    assert nn.samples_needed(answer, 0.01).verdict == "probably unreachable"


def test_a_missed_back_test_changes_the_verdict_and_the_counts(rng):
    points = rng.random((3000, 4))
    held = nn.assess(frame_of(points, points.sum(axis=1) > 2), "y")
    today = held.full_error.item()
    missed = held.assign(
        back_test_error=held.back_test_error * 0 + today / 2,
        back_test_error_high=held.back_test_error * 0 + today / 1.5,
    )
    assert (held.verdict, judge(missed).verdict) == ("helps", "cannot tell")
    target = nn.forecast(held, 10**6).error_high.item()
    before, after = (nn.samples_needed(curve, target).squeeze() for curve in (held, missed))
    assert (before.verdict, after.verdict) == ("likely reachable", "cannot tell")
    assert after.n_samples_low <= before.n_samples_low < before.n_samples_high < after.n_samples_high
    assert nn.forecast(missed, 30_000).error_low < nn.forecast(held, 30_000).error_low
    assert "back-test" in kinds(missed.summary())


def test_the_best_k_is_not_flattered_by_its_choice():
    gains = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        answer = nn.assess(frame_of(rng.normal(size=(200, 3)), np.arange(200) % 2), "y", scale="none")
        gains.append([0.5 - answer.best_k_error.item(), 0.5 - answer.best_vote_error.item()])
    honest, flattered = np.mean(gains, axis=0)
    assert honest < 2 * np.std(gains, axis=0)[0] / 12**0.5 < flattered


def test_a_handful_of_rows_and_a_count_are_called_so(rng):
    tiny = nn.assess(
        frame_of([[0.1], [0.4], [0.2], [5.1], [5.3], [5.2]], list("aaabbb")), "y", target_error=0.5
    ).summary()
    assert tiny["summary"][0] == "Cannot tell: there are too few rows."
    assert tiny["samples_needed"]["verdict"] == "cannot tell"
    points = rng.normal(size=(500, 2))
    sentences = nn.assess(frame_of(points, rng.poisson(np.exp(2 + points[:, 0] / 3))), "y").summary()[
        "summary"
    ]
    assert "numbers are taken as classes" in sentences[2]


def test_every_interface_gives_one_answer(nnscale, rng):
    points, labels, owners = people(rng, 300, 5)
    frame = frame_of(points * [1, 1, 1, 1, 1, 500], labels, user_id=owners)
    frame.to_parquet("a.parquet")
    command = "curve", "a.parquet", "--target", "y", "--target-error", "20%", "-o", "a.zarr"
    printed, as_json = nnscale(*command)[1], json.loads(nnscale(*command, "--json")[1])
    page = html.unescape(Path("a.zarr.html").read_text())
    for line in as_json["summary"]:
        assert line in printed
        assert re.sub(r"^Next, \d: |\.$", "", line) in page
    answer = nn.assess("a.parquet", "y", target_error=0.2)
    xr.testing.assert_identical(
        xr.Dataset(answer.data_vars, attrs=answer.attrs), xr.open_zarr("a.zarr").load()
    )
    from_frame = nn.assess(frame, "y", target_error=0.2)
    xr.testing.assert_equal(from_frame, answer)
    assert f"<h1>{Wording(answer).headline}</h1>" in html.unescape(from_frame._repr_html_())
    assert "<iframe" not in answer.isel(rule=0)._repr_html_()
    assert (
        nnscale(*command[:4], "--target-error", "0.1", "-o", "a.zarr")[0] == 0
    )  # Another target, the same store.


def finding_of(answer, kind):
    return next((one for one in answer["findings"] if one["kind"] == kind), None)


def split_by_a_line(rng, n_rows, noise=0.3):
    points = rng.normal(size=(n_rows, 4))
    return points, (points[:, 0] + noise * rng.normal(size=n_rows) > 0).astype(int)


def test_a_few_long_runs_cast_doubt(rng):
    owners = np.repeat(np.arange(4), 120)
    corners = 3.0 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    frame = frame_of(corners[owners] + 0.3 * rng.normal(size=(480, 2)), owners % 2)
    assert "order" in kinds(nn.assess(frame, "y").summary())


def test_a_late_change_of_the_labels_casts_doubt(rng):
    points, labels = split_by_a_line(rng, 900)
    labels[-110:] = points[-110:, 1] > 0
    assert "order" in kinds(nn.assess(frame_of(points, labels), "y").summary())


def test_a_growing_share_of_a_hard_class_casts_doubt(rng):
    is_hard = rng.random(800) < np.linspace(0, 1, 800)
    labels = is_hard * rng.integers(1, 3, 800)
    frame = frame_of(rng.normal(size=(800, 3)) + 4 * is_hard[:, None], labels)
    assert "order" in kinds(nn.assess(frame, "y").summary())
    assert "order" not in kinds(nn.assess(frame.sort_values("y").reset_index(drop=True), "y").summary())


def test_drift_is_found_by_a_timestamp_with_gaps_in_a_shuffled_file(rng):
    points, labels = split_by_a_line(rng, 700)
    ages = rng.random(700)
    stamps = np.where(np.arange(700) % 50, np.round(1.6e9 + 1e7 * ages), np.nan)
    answer = nn.assess(frame_of(points + 4 * ages[:, None], labels, timestamp=stamps), "y").summary()
    assert finding_of(answer, "order")["column"] == "timestamp"


def test_weak_subjects_in_an_ids_prefix_are_allowed_for(rng):
    owners = rng.permutation(np.repeat(np.arange(80), 15))
    centres, labels = split_by_a_line(rng, 80, noise=1)
    centres = np.column_stack([centres, rng.normal(size=(80, 4))])
    names = [f"s{owner}_{row}" for row, owner in enumerate(owners)]
    frame = frame_of(centres[owners] + 1.2 * rng.normal(size=(1200, 8)), labels[owners], file=names)
    answer = nn.assess(frame, "y").summary()
    assert "the start of file" in (finding_of(answer, "slight-drift") or finding_of(answer, "groups"))["text"]


def test_an_easy_problems_best_measurement_is_no_leak_but_a_label_with_slips_is(rng):
    labels = rng.integers(0, 2, 600)
    easy = frame_of(rng.normal(size=(600, 4)) + np.outer(labels, [8, 3, 0, 0]), labels)
    answer = nn.assess(easy, "y", target_error=0.01).summary()
    assert "leak" not in kinds(answer)
    assert answer["error"] + 1.96 * answer["error_se"] == pytest.approx(answer["score_high"])
    assert not any(line.startswith("Expect") for line in answer["summary"])
    paid = easy.iloc[:, 1:].assign(paid=labels * rng.gamma(2, 50, 600))
    assert "leak" in kinds(nn.assess(paid, "y").summary())
    points, labels = split_by_a_line(rng, 800, noise=0.6)
    status = np.where(labels ^ (np.arange(800) % 30 == 0), "open", "shut")
    assert "leak" in kinds(nn.assess(frame_of(points, labels, status=status), "y").summary())


def test_copies_count_once_in_time_too(rng):
    frame = frame_of(*split_by_a_line(rng, 200), t=np.arange(200))
    doubled = pd.concat([frame.assign(t=frame.t + 1000), frame], ignore_index=True)
    once, twice = (nn.assess(own, "y", time="t").summary() for own in (frame, doubled))
    assert "independent" not in finding_of(twice, "copies")["text"]  # It cannot go with time.
    assert twice["error"] == pytest.approx(once["error"])


def test_times_that_test_nothing_are_refused(rng):
    frame = frame_of(*split_by_a_line(rng, 200))
    with pytest.raises(ValueError, match="hardly any times"):
        nn.assess(frame.assign(t=np.nan), "y", time="t")
    with pytest.raises(ValueError, match="all have the label 1"):
        nn.assess(frame.sort_values("y"), "y", time="file-order")


def test_too_little_data_gives_strict_json_and_no_counts_or_floor(rng):
    frame = frame_of(*split_by_a_line(rng, 200), t=np.arange(200) // 100)
    answer = nn.assess(frame, "y", time="t", target_error=0.01).summary()
    json.dumps(answer, allow_nan=False)
    assert answer["summary"][-1] == "An error of 1.00%: cannot tell."


def test_one_row_of_a_rare_class_cannot_show_guessing(rng):
    answer = nn.assess(frame_of(rng.normal(size=(200, 3)), np.arange(200) == 0), "y")
    assert (answer.verdict, Wording(answer).outlook()) == ("cannot tell", [])


def test_trees_that_meet_the_target_are_named_where_the_rule_guesses(rng):
    points = rng.normal(size=(300, 40))
    labels = (abs(points[:, 0]) > 0.7).astype(int)
    points[:, 1:] *= 100
    frame = frame_of(points, labels)
    answer = nn.assess(frame, "y", scale="none", keep=[frame.columns[0]], target_error=0.1)
    assert answer.verdict == "no better than guessing"
    assert "Boosted trees meet it" in Wording(answer, 0.1).target_answer()[0]


def test_a_target_is_not_promised_within_the_allowance_for_drift(rng):
    points = rng.random((3000, 4))
    steady = nn.assess(frame_of(points, points.sum(axis=1) > 2), "y")
    today = steady.full_error.item()
    drifting = steady.assign(drift_allowance=today)
    for share, verdicts in {
        0.9: ["likely reachable", "cannot tell"],
        1.5: ["already reached", "cannot tell"],
        2.1: ["already reached", "already reached"],
    }.items():
        assert [
            nn.samples_needed(own, share * today).verdict.item() for own in (steady, drifting)
        ] == verdicts
