"""The files of statistical packages, databases and pipelines, each written by that format's own library."""

import datetime
import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import deltalake
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from pyarrow import parquet
from rdata.conversion.to_r import DEFAULT_CLASS_MAP, build_r_object

import nnscale_dask as nn
from nnscale_dask.io.tables.whole import read_whole
from nnscale_dask.specs.reading import LabelledOptions

RNG = np.random.default_rng(3)
N = 60
COLOURS, KINDS = ["blue", "green", "red"], ["elm", "oak"]
COLOUR, KIND = RNG.integers(0, 3, N), np.arange(N) % 2
SIZE = np.where(np.arange(N) % 13 == 1, np.nan, RNG.normal(size=N).round(3))
DAYS, SECONDS = RNG.integers(-4000, 20_000, N), RNG.integers(0, 86_400, N)
FRAME = pd.DataFrame(
    {
        "size": SIZE,
        "count": RNG.integers(0, 9, N),
        "colour": pd.Categorical.from_codes(np.where(np.arange(N) == 4, -1, COLOUR), COLOURS),
        "day": pd.to_datetime(DAYS, unit="D").date,
        "start": pd.to_datetime(SECONDS, unit="s").time,
        "kind": pd.Categorical.from_codes(KIND, KINDS),
    }
)
AS_TEXT = FRAME.astype({"colour": "str", "kind": "str"})
CODED = FRAME.assign(colour=FRAME.colour.cat.codes.replace(-1, np.nan) + 1, kind=KIND + 1)
VALUE_LABELS = {"colour": dict(enumerate(COLOURS, 1)), "kind": dict(enumerate(KINDS, 1))}


def in_deviations(values):
    return (values - np.median(values)) / values.std()


POINTS = np.column_stack(
    [
        FRAME["size"].fillna(FRAME["size"].median()),
        FRAME["count"],
        pd.get_dummies(FRAME.colour, dummy_na=True) * 0.5**0.5,
        in_deviations(DAYS),
        in_deviations(SECONDS),
    ]
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class InR:
    """A vector with attributes, which is what each of R's classes is."""

    values: object
    attributes: dict

    def build(self, converter):
        plain = converter.convert_to_r_object(self.values)
        given = {key: own if isinstance(own, InR) else np.array(own) for key, own in self.attributes.items()}
        attributes = converter.convert_to_r_attributes(given)
        return build_r_object(plain.info.type, value=plain.value, is_object=True, attributes=attributes)


def r_frame(**columns):
    classes = ["tbl_df", "tbl", "data.frame"]
    return InR(
        list(columns.values()), {"names": list(columns), "class": classes, "row.names": range(1, N + 1)}
    )


def write_r(path, **others):
    frame = r_frame(
        size=SIZE,
        count=FRAME["count"].to_numpy(np.int32),
        colour=InR(
            np.ma.array(COLOUR + 1, np.int32, mask=FRAME.colour.isna()),
            {"class": ["factor"], "levels": COLOURS},
        ),
        day=InR(DAYS.astype(float), {"class": ["Date"]}),
        start=InR(SECONDS.astype(float), {"class": ["hms", "difftime"], "units": ["secs"]}),
        kind=FRAME.kind.array,
    )
    write, data = (
        (rdata.write_rds, frame) if path.endswith(".rds") else (rdata.write_rda, others | {"trees": frame})
    )
    write(path, data, constructor_dict={**DEFAULT_CLASS_MAP, InR: InR.build})


def write_sqlite(path, frame=AS_TEXT, name="trees"):
    with closing(sqlite3.connect(path)) as database:
        frame.astype({"day": str}).to_sql(name, database, index=False)


def write_excel(path):
    book = openpyxl.Workbook()
    for row in [FRAME.columns, *FRAME.astype(object).where(FRAME.notna(), None).to_numpy()]:
        book.active.append(list(row))
    book.save(path)


def write_delta(path):
    """Delta Lake has no type for a time of day."""
    frame = AS_TEXT.assign(start=pd.to_datetime(SECONDS, unit="s").as_unit("us"))
    deltalake.write_deltalake(path, frame)


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.xlsx": write_excel,
    "a.parquet": FRAME.to_parquet,
    "a.feather": FRAME.to_feather,
    "a.ipc": lambda path: pl.from_pandas(FRAME).write_ipc(path),
    "a.arrow": lambda path: pl.from_pandas(FRAME).write_ipc_stream(path),
    "a.dta": lambda path: pyreadstat.write_dta(CODED, path, variable_value_labels=VALUE_LABELS),
    "a.sav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels=VALUE_LABELS),
    "a.zsav": lambda path: pyreadstat.write_sav(
        CODED, path, variable_value_labels=VALUE_LABELS, compress=True
    ),
    "a.por": lambda path: pyreadstat.write_por(AS_TEXT, path),
    "a.xpt": lambda path: pyreadstat.write_xport(AS_TEXT, path),
    "a.rds": write_r,
    "a.RData": write_r,
    "a.db": write_sqlite,
    "delta": write_delta,
}


def assert_is_the_frame(data, **options):
    X, y = nn.read_table(data, "kind", **options)
    np.testing.assert_allclose(X, POINTS, atol=1e-6)
    assert y.tolist() == FRAME.kind.tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_one_frame_gives_the_same_points_from_every_format(name):
    WRITERS[name](name)
    assert_is_the_frame(name)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.csv", "delta")])
def test_a_damaged_file_is_named(name):
    WRITERS[name](name)
    content = Path(name).read_bytes()
    for damaged in (content[: len(content) * 3 // 4 + 1], b"size,kind\n1.5,elm\n" * 51):
        Path(name).write_bytes(damaged)
        with pytest.raises(ValueError, match=rf"^Cannot read {name}: .+\. Save"):
            nn.read_table(name, "kind")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.sav", "pyreadstat", "stats"), ("a.rds", "rdata", "stats"), ("delta", "deltalake", "delta")],
)
def test_a_missing_extra_is_named(monkeypatch, name, module, extra):
    WRITERS[name](name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf'pip install "\.\[{extra}\]"'):
        nn.read_table(name, "kind")


def test_declared_missing_values_and_labels_are_believed(caplog):
    frame = pd.DataFrame({"age": [30.0, 98, 50, 70], "agree": [1.0, 2, 4, 5], "y": [1.0, 2, 2, 9]})
    frame["took"] = [3600.0, 7200, 90_000, 200_000]
    pyreadstat.write_sav(
        frame,
        "a.sav",
        missing_ranges={"age": [{"lo": 97, "hi": 99}], "y": [9]},
        variable_value_labels={
            "age": {98: "refused"},
            "agree": {1: "never", 5: "always"},
            "y": {1: "no", 2: "yes"},
        },
        variable_format={"took": "TIME8"},
    )
    whole = read_whole("a.sav", LabelledOptions(target="y"))
    expected = np.column_stack([[30, 40, 50], [1, 2, 4], in_deviations(frame.took[:3].to_numpy())])
    np.testing.assert_allclose(whole.points, expected)
    assert whole.labels.tolist() == ["no", "yes", "yes"]
    assert whole.table.target_is_declared_category
    nn.read_table("a.sav", "y")
    assert 'agree as they are, since only some have a label: 1 is "never", 5 is "always"' in caplog.text


def test_stata_as_pandas_writes_it():
    frame = FRAME.assign(day=pd.to_datetime(FRAME.day), start=pd.to_datetime(SECONDS, unit="s"))
    frame.to_stata("a.dta", convert_dates={"day": "td", "start": "tc"})
    assert_is_the_frame("a.dta")


def test_haven_labels_and_wide_integers_in_r():
    labels = InR(np.array([1.0, 2.0]), {"names": KINDS})
    about = {"class": ["haven_labelled_spss", "haven_labelled"], "labels": labels, "na_values": [9.0]}
    kind, wide = InR(np.append(KIND[:-1] + 1.0, 9), about), 2**40 + np.arange(N) % 7
    frame = r_frame(wide=InR(wide.view(float), {"class": ["integer64"]}), kind=kind)
    rdata.write_rds("a.rds", frame, constructor_dict={**DEFAULT_CLASS_MAP, InR: InR.build})
    X, y = nn.read_table("a.rds", "kind")
    assert (X[:, 0].tolist(), y.tolist()) == (wide[:-1].tolist(), FRAME.kind[:-1].tolist())


@pytest.mark.parametrize("name", ["a.db", "a.RData"])
def test_one_of_several_tables_is_chosen(caplog, name):
    if name == "a.db":
        write_sqlite(name, AS_TEXT[["day", "size", "kind"]][:20], 'few"; --')
        write_sqlite(name)
    else:
        write_r(name, **{'few"; --': FRAME[["count", "kind"]][:20], "seed": np.array([1.0])})
    assert_is_the_frame(name)
    assert "Read trees, the fullest of the tables" in caplog.text
    assert len(nn.read_table(name, "kind", sheet='few"; --')[1]) == 20
    with pytest.raises(ValueError, match=r"has no .* 'other'. Its .*trees"):
        nn.read_table(name, "kind", sheet="other")


def test_a_database_is_left_as_it_is_and_its_views_are_not_run():
    with closing(sqlite3.connect("a #1.db")) as database, database:
        database.execute("CREATE TABLE t (key INTEGER PRIMARY KEY, x REAL, twice AS (2 * x), y TEXT)")
        database.executemany("INSERT INTO t (x, y) VALUES (?, ?)", [(3.5, "a"), ("", "b"), (1.5, "a")])
        database.execute("CREATE INDEX by_x ON t (x, y)")
        database.execute("CREATE VIEW v AS SELECT * FROM t, t AS u")
    before = Path("a #1.db").read_bytes()
    X, y = nn.read_table("a #1.db", "y", keep=["key"])
    assert (X.tolist(), y.tolist()) == ([[1, 3.5], [2, 2.5], [3, 1.5]], ["a", "b", "a"])
    with pytest.raises(ValueError, match="no table 'v'"):
        nn.read_table("a #1.db", "y", sheet="v")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.parametrize("configuration", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_gives_its_current_rows(configuration):
    frame = pd.DataFrame({"site": ["a/b", "c d"] * 20, "x": np.arange(40) + 0.5, "y": np.arange(40) // 3 % 2})
    deltalake.write_deltalake("t", frame.assign(x=-1.0), partition_by=["site"], configuration=configuration)
    deltalake.write_deltalake("t", frame[:30], mode="overwrite")
    deltalake.write_deltalake("t", frame[30:], mode="append")
    deltalake.DeltaTable("t").delete("x < 10")
    X, y = nn.read_table("t", "last")
    expected = np.column_stack([frame.site == "c d", frame.x, frame.y])[10:]
    assert sorted(np.column_stack([X, y]).tolist()) == sorted(expected.tolist())
    np.testing.assert_array_equal(nn.read_table("t", "last")[0], X)


def test_polars_parts_keep_the_order_written():
    frame = pl.DataFrame({"x": np.arange(200) + 0.5, "y": np.arange(200) % 2})
    frame.lazy().sink_parquet(pl.PartitionBy("t", max_rows_per_file=7), mkdir=True)
    np.testing.assert_array_equal(nn.read_table("t", "y")[0][:, 0], frame["x"])


def test_a_partition_key_may_be_percent_encoded():
    for kind in KINDS:
        Path(f"t/tree%20kind={kind}").mkdir(parents=True)
        Path(f"t/tree%20kind={kind}_$folder$").touch()
        FRAME[["count"]].to_parquet(f"t/tree%20kind={kind}/0.parquet")
    assert nn.read_table("t", "tree kind")[1].tolist() == ["elm"] * N + ["oak"] * N


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_far_dates_do_not_wrap(store_schema):
    days = [datetime.datetime(1500, 1, 1), datetime.datetime(2020, 1, 1), datetime.datetime(9999, 12, 31)]
    table = pa.table({"valid": days, "y": [0, 1, 0]})
    parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema)
    expected = in_deviations(np.array([day.toordinal() for day in days]))
    np.testing.assert_allclose(nn.read_table("a.parquet", "y")[0][:, 0], expected)


def test_a_link_tells_the_format_of_a_file_without_an_extension(nnscale):
    FRAME.to_parquet("0a1b")
    Path("train.parquet").symlink_to("0a1b")
    assert_is_the_frame("train.parquet")
    assert nnscale("neighbors", "train.parquet", "--target", "kind")[0] == 0


def test_a_workbook_is_read_as_its_user_sees_it():
    book = openpyxl.Workbook()
    hidden = book.create_sheet("before cleaning")
    hidden.sheet_state = "hidden"
    for sheet, n_rows in ((book.active, 40), (hidden, 50)):
        sheet.append(["took", "boxes", "kind"])
        for row in range(n_rows):
            sheet.append([datetime.timedelta(hours=5 * row), ["1,3", "2", "4,5"][row % 3], KINDS[row // 25]])
    book.active.merge_cells("C2:C26")
    book.active.merge_cells("C27:C41")
    book.save("a.xlsx")
    X, y = nn.read_table("a.xlsx", "kind")
    np.testing.assert_allclose(X[:, 0], in_deviations(np.arange(40)))
    np.testing.assert_allclose(X[:, 1:], np.eye(3)[np.arange(40) % 3] * 0.5**0.5)
    assert y.tolist() == ["elm"] * 25 + ["oak"] * 15
    assert len(nn.read_table("a.xlsx", "kind", sheet="before cleaning")[1]) == 50


def test_pythons_nan_in_json_is_a_gap():
    rows = [{"x": x, "y": 'a "NaN"'} for x in (1.5, np.nan, -np.inf, 2.5)]
    Path("a.jsonl").write_text("\n".join(json.dumps(row | {"z": 1}) for row in rows))
    X, y = nn.read_table("a.jsonl", "y")
    assert (X[:, 0].tolist(), set(y)) == ([1.5, 2, 2, 2.5], {'a "NaN"'})


def test_libsvm_labels_with_exponents_and_arff_with_tabs():
    Path("a.svm").write_text("1.0e+00 1:2 2:3\n-1.0e+00\t1:4\n")
    X, y = nn.read_table("a.svm")
    assert (X.tolist(), y.tolist()) == ([[2, 3], [4, 0]], [1, -1])
    header = "@relation r\n@attribute x numeric\n@attribute y {'a b',c}\n@data\n"
    Path("a.arff").write_text(header + "0.5\t'a b'\n1.5  c\n2.5,\tc\t\n{0 3.5, 1 c}\n")
    X, y = nn.read_table("a.arff", "y")
    assert (X[:, 0].tolist(), y.tolist()) == ([0.5, 1.5, 2.5, 3.5], ["a b", "c", "c", "c"])
