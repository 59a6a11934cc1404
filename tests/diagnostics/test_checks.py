"""A check that finds something measures again, and answers with a new case's score."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import all_distances
from sklearn.datasets import load_iris

import nnscale_dask as nn
from benchmarks.tables import answers, generated
from benchmarks.tables.generated import blobs, frame_of, people, quantities
from nnscale_dask.diagnostics.large_input import assess_any
from nnscale_dask.specs.curve import AssessSpec


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def found(frame, **options):
    """The findings that change the answer, by the name of their type."""
    findings = assess_any(frame, AssessSpec(target="y", **options)).findings
    return {type(own).__name__: own for own in findings if own.kind in answers.ALARMS}


def by_group(points, labels, owners):
    distances = np.where(owners[:, None] == owners, np.inf, all_distances(points, points))
    return np.mean(labels[distances.argmin(axis=1)] != labels)


def split_by_a_line(rng, n_rows, noise=0.3):
    points = rng.normal(size=(n_rows, 4))
    return points, (points[:, 0] + noise * rng.normal(size=n_rows) > 0).astype(int)


@pytest.mark.slow
def test_the_interval_holds_a_new_cases_score():
    """Declining is a miss. At 92 in 100, five misses of fifteen have a chance of 0.5%."""
    trials = {name: answers.trial(make, 0) for name, make in generated.DEPENDENT.items()}
    assert all({own["kind"] for own in answer["findings"]} & answers.ALARMS for answer, _ in trials.values())
    assert all(answer["naive_score"] is not None for answer, _ in trials.values())
    assert sum(holds for _, holds in trials.values()) >= len(trials) - 4


@pytest.mark.parametrize("name", generated.CLEAN)
def test_a_clean_table_raises_nothing(name):
    assert [found(generated.CLEAN[name](np.random.default_rng(seed))[0]) for seed in range(3)] == [{}] * 3


@pytest.mark.parametrize("column", ["patient_id", "Speaker", "device no", "studyId"])
def test_a_repeating_id_or_a_subject_is_the_group_and_no_feature(rng, column):
    points, labels, owners = people(rng, 60, 9)
    names = [f"n{owner}" for owner in owners] if column == "Speaker" else owners
    frame = frame_of(points, labels, **{column: names}).sample(frac=1, random_state=0)
    answer = nn.assess(frame, "y", scale="none", rules="1-NN").summary()
    assert (answer["group"], answer["n_groups"], answer["n_features"]) == (column, 60, 6)
    assert answer["error"] == pytest.approx(by_group(points, labels, owners))
    assert [row["n_samples"] for row in answer["forecast"][:3]] == [60, 90, 120]
    assert found(frame, independent=True, ignore=[column]) == {}


def test_a_name_alone_makes_no_groups(rng):
    points, labels = blobs(rng, 600)
    halves = pd.concat([frame_of(points[:300], labels[:300]), frame_of(points[300:], labels[300:])])
    for frame in (
        halves.reset_index(),
        halves.assign(subject=points[:, 0].round(1)),
        halves.assign(patient=rng.integers(60, size=600)),
    ):
        assert found(frame) == {}


def test_subjects_that_share_only_their_label_are_groups(rng):
    owners = rng.permutation(np.repeat(np.arange(60), 8))
    assert "Groups" in found(
        frame_of(rng.normal(size=(480, 20)), rng.integers(2, size=60)[owners], patient=owners)
    )


def test_a_category_with_few_or_uneven_values_is_a_feature(rng):
    for kinds in (rng.integers(12, size=1500), np.minimum(rng.geometric(0.25, 1500), 20)):
        points = 3 * rng.normal(size=(21, 4))[kinds] + rng.normal(size=(1500, 4))
        labels = (kinds % 2 == 0) ^ (rng.random(1500) < 0.1)
        assert found(frame_of(points, labels, colour=[f"c{kind}" for kind in kinds])) == {}


def test_too_few_groups_give_both_figures_and_no_verdict(rng):
    owners = rng.permutation(np.repeat(np.arange(8), 40))
    frame = frame_of(
        rng.normal(size=(8, 6))[owners] + 0.3 * rng.normal(size=(320, 6)), owners % 2, patient=owners
    )
    answer = nn.assess(frame, "y", target_error=0.9).summary()
    assert (answer["verdict"], answer["samples_needed"]["verdict"]) == ("cannot tell", "cannot tell")
    assert answer["naive_score"] < 0.05 < 0.2 < answer["score_value"]


def test_the_answer_says_what_was_assumed_and_how_to_overrule_it(nnscale, rng):
    points, labels, owners = people(rng, 70, 9)
    frame_of(points, labels, take=[f"S{owner}_{row}" for row, owner in enumerate(owners)]).to_csv(
        "a.csv", index=False
    )
    command = "curve", "a.csv", "--target", "y", "--scale", "none", "--rules", "1-NN"
    truth, out = by_group(points, labels, owners), nnscale(*command)[1]
    for text in (
        f"errs on {truth:.1%} of cases from a new group",
        "the start of take",
        "--independent",
        "random split",
    ):
        assert text in out
    assert json.loads(nnscale(*command, "--group", "take", "--json")[1])["error"] == pytest.approx(truth)
    as_rows = json.loads(nnscale(*command, "--independent", "--json")[1])
    assert as_rows["error"] == pytest.approx(by_group(points, labels, np.arange(len(owners))))
    assert "Keep one" in nnscale(*command, "--group", "take", "--independent")[2]


def n_rows_kept(frame, **options):
    return len(assess_any(frame, AssessSpec(target="y", **options)).reading.table.points)


def test_copies_count_once_and_natural_repeats_stay(rng):
    frame = frame_of(*blobs(rng, 400))
    copied = nn.assess(pd.concat([frame, frame[:150], frame[:20]]), "y")
    xr.testing.assert_equal(copied.error, nn.assess(frame, "y").error)
    assert n_rows_kept(pd.concat([frame] * 7 + [frame[:40]] * 80)) == 400
    heap = frame_of(np.zeros((200, 5)), 0)
    assert n_rows_kept(pd.concat([frame, frame[:99], heap]).sample(frac=1, random_state=0)) == 600
    lattice = rng.integers(3, size=(700, 6))
    for labels in (lattice.sum(axis=1) % 2, rng.integers(2, size=700)):
        assert n_rows_kept(frame_of(lattice, labels, again=lattice[:, 0])) == 700


def test_copies_count_once_in_time_too(rng):
    frame = frame_of(*split_by_a_line(rng, 200), t=np.arange(200))
    doubled = pd.concat([frame.assign(t=frame.t + 1000), frame], ignore_index=True)
    once, twice = (nn.assess(own, "y", time="t").summary() for own in (frame, doubled))
    assert twice["error"] == pytest.approx(once["error"])
    assert not found(doubled, time="t")["Copies"].can_overrule


def test_near_copies_of_noise_are_no_better_than_guessing(rng):
    points, labels = rng.normal(size=(500, 10)), rng.integers(2, size=500)
    frame = frame_of(np.repeat(points, 4, axis=0) + 0.02 * rng.normal(size=(2000, 10)), np.repeat(labels, 4))
    answer = nn.assess(frame.sample(frac=1, random_state=0), "y").summary()
    assert (answer["verdict"], answer["n_rows"]) == ("no better than guessing", 500)
    assert answer["naive_score"] < 0.01 < answer["score_low"] < 0.5 < answer["score_high"]


def test_tight_classes_of_few_rows_are_no_near_copies(rng):
    labels = rng.permutation(np.repeat(np.arange(30), 8))
    assert (
        found(
            frame_of(9 * rng.normal(size=(30, 12))[labels] + rng.normal(size=(240, 12)), labels),
            task="classes",
        )
        == {}
    )


@pytest.mark.parametrize("leak", ["text", "number", "gap", "flags"])
def test_a_leak_is_left_out(rng, leak):
    points, labels = blobs(rng, 600)
    causes = np.where(labels, rng.integers(4, size=600), -1)
    columns = {
        "text": {"later": np.where(labels, "paid", "owing")},
        "number": {"later": labels * rng.uniform(50, 900, 600)},
        "gap": {"later": np.where(labels & (np.arange(600) > 8), np.nan, rng.normal(size=600))},
        "flags": {f"cause{cause}": causes == cause for cause in range(4)},
    }[leak]
    frame = frame_of(points, labels, **columns)
    # Vouching for one column excuses no other.
    answer = nn.assess(frame, "y", scale="none", keep=["x0"], rules="1-NN").summary()
    assert answer["error"] == pytest.approx(by_group(points, labels, np.arange(600)))
    assert sorted(found(frame)["Leak"].columns) == list(columns)
    assert found(frame, keep=list(columns)) == {}


def test_the_parts_of_a_sum_are_a_leak(rng):
    points, values = quantities(rng, 500)
    part = values / 2 + rng.normal(size=500)
    assert found(frame_of(points, values, first=part, second=values - part))["Leak"].columns == [
        "first",
        "second",
    ]


def test_an_easy_table_is_no_leak_but_a_label_with_slips_is(rng):
    labels = rng.integers(0, 2, 600)
    easy = frame_of(rng.normal(size=(600, 4)) + np.outer(labels, [8, 3, 0, 0]), labels)
    points = rng.normal(size=(600, 4))
    for frame in (easy, frame_of(*load_iris(return_X_y=True)), frame_of(points, points[:, 0] > 0)):
        assert found(frame) == {}
    assert "Leak" in found(easy.iloc[:, 1:].assign(paid=labels * rng.gamma(2, 50, 600)))
    points, labels = split_by_a_line(rng, 800, noise=0.6)
    status = np.where(labels ^ (np.arange(800) % 30 == 0), "open", "shut")
    assert "Leak" in found(frame_of(points, labels, status=status))


def test_a_few_long_runs_a_late_change_and_a_shift_to_a_hard_class_are_found(rng):
    owners = np.repeat(np.arange(4), 120)
    corners = 3.0 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    runs = frame_of(corners[owners] + 0.3 * rng.normal(size=(480, 2)), owners % 2)
    points, labels = split_by_a_line(rng, 900)
    labels[-110:] = points[-110:, 1] > 0
    is_hard = rng.random(800) < np.linspace(0, 1, 800)
    shifting = frame_of(rng.normal(size=(800, 3)) + 4 * is_hard[:, None], is_hard * rng.integers(1, 3, 800))
    assert [set(found(frame)) for frame in (runs, frame_of(points, labels), shifting)] == [{"Drift"}] * 3
    assert found(shifting.sample(frac=1, random_state=0).sort_values("y")) == {}


def test_drift_is_found_by_a_timestamp_with_gaps_in_a_shuffled_file(rng):
    points, labels = split_by_a_line(rng, 700)
    ages = rng.random(700)
    stamps = np.where(np.arange(700) % 50, np.round(1.6e9 + 1e7 * ages), np.nan)
    assert (
        found(frame_of(points + 4 * ages[:, None], labels, timestamp=stamps))["Drift"].column == "timestamp"
    )


def test_a_full_grid_in_its_own_order_raises_nothing():
    grid = pd.MultiIndex.from_product([["low", "fair", "good", "best"]] * 5, names=list("abcde")).to_frame(
        index=False
    )
    ranks = grid.apply(lambda column: pd.factorize(column)[0])
    assert found(grid.assign(y=2 * ranks.a + ranks.b + ranks.e > 6)) == {}
