"""Every command sees the same rows of a table, however it was saved, and queries are encoded as their reference."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from oracles import brute_log_density, brute_neighbors
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import nnscale_dask as nn
from nnscale_dask.io.tables import columns, table
from nnscale_dask.specs.base import validated
from nnscale_dask.specs.queries import PredictSpec


def random_frame(seed, n_rows=70):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a_size": rng.normal(size=n_rows).round(4),
            "b_count": rng.integers(0, 9, n_rows),
            "c_colour": pd.Categorical(rng.choice(["red", "grün", "dark blue", "a,b"], n_rows)),
            "d_day": pd.Timestamp("2019-05-01") + pd.to_timedelta(rng.integers(0, 10**8, n_rows), "s"),
            "e_vector": list(rng.normal(size=(n_rows, 3)).round(4)),
            "f_wet": rng.random(n_rows) < 0.5,
            "kind": rng.choice(["cat", "dog", "eel"], n_rows),
        },
        pd.Index(np.sort(rng.choice(10**5, n_rows, replace=False)), name="case_id"),
    )
    for name in ("a_size", "c_colour", "d_day"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.1)
    return frame


def encoded(frame, reference=None):
    """As the manual says, in pandas."""
    reference = frame if reference is None else reference
    days, known = ((one.d_day - pd.Timestamp(0)) / pd.Timedelta(days=1) for one in (frame, reference))
    colours = [frame.c_colour == colour for colour in sorted(reference.c_colour.dropna().unique())]
    return np.column_stack(
        [
            frame.a_size.fillna(reference.a_size.median()),
            frame.b_count,
            np.column_stack([*colours, frame.c_colour.isna()]) * 0.5**0.5,
            (days.fillna(known.median()) - known.median()) / known.std(ddof=0),
            np.stack(frame.e_vector),
            frame.f_wet,
        ]
    )


def with_lists(frame):
    return frame.assign(e_vector=[vector.tolist() for vector in frame.e_vector])


def in_polars(frame):
    return pl.from_pandas(with_lists(frame).reset_index())


def in_xarray(frame):
    dataset = frame.drop(columns="e_vector").astype({"c_colour": object, "kind": object}).to_xarray()
    return dataset.assign(e_vector=(("case_id", "part"), np.stack(frame.e_vector)))


def in_dask(frame):
    import pyarrow as pa

    lists = with_lists(frame).astype({"e_vector": pd.ArrowDtype(pa.list_(pa.float64()))})
    return dd.from_pandas(lists, npartitions=12)


WRITERS = {
    "pandas.csv": lambda frame, name: frame.to_csv(name),
    "pandas.tsv.gz": lambda frame, name: with_lists(frame).to_csv(name, sep="\t", decimal=","),
    "pandas.xlsx": lambda frame, name: with_lists(frame).to_excel(name),
    "pandas.parquet": lambda frame, name: frame.to_parquet(name, row_group_size=16),
    "pandas.jsonl": lambda frame, name: frame.reset_index().to_json(
        name, orient="records", lines=True, date_format="iso"
    ),
    "dask": lambda frame, name: in_dask(frame).to_parquet(name),
    "polars.parquet": lambda frame, name: in_polars(frame).write_parquet(name),
    "polars.ndjson": lambda frame, name: in_polars(frame).write_ndjson(name),
    "xarray.zarr": lambda frame, name: in_xarray(frame).to_zarr(name, consolidated=False),
}


def save(frame, name):
    WRITERS[name.removeprefix("q-")](frame, name)
    return name


@pytest.fixture
def in_pieces(monkeypatch):
    monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(table, "_PIECE_BYTES", 1500)
    monkeypatch.setattr("nnscale_dask.jobs.queries._CHUNK_BYTES", 16_000)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_every_command_sees_the_same_rows_in_every_format(nnscale, request, name, seed):
    if seed % 2:
        request.getfixturevalue("in_pieces")
    frame = random_frame(seed)
    points, labels = encoded(frame), frame.kind.to_numpy(object)
    X, y = nn.read_table(save(frame, name), "kind")
    order = slice(None)
    if name == "xarray.zarr":  # Its columns have no order, and a matrix is put first.
        order = [*range(8, 11), *range(8), 11]
    np.testing.assert_allclose(X, points[:, order], atol=1e-9)
    assert y.tolist() == labels.tolist()

    given = name, "--target", "kind", "--scale", "none", "--json"
    distances, rows = brute_neighbors(points, None, 1)
    stores = {
        command: json.loads(nnscale(command, *given, *more)[1])
        for command, *more in (("neighbors",), ("density", "--bandwidth", 2), ("predict",))
    }
    found, density, predicted = (xr.open_zarr(answer["store"]) for answer in stores.values())
    np.testing.assert_allclose(found.distance, distances, atol=1e-9)
    assert found.query_id.values.tolist() == frame.index.tolist()
    assert found.neighbor_id.values.tolist() == frame.index.to_numpy()[rows].tolist()
    np.testing.assert_allclose(density.log_density, brute_log_density(points, None, 2.0), atol=1e-8)
    assert predicted.label.values.tolist() == labels[rows[:, 0]].tolist()
    error = np.mean(labels[rows[:, 0]] != labels)
    assert stores["predict"]["error"] == pytest.approx(error)
    assert json.loads(nnscale("curve", *given, "--rules", "1-NN")[1])["error"] == pytest.approx(error)


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, in_polars, in_dask, lambda frame: in_polars(frame).to_arrow()]
)
def test_frames_give_what_their_files_do(convert):
    frame = random_frame(3)
    np.testing.assert_allclose(nn.read_table(convert(frame), "kind")[0], encoded(frame), atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second"), list(zip(WRITERS, [*list(WRITERS)[4:], *list(WRITERS)[:4]], strict=True))
)
def test_queries_in_any_format_are_encoded_as_the_reference(nnscale, first, second):
    reference, queries = random_frame(4), random_frame(5, 30)
    queries["c_colour"] = pd.Categorical(queries.c_colour.astype(object).replace({"red": "pink"}))
    files = save(reference, first), save(queries.iloc[:, ::-1], f"q-{second}")
    code, _, err = nnscale("neighbors", *files, "--target", "kind", "-k", 2, "-o", "n.zarr")
    assert code == 0, err
    assert "c_colour has values that the reference lacks" in err
    expected = brute_neighbors(encoded(reference), encoded(queries, reference), 2)[0]
    np.testing.assert_allclose(xr.open_zarr("n.zarr").distance, expected, atol=1e-9)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_dates_that_json_stores_as_counts_meet_real_ones(nnscale, unit):
    frame = random_frame(6)
    counts = (frame.d_day - pd.Timestamp(0)) / pd.Timedelta(1, unit)
    files = [save(frame, "pandas.parquet"), save(frame.assign(d_day=counts), "pandas.jsonl")]
    for pair in (files, files[::-1]):
        store = json.loads(
            nnscale("neighbors", *pair, "--target", "kind", "--scale", "standard", "--json")[1]
        )["store"]
        np.testing.assert_allclose(xr.open_zarr(store).distance, 0, atol=1e-9)


@pytest.fixture
def census(nnscale):
    """Units that differ widely, gaps, and a test file with other spellings, columns and categories."""
    rng = np.random.default_rng(8)
    job, age = rng.choice(["clerk", "smith", "nurse", "cook"], 900), rng.normal(40, 9, 900).round(2)
    frame = pd.DataFrame(
        {
            "Id": [f"=p{row:04}" for row in range(900)],
            "age": age,
            "pay": rng.normal(3e4, 9e3, 900).round(2),
            "job": job,
        }
    )
    frame["rich"] = np.where(age + 12 * (job == "smith") + rng.normal(0, 3, 900) > 44, ">50K", "<=50K")
    frame.loc[::17, "pay"] = np.nan
    train, test = frame[:700], frame[700:].copy()
    test.loc[::9, "job"] = "pilot"
    train.to_csv("train.csv", index=False)
    test.assign(rich=test.rich + ".", job=test.job.str.title()).iloc[:, ::-1].to_csv(
        "test.csv", index=False, sep=";"
    )
    return train, test


def test_predict_equals_a_careful_pipeline_and_exports_ids(nnscale, census):
    train, test = census
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(OneHotEncoder(handle_unknown="ignore"), FunctionTransformer(lambda x: x * 0.5**0.5))
    encoder = make_column_transformer((numbers, ["age", "pay"]), (words, ["job"]))
    expected = make_pipeline(encoder, KNeighborsClassifier(5)).fit(train, train.rich).predict(test)
    command = "predict", "train.csv", "test.csv", "--target", "rich", "-k", 5, "--export"
    _, out, err = nnscale(*command, "out.csv")
    assert f"Accuracy: {np.mean(expected == test.rich):.1%} on 200 labelled queries" in out
    assert "Used standardised features" in err
    assert pd.read_csv("out.csv").Id.tolist() == ("'" + test.Id).tolist()
    assert (
        nnscale(*command, "out.csv")[0]
        == nnscale(*command, "out.parquet")[0]
        == nnscale(*command, "out.parquet")[0]
        == 0
    )
    exported = pd.read_parquet("out.parquet")
    assert list(exported) == ["query", "Id", "label", "posterior <=50K", "posterior >50K"]
    assert (exported.Id.tolist(), exported.label.tolist()) == (test.Id.tolist(), expected.tolist())


def test_an_export_replaces_nothing_of_the_users(nnscale, census):
    Path("mine.csv").write_text("query,label\n1,a\n")
    census[0].to_parquet("mine.parquet")
    for name in ("train.csv", "mine.csv", "mine.parquet", "out.xlsx"):
        before = Path(name).exists() and Path(name).read_bytes()
        code, _, err = nnscale("neighbors", "train.csv", "--export", name)
        assert (code, "--export" in err, Path(name).exists() and Path(name).read_bytes()) == (2, True, before)
    assert not list(Path().glob("*.zarr"))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_unlabelled_rows_are_answered_but_do_not_vote(nnscale, request, is_lazy):
    if is_lazy:
        request.getfixturevalue("in_pieces")
    points = np.random.default_rng(1).normal(size=(200, 2))
    labels = np.where(np.arange(200) % 3, np.sign(points[:, 0]), np.nan)
    pd.DataFrame(points, columns=["u", "v"]).assign(y=labels).to_parquet("a.parquet", row_group_size=30)
    out = nnscale("predict", "a.parquet", "--target", "y", "--json", "-o", "p.zarr")[1]
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * 200)
    expected = labels[np.where(np.isnan(labels), np.inf, distances).argmin(axis=1)]
    assert xr.open_zarr("p.zarr").label.values.tolist() == expected.tolist()
    assert json.loads(out)["n_scored"] == 133


def test_tables_without_names_are_matched_by_position(nnscale):
    points = np.random.default_rng(2).normal(size=(60, 2)).round(3)
    frame = pd.DataFrame(
        {"n": range(1, 61), "y": np.where(points[:, 0] > 0, "p", "q"), "u": points[:, 0], "v": points[:, 1]}
    )
    frame.to_csv("r.data", index=False, header=False)
    for number, queries in enumerate((frame, frame.assign(y=""), frame.drop(columns="y"), frame[["u", "v"]])):
        queries[:20].to_csv("q.data", index=False, header=False)
        code, _, err = nnscale("neighbors", "r.data", "q.data", "--target", 2, "-o", f"{number}.zarr")
        assert code == 0, err
        assert xr.open_zarr(f"{number}.zarr").row.values[:, 0].tolist() == list(range(20))


def test_a_flow_and_a_command_settle_and_refuse_the_same_settings(nnscale, census):
    files = {"reference": "train.csv", "target": "rich"}
    assert [
        PredictSpec(**files, **more).method for more in ({}, {"bandwidth": [0.5]}, {"bandwidth": "cv"})
    ] == ["knn", "parzen", "parzen"]
    assert PredictSpec(**PredictSpec(**files).model_dump()).method == "knn"
    for settings, options, message in (
        (
            {"bandwidth": [1], "n_neighbors": 3},
            ("--bandwidth", 1, "-k", 3),
            "do not apply to the method parzen",
        ),
        (
            {"method": "knn", "window": "hypercube"},
            ("--method", "knn", "--window", "hypercube"),
            "do not apply",
        ),
        ({"labels": "test.csv"}, ("--labels", "test.csv"), "labels are given twice"),
        ({"reduce": "edit"}, ("--reduce", "edit"), "needs a file of queries"),
    ):
        with pytest.raises(ValueError, match=message):
            validated(PredictSpec, files | settings)
        assert message in nnscale("predict", "train.csv", "--target", "rich", *options)[2]
