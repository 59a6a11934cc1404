"""Prose as a feature, without any model. scikit-learn's own pipeline and brute force are the oracles."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nnscale_dask as nn
from nnscale_dask.curves.learners.base import Lesson
from nnscale_dask.diagnostics.large_input import assess_any
from nnscale_dask.findings.checks import Copies
from nnscale_dask.io.formats.opener import open_source
from nnscale_dask.io.tables import columns, table
from nnscale_dask.io.tables.encoding import fit_encoding
from nnscale_dask.io.tables.whole import open_labelled, read_whole
from nnscale_dask.specs.curve import AssessSpec
from nnscale_dask.specs.reading import ReadOptions
from nnscale_dask.text.texts import Texts
from nnscale_dask.text.tfidf import Reduction, Weights
from nnscale_dask.text.twins import twin_pairs

SYLLABLES = [consonant + vowel for consonant in "bdgklmnpstz" for vowel in "aeiou"]
FILLERS = [first + second for first in SYLLABLES[:20] for second in SYLLABLES[:15]]
MOODS = [["dreadful", "broken", "useless"], ["splendid", "sturdy", "lovely"]]


def reviews(n_rows, seed=0, n_fillers=8):
    """Two words of each text tell its mood."""
    rng = np.random.default_rng(seed)
    moods = rng.integers(2, size=n_rows)
    words = [[*rng.choice(FILLERS, n_fillers), *rng.choice(MOODS[mood], 2)] for mood in moods]
    return pd.DataFrame({"review": [" ".join(rng.permutation(own)) for own in words], "mood": moods})


def prose_columns(frame, **options):
    frame = frame.assign(size=np.random.default_rng(0).random(len(frame)), y=np.arange(len(frame)) % 2)
    return [field.name for field in read_whole(frame, ReadOptions(target="y", **options)).table.choice.texts]


@pytest.mark.parametrize(
    ("name", "pattern", "n_distinct", "is_prose"),
    [
        ("note", "The parcel came late, and {} was torn", 60, True),
        ("query", "cheap flights to {}", 60, True),
        ("headline", "Markets Fall As The {} Talks Stall Again", 60, True),
        ("comment", "这个产品的质量非常好我很喜欢{}", 60, True),
        ("passenger", "Braund, Mr. Owen {}son", 60, False),
        ("name", "maria van der {}", 60, False),
        ("place", "12 Old {} Street, Springfield", 60, False),
        ("key", "{}-4f2a-9c1e-77ab", 60, False),
        ("answer", "I neither agree nor disagree with {} at all", 5, False),
    ],
)
def test_prose_is_told_from_names_ids_and_categories(name, pattern, n_distinct, is_prose):
    frame = pd.DataFrame({name: [pattern.format(FILLERS[row % n_distinct]) for row in range(60)]})
    assert prose_columns(frame) == [name] * is_prose
    assert prose_columns(frame, text=[name]) == [name]
    assert prose_columns(frame, categorical=[name]) == []


def test_distinct_titles_are_prose_if_the_user_insists_on_them():
    frame = pd.DataFrame({"title": [f"Blue {word.title()}" for word in FILLERS[:60]]})
    assert (prose_columns(frame), prose_columns(frame, keep=["title"])) == ([], ["title"])


def test_the_weights_are_those_of_a_vectoriser_that_saw_only_the_training_rows():
    cells = reviews(80).review.to_numpy(object)
    counts = Texts(cells).words
    ours = Weights.learnt(counts[:50], 10**6).apply(counts)
    theirs = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(cells[:50]).transform(cells)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_a_fit_learns_nothing_from_the_texts_that_it_is_not_trained_on():
    frame = reviews(120)
    changed = frame.assign(review=[*frame.review[:70], *reviews(50, seed=1).review])
    products = []
    for own in (frame, changed):
        assessment = assess_any(own, AssessSpec(target="mood", independent=True))
        (table, features, _), places = assessment.reading, np.argsort(assessment.source_rows)
        lesson = Lesson(
            features, places[:60], places[60:70], table.target.take(places[:60]), assessment.score, 0
        )
        (points, queries), (words, asked) = lesson.points, lesson.with_sparse_prose(lambda own: own.points)
        narrow = lesson.with_narrow_prose()
        products.append([queries @ points.T, narrow[1] @ narrow[0].T, (asked @ words.T).toarray()])
    np.testing.assert_allclose(*products, atol=1e-3)


def test_a_text_without_a_known_word_is_not_everyones_neighbour():
    points = Reduction.of_all(Texts(reviews(200).review.to_numpy(object))).vectors(
        Texts(np.array(["", "qqq", *reviews(20, seed=1).review], object))
    )
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1)
    assert (points[2:] @ points[0]).max() < 0.5


def test_the_order_of_the_rows_changes_no_point():
    frame = reviews(150)
    np.testing.assert_array_equal(
        nn.read_table(frame, "mood")[0][::-1], nn.read_table(frame[::-1], "mood")[0]
    )


def test_text_and_numbers_work_together_for_classes():
    frame = reviews(300).assign(size=np.random.default_rng(1).normal(size=300))
    frame["kind"] = np.char.add(
        np.where(frame.mood, "good", "bad"), np.where(frame["size"] > 0, " big", " small")
    )
    # Either column alone errs on half of the rows.
    assert nn.assess(frame, "kind", ignore="mood", model="logistic", n_samples=[299]).error[0].item() < 0.1


def test_text_and_numbers_work_together_for_a_quantity():
    frame = reviews(300).assign(size=np.random.default_rng(1).normal(size=300))
    frame["price"] = 2 * frame.mood + frame["size"]
    # Either column alone leaves an RMSE of one.
    assert nn.assess(frame, "price", ignore="mood", model="ridge", n_samples=[299]).error[0].item() < 0.4


def test_prose_in_very_many_classes_still_gets_the_sparse_model():
    frame = reviews(440, n_fillers=4)
    frame["topic"] = np.char.add("zu", np.tile(FILLERS[:110], 4))
    frame["review"] += " " + frame.topic
    answer = nn.assess(frame, "topic", ignore="mood", n_samples=[439], independent=True)
    assert {"logistic", "discriminant"} <= set(answer.model.values)
    assert answer.rule.values[0] == "logistic"
    assert answer.error[0].item() < 0.2  # From three or four rows a class, where a guess errs on 99%.


def test_a_users_model_gets_the_text():
    frame = reviews(80).assign(size=np.random.default_rng(1).normal(size=80))
    frame.loc[3, "review"] = None
    model = make_pipeline(make_column_transformer((TfidfVectorizer(), "review")), LogisticRegression(C=10))
    assert nn.assess(frame, "mood", model=model, n_samples=[79], n_jobs=1).error[0].item() < 0.1


def test_twins_are_found_as_brute_force_finds_them():
    cells = list(reviews(200, n_fillers=20).review)
    cells += [f"RT {cell}" for cell in cells[:30]] + [cell.upper() + "!" for cell in cells[30:60]]
    counts = Texts(np.array(cells, object)).words
    points = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(cells)
    expected = set(zip(*np.nonzero(np.triu((points @ points.T).toarray(), 1) > 0.8), strict=True))
    assert len(expected) == 60
    assert set(zip(*twin_pairs(counts), strict=True)) == expected


def copies_in(frame):
    findings = assess_any(frame, AssessSpec(target="mood")).findings
    return sum(own.count for own in findings if isinstance(own, Copies))


def test_repeated_and_nearly_repeated_texts_are_copies():
    frame = reviews(200, n_fillers=20)
    forwarded = frame[:40].assign(review="Fwd: " + frame.review[:40])
    assert copies_in(frame) == 0
    assert copies_in(pd.concat([frame, forwarded, frame[40:60]], ignore_index=True)) == 60


def test_a_text_that_rows_of_any_label_share_makes_no_copies():
    rng = np.random.default_rng(0)
    frame = pd.concat([reviews(80)] * 3, ignore_index=True)
    assert copies_in(frame.assign(mood=rng.integers(2, size=240), size=rng.random(240))) == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_and_neighbors_read_the_queries_text(nnscale, suffix):
    reference, queries = reviews(300, n_fillers=5), reviews(40, seed=1, n_fillers=5)
    queries.loc[0] = reference.loc[7]
    for name, frame in (("reference", reference), ("queries", queries)):
        getattr(frame, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    files = f"reference.{suffix}", f"queries.{suffix}", "--target", "mood"
    assert nnscale("predict", *files, "-k", 15, "--export", "labels.csv")[0] == 0
    assert np.mean(pd.read_csv("labels.csv").label == queries.mood) >= 0.85
    assert nnscale("neighbors", *files, "-o", "found.zarr")[0] == 0

    found = xr.open_zarr("found.zarr", consolidated=False)
    assert (found.row.values[0, 0], found.distance.values[0, 0]) == (7, pytest.approx(0, abs=1e-6))


def test_a_table_that_is_read_in_pieces_gives_the_same_points(tmp_path, monkeypatch):
    frame, options = reviews(200), ReadOptions(target="mood")
    frame.to_parquet(path := tmp_path / "reviews.parquet", row_group_size=50)
    monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(table, "_PIECE_BYTES", 40_000)
    lazy = table.open_table(open_source(path, options), options, "reviews", needs_labels=True)
    points = lazy.points(fit_encoding(lazy.choice, lazy.survey)[0], lazy.survey.used)
    assert points.npartitions > 1
    np.testing.assert_allclose(points.compute(), nn.read_table(frame, "mood")[0], atol=1e-6)


@pytest.mark.parametrize(
    "columns", [["review", "mood"], ["id", "review", "mood"], ["review", "mood", "judge"]]
)
@pytest.mark.parametrize("labelled", [slice(0, 40), slice(60, 100)])
def test_unlabelled_sentences_at_either_end_of_a_file_are_rows(tmp_path, columns, labelled):
    frame = reviews(100).assign(id=[f"r{row}" for row in range(100)])
    frame["review"] = frame.review.str.replace(" ", '; "so", ', n=1)
    frame["mood"] = frame.mood[labelled].map({0: "bad", 1: "good"})
    frame["judge"] = frame.mood.str.len()
    frame[columns].to_csv(tmp_path / "reviews.csv", index=False)
    table = read_whole(tmp_path / "reviews.csv", ReadOptions(target="mood")).table
    assert (table.survey.n_rows, len(table.survey.unlabelled_rows)) == (40, 60)
    assert list(table.survey.sample.texts[0].cells) == list(frame.review[labelled])


def test_a_file_of_nothing_but_sentences_is_one_column(tmp_path):
    texts = [
        f"{text}{', and' * (row % 3)} for {row} days{' now' * (row % 5)}"
        for row, text in enumerate(reviews(40).review)
    ]
    pd.DataFrame({"review": texts}).to_csv(tmp_path / "new.csv", index=False)
    whole = read_whole(
        tmp_path / "new.csv",
        ReadOptions(),
        open_labelled(tmp_path / "new.csv", ReadOptions(), np.arange(40) % 2),
    )
    assert list(whole.table.survey.sample.texts[0].cells) == texts


@pytest.mark.slow
def test_no_output_holds_a_text(nnscale):
    frame = reviews(100)
    frame.to_csv("reviews.csv", index=False)
    code, output, errors = nnscale("curve", "reviews.csv", "--target", "mood", "--json")
    assert code == 0
    Path("reviews.csv").unlink()
    written = [path.read_bytes().decode("latin1") for path in Path().rglob("*") if path.is_file()]
    assert "prose" in output
    assert not [word for own in MOODS for word in own if word in "".join([output, errors, *written])]
