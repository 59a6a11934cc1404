"""A target of quantities, and the features as a frame for a model of the user's."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import nnscale_dask as nn
from nnscale_dask.io.formats.opener import open_source
from nnscale_dask.io.tables import table as tables
from nnscale_dask.io.tables.targets import MOST_CLASSES
from nnscale_dask.io.tables.user_frame import user_frame
from nnscale_dask.io.tables.whole import read_whole
from nnscale_dask.specs.reading import LabelledOptions


def houses(n_rows=300):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"area": rng.normal(size=n_rows), "price": rng.gamma(9, 30, n_rows).round(2)})


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path, row_group_size=7000)
    return path


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_quantities_come_as_floats_and_a_gap_leaves_its_row_out(tmp_path, name):
    frame = houses()
    frame.loc[[3, 7], "price"] = np.nan
    X, y = nn.read_table(saved(frame, tmp_path / name), "price")
    np.testing.assert_array_equal(np.column_stack([X, y]), frame.dropna())


def test_quantities_may_be_spelt_in_any_way(tmp_path):
    frame = houses()
    spelt = [f"${100 * price:,.2f}" for price in frame.price]
    spelt[:3] = "NA", "None", "-"
    y = nn.read_table(saved(frame.assign(price=spelt), tmp_path / "t.csv"), "price")[1]
    np.testing.assert_allclose(y, 100 * frame.price[3:])


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_words_among_quantities_are_quoted(tmp_path, name):
    frame = houses().astype({"price": str})
    frame.loc[[4, 250], "price"] = "on request", "sold"
    path = saved(frame, tmp_path / name)
    with pytest.raises(
        ValueError, match=r"'on request' in data row 5, 'sold' in data row 251.*task='classes'"
    ):
        nn.read_table(path, "price")
    assert nn.read_table(path, "price", task="classes")[1].tolist() == frame.price.tolist()


def test_a_word_among_few_numbers_is_a_class_unless_numbers_are_asked_for(tmp_path):
    path = saved(houses(40).assign(price=["1", "2", "3", "4+"] * 10), tmp_path / "t.csv")
    assert set(nn.read_table(path, "price")[1]) == {"1", "2", "3", "4+"}
    with pytest.raises(ValueError, match=r"'4\+' in data row 4.* and 5 more"):
        nn.read_table(path, "price", task="numbers")


def test_many_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    sections = [f"{chapter}.{section}" for chapter in (1, 2, 3) for section in range(1, 11)] * 10
    path = saved(houses().assign(price=sections), tmp_path / "t.csv")
    assert nn.read_table(path, "price")[1].tolist() == sections


def test_a_lazy_table_gives_lazy_quantities_and_counts_few_of_them(tmp_path, monkeypatch):
    from nnscale_dask.io.tables import columns

    monkeypatch.setattr(columns, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(tables, "_PIECE_BYTES", 2**17)
    frame = houses(70_000).assign(price=lambda own: own.price + own.area)
    frame.loc[20_000, "price"] = np.nan
    options = LabelledOptions(target="price")
    source = open_source(saved(frame, tmp_path / "t.parquet"), options)
    table = tables.open_table(source, options, "t", needs_labels=True)
    quantities = table.quantities(table.survey.used)
    assert isinstance(quantities, da.Array)
    np.testing.assert_array_equal(quantities.compute(scheduler="sync"), frame.price.dropna())
    np.testing.assert_array_equal(table.quantities_between(19_990, 20_010), frame.price[19_990:20_010])
    assert table.target_is_numeric
    assert not table.has_all_classes
    assert len(table.survey.classes) <= 2 * MOST_CLASSES + 1


def test_a_declared_category_is_told_from_numbers():
    frame = houses().assign(price=np.arange(300) % 30)

    def is_declared(data, **options):
        return read_whole(data, LabelledOptions(target="price", **options)).table.target_is_declared_category

    assert not is_declared(frame)
    assert is_declared(frame, categorical=["price"])
    assert is_declared(frame.astype({"price": "category"}))


def test_gaps_tell_of_a_quantity_only_if_they_go_with_it():
    frame = houses(600)
    at_random = np.random.default_rng(1).random(600) < 0.3
    frame["by_chance"] = frame.area.mask(at_random)
    frame["if_dear"] = frame.area.mask(at_random & (frame.price > frame.price.median()))
    names = read_whole(frame, LabelledOptions(target="price")).encoding.names
    assert names == ["area", "by_chance", "if_dear", "if_dear is missing"]


def mixed():
    frame = houses(60)
    frame.insert(0, "town", ["Ayr", "Bath", None] * 20)
    frame["rooms"] = np.arange(60) % 4
    frame["is_new"] = np.arange(60) % 5 == 0
    frame["sold"] = pd.date_range("2020-01-01 08:30:01", periods=60, freq="37h", unit="us")
    frame.loc[5, "area"] = frame.loc[9, "price"] = np.nan
    return frame


def test_the_frame_of_a_csv_is_the_one_that_pandas_reads(tmp_path):
    path = saved(mixed().rename_axis("id").reset_index(), tmp_path / "t.csv")
    expected = pd.read_csv(path, parse_dates=["sold"]).dropna(subset="price").drop(columns=["id", "price"])
    frame = user_frame(read_whole(path, LabelledOptions(target="price")))
    pd.testing.assert_frame_equal(frame, expected.reset_index(drop=True))


def test_the_frame_keeps_declared_types_and_spreads_vectors():
    frame = (
        mixed().astype({"town": pd.CategoricalDtype(["Bath", "Ayr"], ordered=True)}).dropna(subset="price")
    )
    given = frame.assign(place=[[row, 0.5] for row in range(59)])
    expected = frame.drop(columns="price").assign(**{"place[0]": np.arange(59.0), "place[1]": 0.5})
    found = user_frame(read_whole(given, LabelledOptions(target="price")))
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True))
