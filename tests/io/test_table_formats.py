"""What a format declares is believed: its types, encodings, index, partitions and order."""

import datetime
import gzip
import json
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from oracles import brute_neighbors
from pyarrow import parquet

import nnscale_dask as nn
from nnscale_dask.io.formats import parquet as parquet_source
from nnscale_dask.io.formats import source, text
from nnscale_dask.io.tables import columns, table

RNG = np.random.default_rng(12)
POINTS = RNG.normal(size=(150, 3)).round(3)
LABELS = (POINTS[:, 1] > 0).astype(int)
FRAME = pd.DataFrame(POINTS, columns=["u", "v", "w"]).assign(y=LABELS)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["held", "in pieces"])
def pieces(request, monkeypatch):
    """The second reads these small tables as it would large ones."""
    if request.param == "in pieces":
        monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
        monkeypatch.setattr(table, "_PIECE_BYTES", 700)


def assert_reads(data, points=POINTS, labels=LABELS, target="y", **options):
    X, y = nn.read_table(data, target, **options)
    np.testing.assert_allclose(X, points, atol=1e-12)
    assert y.tolist() == list(labels)


def assert_searches(nnscale, points, *arguments):
    code, _, err = nnscale("neighbors", *arguments, "-k", 2, "-o", "found.zarr")
    assert code == 0, err
    distances, rows = brute_neighbors(points, None, 2)
    np.testing.assert_allclose(xr.open_zarr("found.zarr").distance, distances, atol=1e-12)
    np.testing.assert_array_equal(xr.open_zarr("found.zarr").row, rows)


def test_parts_keep_the_order_written(nnscale, pieces):
    dd.from_pandas(FRAME, npartitions=25).to_parquet("parts")
    assert_reads("parts")
    assert_searches(nnscale, POINTS, "parts", "--target", "y")
    dd.from_pandas(FRAME[["y"]], npartitions=11).to_parquet("labels")  # Its last column is the index.
    np.save("x.npy", POINTS)
    out = nnscale("predict", "x.npy", "--labels", "labels", "--json")[1]
    nearest = brute_neighbors(POINTS, None, 1)[1][:, 0]
    assert json.loads(out)["error"] == pytest.approx(np.mean(LABELS[nearest] != LABELS))


def test_a_null_vector_shifts_no_row(nnscale, pieces):
    vectors = [None if row in (0, 70, 71) else point.tolist() for row, point in enumerate(POINTS)]
    parquet.write_table(pa.table({"e": vectors, "y": LABELS}), "a.parquet", row_group_size=40)
    kept = np.delete(np.arange(150), [0, 70, 71])
    assert_reads("a.parquet", POINTS[kept], LABELS[kept])
    err = nnscale("neighbors", "a.parquet", "--target", "y", "-o", "n.zarr")[2]
    assert "3 rows without a value in any feature (data rows 1, 71, 72)" in err
    rows = xr.open_zarr("n.zarr").row.values[:, 0]
    assert rows[kept].tolist() == kept[brute_neighbors(POINTS[kept], None, 1)[1][:, 0]].tolist()
    assert rows[[0, 70, 71]].tolist() == [-1] * 3


def test_ragged_vectors_are_named_even_if_their_count_divides(nnscale, pieces):
    vectors = POINTS.tolist()
    vectors[100], vectors[101] = [1.0] * 2, [1.0] * 4
    parquet.write_table(pa.table({"e": vectors, "y": LABELS}), "a.parquet", row_group_size=50)
    with pytest.raises(ValueError, match=r"column e has \d values in data row 10[12]"):
        nn.read_table("a.parquet", "y")
    assert "column e has" in nnscale("neighbors", "a.parquet", "--target", "y")[2]


def test_a_declared_index_is_an_id():
    index = pd.Index(RNG.normal(size=150), name="depth")
    FRAME.set_index(index).to_parquet("pandas.parquet")
    dd.from_pandas(FRAME.set_index(np.arange(150) ** 2), npartitions=2).to_parquet("dask")
    xr.Dataset({"x": (("depth", "f"), POINTS), "y": ("depth", LABELS)}, {"depth": index}).to_zarr(
        "a.zarr", consolidated=False
    )
    FRAME.set_index(pd.Index(RNG.permutation(900)[:150], name="Sr. No.")).to_csv("a.csv")
    for data in ("pandas.parquet", "dask", "a.zarr", "a.csv", FRAME.set_index(index)):
        assert_reads(data, target="last")
    assert_reads("pandas.parquet", np.column_stack([POINTS, index]), keep=["depth"])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_is_decoded_as_xarray_does(nnscale, pieces, zarr_format):
    with_gap = POINTS.copy()
    with_gap[5, 2] = np.nan
    packing = {
        "x": {
            "dtype": "int16",
            "scale_factor": 0.001,
            "add_offset": 1,
            "_FillValue": -9999,
            "chunks": (1, 40),
        }
    }
    dataset = xr.Dataset({"x": (("f", "row"), with_gap.T), "y": ("row", LABELS)})
    dataset.to_zarr("a.zarr", encoding=packing, zarr_format=zarr_format, consolidated=False)
    filled = np.where(np.isnan(with_gap), np.nanmedian(with_gap[:, 2]), with_gap)
    assert_reads("a.zarr", filled)
    assert_searches(nnscale, filled, "a.zarr")
    dataset.transpose().to_zarr("b.zarr", encoding=packing, zarr_format=zarr_format, consolidated=False)
    np.testing.assert_allclose(nn.read_table("b.zarr/x", 1)[0], filled[:, 1:], atol=1e-12)


@pytest.mark.parametrize("writer", ["pandas", "dask", "polars"])
def test_a_partition_is_a_column(writer):
    frame = FRAME.assign(site=np.array(["a/b", "c d"])[np.arange(150) % 2], dose=np.arange(150) % 12 / 2)
    keys = ["y", "site", "dose"]
    if writer == "polars":
        pl.from_pandas(frame).write_parquet("t", partition_by=keys)
    else:
        (frame if writer == "pandas" else dd.from_pandas(frame, 2)).to_parquet("t", **{
            "partition_cols" if writer == "pandas" else "partition_on": keys
        })  # fmt: skip
    X, y = nn.read_table("t", "y")
    expected = np.column_stack([POINTS, frame.site == "c d", frame.dose, LABELS])
    assert sorted(np.column_stack([X, y]).tolist()) == sorted(expected.tolist())


def test_parts_take_the_widest_type(nnscale, pieces):
    Path("t").mkdir()
    values = [np.float32([0.5, 4.25]), np.array([2**30 + 0.5, 2**30 + 1.0]), np.array([7, 9])]
    for number, part in enumerate(values):
        pd.DataFrame({"a": part}).to_parquet(f"t/{number}.parquet")
    assert_searches(nnscale, np.concatenate(values)[:, None], "t")


def test_unused_columns_of_any_type_are_never_converted(nnscale):
    others = {
        "image": [{"bytes": b"\x89PNG", "path": "p"}] * 150,
        "tags": pa.array([[("k", 1)]] * 150, pa.map_(pa.string(), pa.int8())),
        "blob": [b"\xff"] * 150,
        "words": [["a"] * (row % 3) for row in range(150)],
        "tokens": [[1] * (1 + row % 3) for row in range(150)],
    }
    parquet.write_table(pa.table(others | dict(FRAME.items())), "a.parquet")
    assert_reads("a.parquet", ignore=["tokens"])
    assert_searches(nnscale, POINTS, "a.parquet", "--target", "y", "--ignore", "tokens")
    assert_reads(FRAME.assign(thing=[object()] * 150))
    with pytest.raises(ValueError, match="column blob holds neither"):
        nn.read_table("a.parquet", "y", features=["blob"])


def test_tensors_and_sparks_vectors_are_vectors():
    cubes = RNG.normal(size=(150, 2, 3))
    sparse = POINTS * (POINTS > 0)
    spark = [
        {"type": 0, "size": 3, "indices": np.flatnonzero(row).tolist(), "values": row[row > 0].tolist()}
        if number % 2
        else {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        for number, row in enumerate(sparse)
    ]
    for column, expected in (
        (pa.FixedShapeTensorArray.from_numpy_ndarray(cubes), cubes.reshape(150, 6)),
        (cubes.tolist(), cubes.reshape(150, 6)),
        (spark, sparse),
    ):
        parquet.write_table(pa.table({"e": column, "y": LABELS}), "a.parquet")
        assert_reads("a.parquet", expected)


def test_a_libsvm_pair_has_one_base_and_width(nnscale):
    Path("r.svm").write_text("1\n-1 1:2 2:1\n1 2:5\n")
    Path("q.svm").write_text("1 0:1 2:4\n-1 1:2 3:0.5\n")
    nnscale("neighbors", "r.svm", "q.svm", "-k", 3, "-o", "n.zarr")
    expected = brute_neighbors(
        np.array([[0.0, 0, 0, 0], [0, 2, 1, 0], [0, 0, 5, 0]]), np.array([[1, 0, 4, 0], [0, 2, 0, 0.5]]), 3
    )
    np.testing.assert_allclose(xr.open_zarr("n.zarr").distance, expected[0])


def test_declared_categories_hold():
    Path("a.arff").write_text(
        "@relation r\n@attribute c {5,6,700,'?'}\n@attribute y {0,1}\n@data\n5,0\n6,1\n700,0\n'?',1\n"
    )
    pd.DataFrame({"c": pd.Categorical([5, 6, 700, 8]), "y": [0, 1] * 2}).to_parquet("a.parquet")
    pd.DataFrame({"c": ["5", "6", "700", "08"], "y": [0, 1] * 2}).to_parquet("b.parquet")
    for name in ("a.arff", "a.parquet", "b.parquet"):
        X, _ = nn.read_table(name, "y")
        assert np.linalg.norm(X[1:] - X[0], axis=1) == pytest.approx([1, 1, 1])


def test_arff_as_weka_writes_it(caplog):
    Path("a.arff").write_text(
        "% 100% made up\r\n@RELATION 'a b'\n"
        '@ATTRIBUTE "seen at" DATE "dd.MM.yyyy\'T\'HH:mm" % local\n'
        "@attribute legs INTEGER [0,9]\n@attribute y{'5%',b} % classes\n@DATA\n"
        "01.02.2020T00:00,2.5,'5%',{3} % heavy\n02.02.2020T00:00,4,b\n{0 05.02.2020T00:00, 2 b}\n"
    )
    X, y = nn.read_table("a.arff", "y")
    assert (X[:, 1].tolist(), y.tolist()) == ([2.5, 4, 0], ["5%", "b", "b"])
    assert np.diff(X[:, 0])[1] / np.diff(X[:, 0])[0] == pytest.approx(3)
    assert "Ignored the weights of 1 row" in caplog.text


def test_a_label_outside_the_declared_classes_is_no_label(caplog):
    about = {"info": {"features": {"y": {"names": ["no", "yes"], "_type": "ClassLabel"}}}}
    hidden = np.where(np.arange(150) < 100, LABELS, -1)
    parquet.write_table(
        pa.table({"e": POINTS.tolist(), "y": hidden}, metadata={"huggingface": json.dumps(about)}),
        "a.parquet",
    )
    assert_reads("a.parquet", POINTS[:100], LABELS[:100])
    assert "50 unlabelled rows" in caplog.text
    assert_reads(FRAME.assign(y=hidden), POINTS, hidden)


def workbook(**cells):
    book = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.values.tolist()]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("place", ["K1", "K70", "AZ400", "B900", "XFD1048576"])
def test_a_stray_cell_leaves_the_sheets_table_alone(place, caplog):
    assert_reads(workbook(**{place: 17}))
    assert "Left out 1 cell" in caplog.text


def test_a_sheets_numbers_are_as_typed():
    expected = POINTS.copy()
    expected[:2, 0] = 1.234, 2.5
    assert_reads(workbook(A2=1.234, A3="2,5"), expected)
    with pytest.raises(ValueError, match="'2,500' could have a decimal comma"):
        nn.read_table(workbook(A3="2,500"), "y")
    days = {f"A{row + 2}": datetime.date(2020, 1, 1) + datetime.timedelta(row**2) for row in range(150)}
    assert np.corrcoef(nn.read_table(workbook(**days), "y")[0][:, 0], np.arange(150) ** 2)[0, 1] > 1 - 1e-12


def test_one_row_group_is_decoded_once_and_in_pieces(nnscale, monkeypatch):
    points = RNG.normal(size=(6000, 2))
    parquet.write_table(pa.table({"a": points[:, 0], "b": points[:, 1]}), "a.parquet")
    np.save("q.npy", POINTS[:, :2])
    monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(columns, "_HEAD_ROWS", 100)
    monkeypatch.setattr(table, "_PIECE_BYTES", 4000)
    monkeypatch.setattr(parquet_source, "_BATCH_BYTES", 1000)
    monkeypatch.setattr("nnscale_dask.jobs.queries._CHUNK_BYTES", 50_000)
    read, spans = parquet_source._Cursor.read, []

    def counted(cursor, start, stop):
        spans.append((stop - cursor.row, stop - start))
        return read(cursor, start, stop)

    monkeypatch.setattr(parquet_source._Cursor, "read", counted)
    nnscale("neighbors", "a.parquet", "q.npy", "-o", "n.zarr")
    np.testing.assert_array_equal(xr.open_zarr("n.zarr").row, brute_neighbors(points, POINTS[:, :2], 1)[1])
    decoded, wanted = np.array(spans).T
    assert wanted.max() <= 250
    assert decoded.sum() == wanted.sum()


def test_zarr_chunked_by_column_is_read_in_pieces(nnscale, pieces):
    zarr.create_array("a.zarr", data=POINTS, chunks=(150, 1))
    assert_searches(nnscale, POINTS, "a.zarr")


@pytest.mark.slow
def test_limits_hold_under_a_memory_cap():
    zarr.create_array("huge.zarr", shape=(3 * 10**7, 50), chunks=(10**5, 50), dtype="f4", fill_value=0.5)
    Path("huge.svm").write_text("1 1:1 900000000:1\n0 1:2\n")
    with Path("huge.csv").open("wb") as file:
        file.truncate(2**31)
    Path("huge.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 130)
    FRAME.to_csv("small.csv", index=False)
    script = """import resource, psutil, pytest, zarr, sklearn.datasets, nnscale_dask as nn
nn.read_table("small.csv", "y")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
assert nn.read_table("small.csv", "y")[0].shape == (150, 3)
for name in "huge.zarr", "huge.svm", "huge.csv", "huge.csv.gz":
    with pytest.raises(ValueError, match="the limit"):
        nn.read_table(name, "last")"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_long_gzip_file_is_counted_and_then_read(monkeypatch):
    monkeypatch.setattr(text, "_UNPACKED_AT_ONCE", 100)
    monkeypatch.setattr(text, "_KEPT_WHILE_COUNTING", 1000)
    FRAME.to_csv("a.csv.gz", index=False)
    assert_reads("a.csv.gz")


def test_one_hot_columns_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(source, "MOST_VALUES", 2000)
    with pytest.raises(ValueError, match="150 x 33 values"):
        nn.read_table(FRAME.assign(c=[f"c{row % 30}" for row in range(150)]), "y")


def test_frames_are_read_and_left_unchanged():
    frame = FRAME.copy()
    for data in (
        frame,
        pl.from_pandas(frame),
        pl.from_pandas(frame).lazy(),
        pa.table(frame),
        dd.from_pandas(frame, 3),
    ):
        assert_reads(data)
    dataset = xr.Dataset({"x": (("row", "f"), POINTS.copy()), "y": ("row", LABELS)})
    nn.read_table(dataset, "y")[0][:] = 0
    assert_reads(dataset)
    assert_reads(frame.assign(u=frame.u.astype(object).where(frame.index > 0, str(POINTS[0, 0]))))
    with pytest.raises(ValueError, match="neither a path nor a data frame"):
        nn.read_table({1, 2}, "y")


def test_an_archive_of_one_file_is_that_file():
    FRAME.to_csv("a.csv.zip", index=False)
    with zipfile.ZipFile("a.csv.zip", "a") as archive:
        archive.writestr("__MACOSX/._a.csv", b"\0")
    assert_reads("a.csv.zip")
    with zipfile.ZipFile("a.csv.zip", "a") as archive:
        archive.writestr("b.csv", "1,2")
    with pytest.raises(ValueError, match="archive of 2 files"):
        nn.read_table("a.csv.zip", "y")


def test_json_lines_may_be_named_json():
    FRAME.to_json("a.json", orient="records", lines=True)
    assert_reads("a.json")
    FRAME.to_json("a.json", orient="records")
    with pytest.raises(ValueError, match="one JSON object a line"):
        nn.read_table("a.json", "y")


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_arff_after_a_comment_that_lost_its_sign(line_end):
    lines = ["% A note", "  that runs on", "@relation r", "@attribute u real", "@attribute y {1,2}", "@data"]
    Path("a.arff").write_bytes(line_end.join([*lines, "0.5,1", "1.5,2"]).encode())
    assert_reads("a.arff", [[0.5], [1.5]], "12")


def test_parquet_columns_of_one_name_are_refused_if_used():
    parquet.write_table(pa.table([*POINTS.T, LABELS], ["u", "u", "w", "y"]), "a.parquet")
    with pytest.raises(ValueError, match="several columns named u"):
        nn.read_table("a.parquet", "y")
    assert_reads("a.parquet", POINTS[:, 2:], features=["w"])


def test_uuids_are_ids(nnscale, pieces):
    ids = [uuid.UUID(int=row) for row in range(len(FRAME))]
    keys = pa.array([one.bytes for one in ids], pa.uuid())
    parquet.write_table(pa.table(FRAME).append_column("key", keys), "a.parquet")
    assert_searches(nnscale, POINTS, "a.parquet", "--target", "y")
    assert xr.open_zarr("found.zarr").query_id.values.tolist() == list(map(str, ids))
