"""What people type into tables: codes, ticked boxes, times, slips and further headings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nnscale_dask as nn
from nnscale_dask.io.tables import columns, table
from nnscale_dask.io.tables.whole import read_whole
from nnscale_dask.specs.reading import LabelledOptions

RNG = np.random.default_rng(8)
N = 120
HEIGHTS = RNG.normal(170, 9, N).round(1)
LABELS = RNG.choice(["tea", "milk"], N)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(**cells):
    """They come first, and are repeated to fill their columns."""
    own = {name: np.resize(np.array(values, object), N) for name, values in cells.items()}
    pd.DataFrame(own | {"height": HEIGHTS, "y": LABELS}).to_csv("a.csv", index=False)
    return "a.csv"


def names(path, **options):
    return read_whole(path, LabelledOptions(target="y", **options)).encoding.names


def in_deviations(values):
    values = np.resize(values, N)
    return (values - np.median(values)) / values.std()


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%d.%m.%y %H:%M"])
def test_short_years_have_a_fixed_century(caplog, form):
    days = pd.to_datetime([f"{year}-03-15" for year in range(1950, 2050)])
    X, _ = nn.read_table(save(born=days.strftime(form)), "y")
    np.testing.assert_allclose(X[:, 0], in_deviations((days - days[0]).days), atol=1e-12)
    assert "In born, took years of two digits as 1950 to 2049" in caplog.text


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["8:30", "13:05", "23:59"], [30_600, 47_100, 86_340]),
        (["12:10 AM", "9:00 am", "12:10 PM", "1:00:30 p.m."], [600, 32_400, 43_800, 46_830]),
        (["59:30", "1:02:10", "48:00.5"], [3570, 3730, 2880.5]),
        (["0 days 01:00:00", "2 days 00:00:01.500000", "-1 days +23:00:00"], [3600, 172_801.5, -3600]),
        (["1 day, 3:00:00", "36:00:00", "-0:30:00"], [97_200, 129_600, -1800]),
    ],
)
def test_times_and_durations_are_numbers(cells, seconds):
    np.testing.assert_allclose(
        nn.read_table(save(took=cells), "y")[0][:, 0], in_deviations(seconds), atol=1e-12
    )


def test_ticked_boxes_are_categories_and_decimal_commas_are_not():
    assert names(save(sports=["4,5", "1", "2,3"])) == ["sports=1", "sports=2,3", "sports=4,5", "height"]
    assert set(nn.read_table("a.csv", "sports")[1]) == {"4,5", "1", "2,3"}
    assert nn.read_table("a.csv", "y", decimal=",")[0][0, 0] == 4.5
    assert nn.read_table(save(dose=["0,5", "1,5", "2"]), "y")[0][:3, 0].tolist() == [0.5, 1.5, 2]
    Path("b.csv").write_text("dose;y\n" + "4,5;a\n2,3;b\n" * 9)
    assert nn.read_table("b.csv", "y")[0][:2, 0].tolist() == [4.5, 2.3]


@pytest.mark.parametrize(
    ("others", "code"),
    [([-1.5, 0.5, 2], -999), ([5, 700, 3000], -99), ([1, 2, 5], 99), ([20, 45, 90], 999.9)],
)
def test_a_code_far_from_the_rest_is_a_gap(caplog, others, code):
    path = save(level=[*others, code])
    assert nn.read_table(path, "y")[0][:4, 0].tolist() == [*others, others[1]]
    assert f"In level, took {code} as a code for a missing value" in caplog.text
    assert nn.read_table(path, "y", keep=["level"])[0][3, 0] == code


@pytest.mark.parametrize(
    "values", [[199, 499, 999], [-99, -40, 60], [0, 41_310, 99_999], [-999, 1], [1, 2, 9]]
)
def test_nines_among_the_rest_are_numbers(values):
    assert nn.read_table(save(level=values), "y")[0][: len(values), 0].tolist() == values


def test_a_code_is_a_gap_in_queries_and_in_a_quantity(nnscale):
    Path("q.csv").write_text("level,height\n-999,170\n2,170\n")
    nnscale("neighbors", save(level=[1, 2, 3, -999]), "q.csv", "--target", "y", "--export", "e.csv")
    assert pd.read_csv("e.csv").filter(like="distance").nunique().tolist() == [1]
    frame = pd.DataFrame({"x": HEIGHTS, "price": np.append(HEIGHTS[1:], -999), "y": [1, 2, -99] * 40})
    np.testing.assert_array_equal(nn.read_table(frame, "price")[1], HEIGHTS[1:])
    assert set(nn.read_table(frame, "y")[1]) == {1, 2, -99}


def test_an_odd_cell_is_a_quoted_gap(caplog):
    levels = np.arange(N) / 8
    X, _ = nn.read_table(save(level=["1.99.", *levels[1:-1], "<0.5"]), "y")
    np.testing.assert_array_equal(X[:, 0], [np.median(levels), *levels[1:-1], np.median(levels)])
    assert (
        'took 2 cells without a number as missing: "1.99." in data row 1, "<0.5" in data row 120'
        in caplog.text
    )


def test_odd_cells_are_counted_over_pieces_and_too_many_stop_the_run(nnscale, monkeypatch):
    Path("q.csv").write_text("level,height\nlow,170\nhigh,160\n")
    assert (
        "'low' in column level, data row 1"
        in nnscale("predict", save(level=HEIGHTS), "q.csv", "--target", "y")[2]
    )
    monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(table, "_PIECE_BYTES", 500)
    pd.DataFrame({"day": (["2024-01-02"] * 39 + ["soon"]) * 3, "x": HEIGHTS}).to_parquet("a.parquet")
    assert "took 3 cells without a date" in nnscale("neighbors", "a.parquet")[2]


def test_a_sep_line_and_a_second_header_are_no_rows(caplog):
    rows = [f"{9000 + 7 * row};{'Yes' if row % 3 else 'No'};{LABELS[row]}" for row in range(N)]
    Path("a.csv").write_text(
        "\n".join(["sep=;", "RespondentID;Cycles, or walks;y", ";Response;Response", *rows])
    )
    assert nn.read_table("a.csv", "y")[1].tolist() == LABELS.tolist()
    assert '"Response Response"' in caplog.text
    Path("a.csv").write_text("\n".join(["id;cycles;y", ";Yes;cocoa", *rows]))
    assert nn.read_table("a.csv", "y")[1][0] == "cocoa"


def test_codes_of_kinds_are_categories_and_account_numbers_are_ids():
    path = save(
        room_number=[1, 2, 3, 4, 5],
        travel_type_id=[1, 2, 3],
        patient_id=[1, 2, 3, 4],
        drink_id=(LABELS == "tea") + 7,
        CLIENTNUM=7 * 10**8 + RNG.choice(10**8, N, replace=False),
    )
    assert names(path) == ["room_number", *(f"travel_type_id={code}" for code in (1, 2, 3)), "height"]


def test_categorical_makes_codes_of_numbers_in_both_tables(nnscale):
    path = save(zip=["01067", "20095", "80331"])
    assert names(path, categorical=["zip"]) == ["zip=01067", "zip=20095", "zip=80331", "height"]
    pd.DataFrame({"height": HEIGHTS[:1], "zip": [20095]}).to_parquet("q.parquet")
    nnscale("neighbors", path, "q.parquet", "--target", "y", "--categorical", 1, "-k", N, "--export", "e.csv")
    expected = np.hypot(HEIGHTS - HEIGHTS[0], np.arange(N) % 3 != 1)
    np.testing.assert_allclose(
        pd.read_csv("e.csv").filter(like="distance").to_numpy().ravel(), np.sort(expected)
    )
    np.save("a.npy", np.ones((9, 3)))
    with pytest.raises(ValueError, match="belongs to a matrix"):
        nn.read_table("a.npy", 3, categorical=[1])


def test_labels_keep_their_spelling():
    labels = ["Grade  1", "two\nlines", "50 m²", "Grade  1", " Grade 1"]
    y = nn.read_table(save(grade=labels), "grade")[1]
    assert y[:5].tolist() == [*labels[:4], "Grade  1"]


@pytest.mark.parametrize("encoding", ["cp932", "gb18030"])
def test_a_named_encoding_serves_every_file(nnscale, encoding):
    pd.DataFrame({"身長": HEIGHTS}).to_csv("a.csv", index=False, encoding=encoding)
    pd.DataFrame({"判定": np.where(HEIGHTS > 170, "合格", "不合格")}).to_csv(
        "y.csv", index=False, encoding=encoding
    )
    assert "Pass --encoding" in nnscale("predict", "a.csv", "--labels", "y.csv")[2]
    out = nnscale(
        "predict", "a.csv", "--labels", "y.csv", "--encoding", encoding, "--json", "--export", "e.csv"
    )[1]
    assert json.loads(out)["error"] < 0.05
    assert set(pd.read_csv("e.csv").label) == {"合格", "不合格"}
