import json
import os
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from commands import assert_same_stores, finish, start
from oracles import all_distances, awkward_points, brute_log_density, brute_neighbors
from sklearn.neighbors import KNeighborsClassifier

from nnscale_dask.jobs import queries as query_jobs
from nnscale_dask.pairwise.dispatch import reduce
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes

POINTS = awkward_points("normal", 340, 3)
REFERENCE, QUERIES = POINTS[40:], POINTS[:40]
LABELS = np.array(["low", "high"])[(REFERENCE[:, 0] > 0).astype(int)]


def save(name, points, **columns):
    if name.endswith(".npy"):
        np.save(name, np.asfortranarray(points))
    elif name.endswith(".zarr"):
        variables = {key: ("row", values.astype(object)) for key, values in columns.items()}
        chunked = ("row", "feature"), da.from_array(points, 70)
        xr.Dataset({"points": chunked, **variables}).to_zarr(name, consolidated=False)
    else:
        frame = pd.DataFrame(points, np.arange(len(points)) ** 2, ["a", "b", "c"]).assign(**columns)
        frame = frame.iloc[:, :: -1 if name.startswith("q") else 1]
        frame.to_csv(name) if name.endswith(".csv") else frame.to_parquet(name, row_group_size=70)
    return name


@pytest.mark.parametrize("suffix", [".npy", ".zarr", ".parquet", ".csv"])
def test_each_command_on_each_format(nnscale, suffix):
    files = save("r" + suffix, REFERENCE), save("q" + suffix, QUERIES)
    assert nnscale("neighbors", *files, "-k", 3, "-o", "n.zarr")[0] == 0
    found = xr.open_zarr("n.zarr")
    np.testing.assert_array_equal([found.distance, found.row], brute_neighbors(REFERENCE, QUERIES, 3))
    _, out, err = nnscale("density", files[0], "--bandwidth", 0.5, 1, 2, "--json")
    assert "300/300 queries" in err
    expected = brute_log_density(REFERENCE, None, np.array([0.5, 1, 2]))
    np.testing.assert_allclose(xr.open_zarr(json.loads(out)["store"]).log_density, expected, atol=1e-9)

    np.save("y.npy", LABELS)
    labelled = save("labelled" + suffix, REFERENCE, Kind=LABELS), files[1]
    labels = ("--labels", "y.npy") if suffix == ".npy" else ("--target", "kind")
    assert nnscale("predict", *labelled, *labels, "-o", "p.zarr")[0] == 0
    assert xr.open_zarr("p.zarr").label.values.tolist() == LABELS[found.row[:, 0]].tolist()
    assert nnscale("predict", *labelled, *labels, "--bandwidth", 0.5, "-o", "w.zarr")[0] == 0
    high = brute_log_density(REFERENCE, QUERIES, 0.5, members=LABELS == "high") - brute_log_density(
        REFERENCE, QUERIES, 0.5
    )
    np.testing.assert_allclose(
        xr.open_zarr("w.zarr").posterior.sel({"class": "high"}), np.exp(high), atol=1e-9
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_ids_are_left_out_of_any_table_unless_kept(nnscale, suffix):
    getattr(pd.DataFrame({"id": [1, 2, 90], "x": [0.5, 9.5, 1.5]}), f"to_{suffix}")(
        f"r.{suffix}", index=False
    )
    assert "Left out id" in nnscale("neighbors", f"r.{suffix}", "-o", "a.zarr")[2]
    nnscale("neighbors", f"r.{suffix}", "--keep", "id", "-o", "b.zarr")
    assert [xr.open_zarr(name).row.values[0, 0] for name in ("a.zarr", "b.zarr")] == [2, 1]


def test_one_column_files_and_empty_rows(nnscale):
    for name, text in {
        "r": "x\n0.5\n5.5\n",
        "y": "kind\nlow\nhigh\n",
        "q": "x\n6\n",
        "gap": "x,z\n1,2\n,\n3,4\n",
    }.items():
        Path(f"{name}.csv").write_text(text)
    nnscale("predict", "r.csv", "q.csv", "--labels", "y.csv", "-o", "p.zarr")
    assert xr.open_zarr("p.zarr").label.values.tolist() == ["high"]
    assert (
        "no answer for 1 row without a value in any feature (data row 2)"
        in nnscale("neighbors", "r.csv", "gap.csv")[2]
    )
    assert xr.open_zarr("gap-neighbors.zarr").row.values.ravel().tolist() == [0, -1, 0]


@pytest.mark.slow
def test_the_flow_writes_the_same_store(nnscale):
    files = save("r.npy", REFERENCE), save("q.npy", QUERIES)
    nnscale("neighbors", *files, "-o", "plain.zarr")
    assert (
        "Dask dashboard"
        in finish(start("neighbors", *files, "-o", "flow.zarr", "--prefect", "--workers", 1))[1]
    )
    assert_same_stores("plain.zarr", "flow.zarr")


def test_resuming_computes_only_what_is_missing_and_notices_a_changed_input(nnscale, monkeypatch):
    monkeypatch.setattr(query_jobs, "_CHUNK_BYTES", 20_000)
    command = "neighbors", save("r.npy", REFERENCE), "-k", 2, "-o"
    nnscale(*command, "whole.zarr")
    nnscale(*command, "parts.zarr")
    zarr.open_array("parts.zarr/units/done")[1] = 0
    os.remove("parts.zarr/row/c/1/0")
    untouched = os.stat("parts.zarr/row/c/0/0").st_mtime_ns
    nnscale(*command, "parts.zarr")
    assert_same_stores("whole.zarr", "parts.zarr")
    assert os.stat("parts.zarr/row/c/0/0").st_mtime_ns == untouched
    np.testing.assert_array_equal(xr.open_zarr("parts.zarr").row, brute_neighbors(REFERENCE, None, 2)[1])
    save("r.npy", REFERENCE + 1)
    assert "its input has changed" in nnscale(*command, "parts.zarr")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("neighbors", "r.npy", "-k", 300), "n_neighbors is 300"),
        (("neighbors", "r.npy", "narrow.npy"), "2 columns and reference has 3"),
        (("neighbors", "missing.npy"), "no file or folder"),
        (("neighbors", "empty.npy"), "Cannot read"),
        (("neighbors", "text.parquet", "r.npy"), "3 columns and reference has 4"),
        (("density", "r.npy", "--bandwidth", 0), "bandwidth must be positive"),
        (("predict", "r.npy"), "needs the reference's labels"),
    ],
)
def test_bad_input_is_named(nnscale, arguments, message):
    save("r.npy", REFERENCE), save("narrow.npy", QUERIES[:, :2]), save("text.parquet", REFERENCE, kind=LABELS)
    Path("empty.npy").touch()
    code, _, err = nnscale(*arguments)
    assert code == 2
    assert message in err.splitlines()[-1]


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.parametrize("k", [1, 4, 25])
@pytest.mark.parametrize("chunk", [None, 20])
def test_points_at_the_last_distance_share_the_vote(kind, k, chunk):
    points = awkward_points(kind, 600, 2)
    labels = np.random.default_rng(0).integers(3, size=600)
    distances = all_distances(points, points) + np.diag(np.full(600, np.inf))
    edges = np.sort(distances)[:, k - 1, None]
    inside, at_edge = distances < edges, distances == edges
    shares = inside + at_edge * (k - inside.sum(1, keepdims=True)) / at_edge.sum(1, keepdims=True)
    with dask.config.set({"array.chunk-size": "16kB"}):
        given = da.from_array(points, chunk) if chunk else points
        (found,) = reduce(NeighborVotes(k, Space(), np.arange(3)), given, [labels], None)
    np.testing.assert_allclose(found, shares @ np.eye(3)[labels] / k, atol=1e-12)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_reducing_uses_the_metric_that_was_asked_for(nnscale, metric):
    labels = np.where(REFERENCE[:, 0] + np.random.default_rng(0).normal(size=300) > 0, "high", "low")
    table = save("r.parquet", REFERENCE, kind=labels)
    command = "predict", table, table, "--target", "kind", "--metric", metric, "--json", "--reduce"
    assert json.loads(nnscale(*command, "condense")[1])["accuracy"] == 1  # Hart's guarantee.
    model = KNeighborsClassifier(3, metric=metric)
    is_kept = model.fit(REFERENCE, labels).predict(None) == labels
    expected = model.set_params(n_neighbors=1).fit(REFERENCE[is_kept], labels[is_kept]).predict(REFERENCE)
    edited = xr.open_zarr(json.loads(nnscale(*command, "edit")[1])["store"])
    assert edited.label.values.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("quantize", "--metric", "cosine"), "suit only Euclidean distance"),
        (("condense", "--metric", "minkowski", "-p", 3), "power of 1, 2 or infinity"),
        (("edit", "--period", 4), "cannot wrap distances"),
    ],
)
def test_reducing_refuses_a_metric_that_it_cannot_use(nnscale, options, message):
    table = save("r.parquet", REFERENCE, kind=LABELS)
    code, _, err = nnscale("predict", table, table, "--target", "kind", "--reduce", *options)
    assert (code, message in err) == (2, True), err
