"""Plain text is guessed at, but never silently misread; and every row is used or counted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import nnscale_dask as nn
from nnscale_dask.findings.base import Finding
from nnscale_dask.interface import speaking_to
from nnscale_dask.report.findings.words import sentence

RNG = np.random.default_rng(5)
POINTS = RNG.normal(size=(90, 2)).round(3)
LABELS = np.array(["left", "right"])[(POINTS[:, 0] > 0).astype(int)]
FRAME = pd.DataFrame(POINTS, columns=["u", "v"]).assign(y=LABELS)
DAYS = pd.Timestamp("2021-12-20") + pd.to_timedelta(RNG.integers(0, 400, 90), "D")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, target="y", **options):
    Path("a.txt").write_text(text, "utf-8")
    return nn.read_table("a.txt", target, **options)


def test_sparse_rows_at_either_end_are_rows(nnscale):
    FRAME.to_csv("r.csv", index=False)
    rows = [f"q{row},{u},{'' if row > 25 else v},,,," for row, (u, v) in enumerate(POINTS[:30])]
    Path("q.csv").write_text("\n".join(["id,u,v,a,b,c,d", *rows, "q30,,,,,,", "Exported by hand,,,,,,"]))
    _, out, err = nnscale("predict", "r.csv", "q.csv", "--target", "y", "--json")
    assert json.loads(out)["sizes"]["query"] == 31
    assert 'Left out 1 line of totals or notes at the end: "Exported by hand"' in err
    for cut in ("q30,0.", "q3"):
        Path("q.csv").write_text("\n".join(["id,u,v,a,b,c,d", *rows, cut]))
        assert "line 32 has" in nnscale("predict", "r.csv", "q.csv", "--target", "y")[2]
    words = ["red,,,a", *["red,big,wet,a", "blue,small,dry,b"] * 9, "blue,,,"]
    assert len(read("\n".join(words), 1, header=False)[1]) == 19


def test_a_header_one_short_is_r_only_over_row_names():
    rows = FRAME.assign(more=1).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="header has 3 names, but its rows have 4"):
        read("u,v,y\n" + rows)
    np.testing.assert_array_equal(
        read(FRAME.sample(frac=1, random_state=0).sort_index().to_csv(index_label=False))[0], POINTS
    )


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["07", "7", "007"], ["07", "7", "007"]),
        (["1", "1.0", "+2"], [1, 1, 2]),
        (["01", "02", "3"], [1, 2, 3]),
    ],
)
def test_padded_labels_are_codes_where_that_matters(spellings, classes):
    assert read(FRAME.assign(y=spellings * 30).to_csv(index=False))[1].tolist() == classes * 30


TABBED = FRAME.to_csv(index=False, sep="\t").splitlines()


@pytest.mark.parametrize(
    "lines",
    [
        [line.replace("\t", "\t\t") if number % 9 == 4 else line for number, line in enumerate(TABBED)],
        [line + "\t" * (number % 7 == 3) for number, line in enumerate(TABBED)],
        [TABBED[0], "cm\tkg\t", *TABBED[1:]],
        [TABBED[0], "continuous\tc\tleft right", "\t\tclass", *TABBED[1:]],
        FRAME.assign(boat=["", "", "", "", "12", "", "", "9", ""] * 9 + [""] * 8 + ["C"])
        .to_csv(index=False)
        .splitlines(),
        FRAME.assign(order_id=[*range(500, 589), "C589"]).to_csv(index=False).splitlines(),
    ],
    ids=["doubled tabs", "trailing tabs", "units", "Orange", "mixed and mostly empty", "a mixed id"],
)
def test_ordinary_layouts(lines):
    X, y = read("\n".join(lines))
    assert (X.tolist(), y.tolist()) == (POINTS.tolist(), LABELS.tolist())


def test_oranges_types_and_roles_hold():
    X, y = read(
        "n\tlegs\ty\tw\nd\td\td\tc\nmeta\t\tclass\tignore\na\t2\tp\t1\na\t4\tq\t2\nb\t100\tp\t3\n", None
    )
    assert (np.linalg.norm(X[1:] - X[0], axis=1).round(9).tolist(), y.tolist()) == ([1, 1], list("pqp"))


@pytest.mark.parametrize(
    "spell",
    [list, tuple, np.ndarray.tolist, lambda row: json.dumps(row.tolist()).replace(" ", ""), lambda row: row],
    ids=["NumPy's scalars", "a tuple", "a list", "JSON", "an array"],
)
def test_vectors_saved_as_text(spell):
    vectors = RNG.normal(size=(90, 25)).round(4)  # NumPy breaks the line within so long an array.
    text = pd.DataFrame({"e": [str(spell(row)) for row in vectors], "y": LABELS}).to_csv(index=False)
    np.testing.assert_array_equal(read(text)[0], vectors)


def test_shortened_vectors_are_refused_and_intervals_are_categories():
    with pytest.raises(ValueError, match="cut short"):
        read(pd.DataFrame({"e": list(RNG.normal(size=(90, 1001))), "y": LABELS}).to_csv(index=False))
    assert read(FRAME.assign(v=pd.cut(FRAME.v, 3)).to_csv(index=False))[0].shape == (90, 4)


def test_rows_with_gaps_are_kept_and_a_gap_is_a_feature_where_it_tells(caplog):
    telling, idle = np.where(LABELS == "left", 1, 0) & (np.arange(90) % 3 > 0), np.arange(90) % 10 == 0
    frame = FRAME.assign(u=FRAME.u.mask(idle), v=FRAME.v.mask(telling == 1), w=0.5)
    X, y = read(frame.to_csv(index=False))
    np.testing.assert_array_equal(
        X, frame[["u", "v", "w"]].fillna(frame[["u", "v", "w"]].median()).assign(flag=telling)
    )
    assert y.tolist() == LABELS.tolist()
    assert f"{np.sum(telling | idle)} of 90, in u, v" in caplog.text


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%y %H:%M",
        "%d/%m/%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
    ],
)
def test_dates_are_numbers_in_time(form):
    days = (DAYS - DAYS[0]).days.to_numpy()
    X, _ = read(FRAME.assign(u=DAYS.strftime(form)).to_csv(index=False))
    np.testing.assert_allclose(X[:, 0], (days - np.median(days)) / days.std(), atol=1e-12)


def test_an_ambiguous_or_impossible_date_is_named(caplog):
    text = "day,y\n01/02/2024,a\n01/03/2024,b\n02/02/2024,a\n"
    with pytest.raises(
        ValueError, match="'01/02/2024' in column day, data row 1, could have its day or its month"
    ):
        read(text)
    assert [read(text, dates=order)[0].argmax() for order in ("day-first", "month-first")] == [1, 2]
    for cell in ("2024-02-30", "soon"):
        assert len(read("day,x,y\n" + "2024-01-02,1,a\n" * 9 + f"{cell},2,b\n")[1]) == 10
        assert f'took 1 cell without a date as missing: "{cell}" in data row 10' in caplog.text
    with pytest.raises(ValueError, match="'02/13/2024' in column day, data row 10, is not a date"):
        read("day,y\n" + "13/02/2024,a\n" * 9 + "02/13/2024,b\n")


def test_control_characters_in_names_are_shown_as_text(nnscale, caplog):
    name = "a\x1b[2J.csv"
    FRAME.assign(y=LABELS.astype(object) + "\x07", id=1).rename(columns={"id": "\x9b1m id"})[:9].to_csv(
        name, index=False
    )
    nn.read_table(name, "y")
    shown = caplog.text
    for arguments in (("curve", name, "--target", "y"), ("predict", name, "--target", "y"), ("curve", name)):
        shown += "".join(nnscale(*arguments)[1:])
    assert not set(shown) & set("\x1b\x07\x9b")
    assert all(spelt in shown for spelt in ("a\\x1b[2J", "\\x9b1m id", "\\x07"))


def test_errors_name_the_setting_as_the_user_gives_it(nnscale):
    with pytest.raises(ValueError, match="Pass target= with one of"):
        read(FRAME.to_csv(), None)
    assert "Pass --target with one of" in nnscale("curve", "a.txt")[2]
    assert "--skip-rows: input should be" in nnscale("curve", "a.txt", "--skip-rows", -1)[2]
    with speaking_to("form"), pytest.raises(ValueError, match="Use the Target field with one of"):
        read(FRAME.to_csv(), None)


def test_every_finding_has_words():
    def kinds(base):
        return [kind for own in base.__subclasses__() for kind in kinds(own) or [own]]

    assert [kind for kind in kinds(Finding) if sentence.dispatch(kind) is sentence.dispatch(Finding)] == []


def test_the_store_keeps_the_findings(nnscale):
    FRAME.assign(y=FRAME.y.mask(FRAME.index < 4)).to_csv("a.csv", index=False)
    nnscale("predict", "a.csv", "--target", "y", "-o", "p.zarr")
    findings = json.loads(xr.open_zarr("p.zarr").attrs["findings"])
    (unlabelled,) = (finding for finding in findings if finding["kind"] == "unlabelled")
    assert (unlabelled["column"], unlabelled["text"][:26]) == ("y", "Left out 4 unlabelled rows")


def answers(nnscale, *arguments):
    store = f"{len(list(Path().glob('*.zarr')))}.zarr"
    code, _, err = nnscale(*arguments, "-o", store)
    assert code == 0, err
    return xr.open_zarr(store)


def test_an_odd_first_row_is_no_header(caplog):
    rows = FRAME.assign(w=POINTS[::-1, 0])[["u", "v", "w", "y"]].to_csv(index=False, header=False)
    assert read("0.5,2.5,1.5,rare\n" + rows, "last")[1].tolist() == ["rare", *LABELS]
    assert read("400,410.5,420,kind\n" + rows, "last")[1].tolist() == list(LABELS)
    assert read("about 3,2.5,1.5,left\n" + rows, "last")[1].tolist() == ["left", *LABELS]
    assert '"about 3" in data row 1' in caplog.text


@pytest.mark.parametrize(("width", "index"), [(1, True), (2, True), (3, True), (2, False)])
def test_the_numbers_that_pandas_names_columns_by_are_a_header(nnscale, width, index):
    points = np.hstack([POINTS, POINTS**2])[:, :width]
    np.save("r.npy", points)
    pd.DataFrame(points[:7]).to_csv("q.csv", index=index)
    np.testing.assert_array_equal(answers(nnscale, "neighbors", "r.npy", "q.csv").distance, np.zeros((7, 1)))


@pytest.mark.parametrize("names", [["big cat", "small cat"], ["New York", "Oslo"]])
def test_labels_of_several_words_stay_whole(nnscale, names):
    np.save("r.npy", POINTS)
    Path("y.txt").write_text("\n".join(names * 45))
    Path("named.txt").write_text("".join(f"f{row}.jpg {label}\n" for row, label in enumerate(LABELS)))
    for file, labels in (("y.txt", names * 45), ("named.txt", list(LABELS))):
        assert answers(nnscale, "predict", "r.npy", "r.npy", "--labels", file).label.values.tolist() == labels


@pytest.mark.parametrize("gap", ["", '""'])
@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
def test_a_gap_in_a_sole_column_keeps_its_place(nnscale, gap, line_end):
    Path("r.csv").write_text("x\n1.5\n4.5\n")
    Path("q.csv").write_bytes(line_end.join(["x", "1.5", gap, "4.5", '""', ""]).encode())
    distances = answers(nnscale, "neighbors", "r.csv", "q.csv").distance[:, 0]
    np.testing.assert_array_equal(distances, [0, np.nan, 0, np.nan])


@pytest.mark.parametrize("levels", [[*"01234567", "8+"], ["50-", "55-", "60-"]])
def test_levels_that_resemble_numbers_are_categories(levels):
    X, _ = read(FRAME.assign(level=np.resize(levels, 90)).to_csv(index=False))
    assert X.shape == (90, 2 + len(levels))


@pytest.mark.parametrize("dtype", [int, bool])
def test_a_flag_is_no_id_whatever_its_name(dtype):
    frame = FRAME.assign(state_ID=(POINTS[:, 1] > 0).astype(dtype), shop_id=np.arange(90) // 9)
    for X, _ in (read(frame.to_csv(index=False)), nn.read_table(frame, "y")):
        np.testing.assert_array_equal(X, np.column_stack([POINTS, POINTS[:, 1] > 0]))


@pytest.mark.parametrize("asked", [FRAME.columns[:2], FRAME.columns], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize(("reference_has_names", "queries_have_names"), [(1, 0), (0, 1), (0, 0)])
def test_tables_with_ids_match_by_position(nnscale, asked, reference_has_names, queries_have_names):
    frame = FRAME.rename_axis("id")
    frame.to_csv("r.csv", header=bool(reference_has_names))
    frame[asked][40:].to_csv("q.csv", header=bool(queries_have_names))
    found = answers(nnscale, "neighbors", "r.csv", "q.csv", "--target", "last")
    assert found.row[:, 0].values.tolist() == found.query_id.values.tolist() == list(range(40, 90))


def test_a_feature_is_not_matched_to_an_id_by_position(nnscale):
    frame = FRAME.assign(y=(POINTS[:, 0] > 0).astype(int))
    frame.rename_axis("id").to_csv("r.csv")
    frame.to_csv("q.csv", index=False, header=False)
    assert "it has 3 columns" in nnscale("neighbors", "r.csv", "q.csv", "--target", "y")[2]


@pytest.mark.parametrize("labels", [pd.to_datetime(["2020-03-01", "2020-04-01"]), np.float32([0.1, 0.7])])
def test_labels_and_categories_survive_being_saved_as_text(nnscale, labels):
    frame = FRAME.assign(y=np.resize(labels, 90), region=np.resize(["NA", "EU", "AS"], 90))
    frame.to_parquet("r.parquet")
    frame.to_csv("q.csv", index=False)
    assert not answers(nnscale, "neighbors", "r.parquet", "q.csv", "--target", "y").distance.values.any()
    assert "Accuracy: 100" in nnscale("predict", "r.parquet", "q.csv", "--target", "y")[1]


def test_dates_in_text_match_a_count_of_milliseconds(nnscale):
    frame = FRAME.assign(day=DAYS)
    frame.assign(day=DAYS.as_unit("ms").astype("int64")).to_json("r.jsonl", orient="records", lines=True)
    frame.to_csv("q.csv", index=False)
    assert not answers(nnscale, "neighbors", "r.jsonl", "q.csv", "--target", "y").distance.values.any()
