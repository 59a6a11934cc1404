"""Every type of pandas and Polars is read or named, and ordinary arguments mean what they seem to."""

import datetime
import decimal
import enum
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nnscale_dask as nn
from nnscale_dask.io.tables.user_frame import user_frame
from nnscale_dask.io.tables.whole import read_whole, without_column
from nnscale_dask.specs.reading import LabelledOptions

LEVELS = np.arange(36) % 3
LABELS = np.arange(36) // 5 % 2
DAYS = pd.Series(pd.to_datetime(LEVELS, unit="D"))
AS_NUMBERS = LEVELS[:, None]
AS_TIMES = (AS_NUMBERS - 1) / LEVELS.std()
AS_CATEGORIES = np.eye(3)[LEVELS] * 0.5**0.5
Grade = enum.Enum("Grade", "A B C", start=0)
IN_PANDAS = {
    **{
        kind: (pd.Series(LEVELS, dtype=kind), AS_NUMBERS)
        for kind in ("Int8", "UInt64", "Float32", "int64[pyarrow]")
    },
    "float16": (LEVELS.astype(np.float16), AS_NUMBERS),
    "longdouble": (LEVELS.astype(np.longdouble), AS_NUMBERS),
    "sparse": (pd.arrays.SparseArray(LEVELS), AS_NUMBERS),
    "decimals": ([decimal.Decimal(int(level)) for level in LEVELS], AS_NUMBERS),
    "zoned": (DAYS.dt.tz_localize("Asia/Tokyo"), AS_TIMES),
    "periods": (DAYS.dt.to_period("D"), AS_TIMES),
    "durations": (DAYS - DAYS[0], AS_TIMES),
    "bins": (pd.cut(LEVELS, [0.5, 1.5, 2.5, 3.5] - np.float64(1), right=False), AS_CATEGORIES),
    "intervals": (pd.arrays.IntervalArray.from_arrays(LEVELS, LEVELS + 1), AS_CATEGORIES),
    "categories of dates": (DAYS.astype("category"), AS_CATEGORIES),
    "categories of periods": (DAYS.dt.to_period("D").astype("category"), AS_CATEGORIES),
    "mixed categories": (pd.Categorical.from_codes(LEVELS, [1, 2, "3+"]), AS_CATEGORIES),
    "uuids": ([uuid.UUID(int=int(level)) for level in LEVELS], AS_CATEGORIES),
}
IN_POLARS = {
    **{str(kind): (pl.Series(LEVELS).cast(kind), AS_NUMBERS) for kind in (pl.Int128, pl.UInt128, pl.Float16)},
    "decimal": (pl.Series(LEVELS).cast(pl.Decimal(9, 2)), AS_NUMBERS),
    "array": (pl.Series(AS_NUMBERS).cast(pl.Array(pl.Int128, 1)), AS_NUMBERS),
    "date": (pl.Series(LEVELS).cast(pl.Date), AS_TIMES),
    "time": (pl.Series([datetime.time(level) for level in LEVELS]), AS_TIMES),
    "duration": (pl.Series(LEVELS).cast(pl.Duration("ms")), AS_TIMES),
    "enum": (pl.Series(["a", "b", "c"] * 12).cast(pl.Enum(["c", "a", "b"])), AS_CATEGORIES),
    "categorical": (pl.Series(["a", "b", "c"] * 12).cast(pl.Categorical), AS_CATEGORIES),
}


@pytest.mark.parametrize(
    ("library", "name"), [*((pd, name) for name in IN_PANDAS), *((pl, name) for name in IN_POLARS)]
)
def test_a_type_is_read(library, name):
    values, expected = (IN_PANDAS if library is pd else IN_POLARS)[name]
    whole = read_whole(library.DataFrame({"x": values, "y": LABELS}), LabelledOptions(target="y"))
    np.testing.assert_allclose(whole.points, expected, atol=1e-9)
    assert user_frame(whole).nunique().tolist() == [3]


@pytest.mark.parametrize(
    "values",
    [LEVELS * 1j, [Grade(level) for level in LEVELS], [{"a": level} for level in LEVELS]],
    ids=range(3),
)
def test_any_other_type_is_named_with_a_remedy_that_works(caplog, values):
    frame = pd.DataFrame({"a": LEVELS, "x": values, "y": LABELS})
    assert nn.read_table(frame, "y")[0].shape == (36, 1)
    assert (
        "Left out x, which holds neither numbers, text, dates nor vectors. To use it, convert it to text"
        in caplog.text
    )
    assert nn.read_table(frame.astype({"x": str}), "y")[0].shape == (36, 4)


def test_bins_are_classes():
    frame = pd.DataFrame({"x": LABELS, "y": pd.cut(LEVELS, [-1, 0, 2])})
    assert nn.read_table(frame, "y")[1].tolist() == frame.y.astype(str).tolist()


def test_a_frames_own_labels_win_over_positions():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 5)))
    for target in (0, 4, np.int64(4)):
        X, y = nn.read_table(frame, target, ignore=[2])
        np.testing.assert_array_equal(y, frame[target])
        np.testing.assert_array_equal(X, frame.drop(columns=[target, 2]))
    whole = read_whole(frame, LabelledOptions(target=4))
    np.testing.assert_array_equal(without_column(whole, whole.table.chosen.slots[1]).points, frame[[0, 2, 3]])


def test_a_name_or_any_sequence_stands_for_a_list():
    frame = pd.DataFrame({"b": LEVELS, "c": LEVELS + 1, "bc": LEVELS + 2, "y": LABELS})
    for features in ("bc", 3, frame.columns[2:3], np.array(["bc"]), np.array([3]), pd.Series(["bc"])):
        np.testing.assert_array_equal(nn.read_table(frame, "y", features=features)[0], frame[["bc"]])


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, pd.Categorical, np.array, list])
def test_labels_may_be_any_sequence(convert):
    X, y = nn.read_table(pd.DataFrame({"x": LEVELS}), labels=convert(LABELS))
    assert (X.tolist(), y.tolist()) == (AS_NUMBERS.tolist(), LABELS.tolist())
