"""A table file as features and labels, with a note of everything that was guessed or left out."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ..spec import validated
from .cells import BLANK, MISSING, TextColumn, common_mark
from .formats import LABEL, check_size, is_number, read_file
from .options import ID_NAME, ReadOptions, column_position
from .paths import Location, existing_path

_SERIAL_NAME = re.compile(r"(^|[\W_])(number|code|key|index)$", re.IGNORECASE)
_MOST_CATEGORIES = 200
_FEWEST_ROWS_TO_TELL = 12
_NO_CATEGORY = MISSING - {"none", "nil", "-", "--", "."}
Column = NDArray[Any]  # float64 with NaN, or objects with None, where missing


@dataclass(frozen=True)
class Table:
    features: NDArray[np.float64]
    names: list[str]  # Of the features; a category is named column=value.
    is_category: NDArray[np.bool_]
    labels: NDArray[Any]
    target: str
    notes: list[str]


def _flattened(table: pa.Table) -> pa.Table:
    """A column of equally long lists, such as embeddings, becomes a column per position."""
    columns, names = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_list = hasattr(column.type, "value_field")
        parts = compute.list_flatten(column).to_numpy().reshape(len(column), -1).T if is_list else [column]
        columns += list(parts)
        names += [f"{name}[{position}]" for position in range(len(parts))] if is_list else [name]
    return pa.table(columns, names=names, metadata=table.schema.metadata)


def is_missing(column: Column) -> NDArray[np.bool_]:
    return np.equal(column, None) if column.dtype == object else ~np.isfinite(column)  # type: ignore[call-overload]


def _looks_like_id(name: str | None, position: int, column: Column) -> bool:
    """`name` is None in a file without a header. pandas and R leave the name of their index empty."""
    known = column[~is_missing(column)]
    if column.dtype != object and (known % 1).any():
        return False
    if ID_NAME.search(name or "") or (name == "" and position == 0):
        return True
    if len(known) < _FEWEST_ROWS_TO_TELL:
        return False
    n_distinct = len(set(known)) if column.dtype == object else len(np.unique(known))
    if column.dtype == object:
        return n_distinct > min(_MOST_CATEGORIES, len(known) / 2)
    if n_distinct < 0.9 * len(known):
        return False
    is_whole_run = n_distinct == len(known) == np.ptp(known) + 1
    is_serial = (np.diff(known) > 0).all() or (_SERIAL_NAME.search(name) if name else known.min() >= 10_000)
    return bool(is_whole_run or (position == 0 and is_serial))


def as_labels(column: Column) -> NDArray[Any]:
    is_whole = column.dtype != object and not (column % 1).any() and abs(column).max(initial=0) < 2**53
    return column.astype(np.int64) if is_whole else column


class Columns:
    """A file's columns, typed on demand."""

    def __init__(self, location: Location, options: ReadOptions) -> None:
        self.notes: list[str] = []
        self.options, self._table = (
            options,
            _flattened(read_file(existing_path(location), options, self.notes)),
        )
        if not len(self._table):
            raise ValueError("it has no rows of data")
        self._given = self._table.column_names
        remarks = self._table.schema.metadata or {}
        self.has_header, self.marks_target = (
            any(self._given) and b"matrix" not in remarks,
            b"target" in remarks,
        )
        self.empty_line = int(remarks.get(b"empty_line", 0))
        self.names = [name or f"column{position + 1}" for position, name in enumerate(self._given)]
        self._texts = {
            position: TextColumn(self.names[position], column.cast(pa.string()))
            for position, column in enumerate(self._table.columns)
            if not is_number(column.type)
        }
        self._mark = options.decimal or common_mark(self._texts.values())
        if self._mark == "," and not options.decimal:
            self.notes.append("Numbers have decimal commas.")
        self._positions = [
            position for position, name in enumerate(self._given) if name or not self._is_empty(position)
        ]

    def _is_empty(self, position: int) -> bool:
        return (
            position in self._texts
            and not compute.any(compute.not_equal(self._table[position].cast(pa.string()), "")).as_py()
        )

    def find(self, column: str | int) -> int:
        """Empty, nameless columns at the edges of a sheet do not count."""
        return self._positions[
            column_position(column, [self.names[position] for position in self._positions])
        ]

    def target(self) -> int:
        if self.options.target is None and not self.marks_target:
            listed = ", ".join(self.names[position] for position in self._positions[:60])
            raise ValueError(f"its label column is not named. Pass --target with one of: {listed}")
        return self.find(LABEL if self.options.target is None else self.options.target)

    def values(self, position: int, *, as_labels: bool = False) -> Column:
        if (text := self._texts.get(position)) is None:
            return self._table[position].cast(pa.float64(), safe=False).to_numpy()
        if not text.is_numeric() or (as_labels and text.are_names()):
            return self._without_slips(self.names[position], text.texts(BLANK if as_labels else _NO_CATEGORY))
        return text.numbers(self._mark)

    def _without_slips(self, name: str, column: Column) -> Column:
        """A rare spelling that differs only in case or a final stop is a slip. Single letters may mean their case."""
        usual: dict[str, str] = {}
        counts = Counter(column)
        for text in (
            sorted(filter(None, counts), key=lambda text: (-counts[text], text))
            if len(counts) <= 2 * _MOST_CATEGORIES
            else ()
        ):
            key = text.rstrip(".")
            kept = usual.setdefault(key.casefold() if len(key) > 2 else text, text)
            if kept != text and counts[text] > counts[kept] / 4:
                self.notes.append(
                    f'In {name}, "{text}" and "{kept}" are both common, and are taken as different.'
                )
            elif kept != text:
                self.notes.append(f'In {name}, took "{text}" ({counts[text]} rows) as "{kept}".')
                column[column == text] = kept
        return column

    def features(self, target: int | None) -> dict[int, Column]:
        """By position, without the target, the ignored, the mostly empty and the ids."""
        kept, dropped = (
            {self.find(name) for name in self.options.keep},
            {self.find(name) for name in self.options.ignore},
        )
        columns = {
            position: self.values(position)
            for position in self._positions
            if position not in {target, *dropped}
        }
        for position, column in list(columns.items()):
            reason = "is mostly empty" if is_missing(column).mean() > 0.5 else None
            if not reason and _looks_like_id(
                self._given[position] if self.has_header else None, position - self._positions[0], column
            ):
                reason = (
                    "looks like an id or free text"
                    if column.dtype == object
                    else "looks like an id or row number"
                )
            if reason and position not in kept and (len(columns) > 1 or column.dtype == object):
                self.notes.append(f"Left out {self.names[position]}, which {reason}; --keep keeps it.")
                del columns[position]
        if not columns:
            raise ValueError("it has no feature columns left. Check --target and --ignore, or pass --keep")
        return columns


def _encode(name: str, column: Column) -> dict[str, NDArray[np.float64]]:
    """Any two categories end up at distance one."""
    categories = sorted(set(column))
    check_size(len(column), len(categories))
    if len(categories) <= 2:
        return {f"{name}={categories[-1]}": 1.0 * (column == categories[-1])}
    return {f"{name}={category}": (column == category) * 0.5**0.5 for category in categories}


def _label_notes(labels: NDArray[Any]) -> list[str]:
    counts = Counter(labels) if labels.dtype == object else Counter[str]()
    return [
        f'The label "{label}" ({count} rows) is taken as a class. It is also how R and others write a missing '
        "label; if so, remove those rows."
        for label, count in sorted(counts.items())
        if label.casefold() in ("na", "n/a", "nan", "null", "#n/a")
    ]


def _assemble(source: Columns) -> Table:
    target = source.target()
    labels, columns, notes = source.values(target, as_labels=True), source.features(target), source.notes
    is_complete = ~np.logical_or.reduce([is_missing(column) for column in (labels, *columns.values())])
    if not is_complete.any():
        raise ValueError("every row has a missing value. Leave the emptiest columns out with --ignore")
    if not is_complete.all():
        notes.append(
            f"Left out {np.sum(~is_complete):,} of {len(labels):,} rows, which have missing or infinite values."
        )
    encoded: list[tuple[str, NDArray[np.float64], bool]] = []
    for position, column in columns.items():
        name, is_text = source.names[position], column.dtype == object
        parts = _encode(name, column[is_complete]) if is_text else {name: column[is_complete]}
        encoded += [(part, values, is_text) for part, values in parts.items()]
    if texts := [source.names[position] for position, column in columns.items() if column.dtype == object]:
        notes.append(f"Encoded as categories: {', '.join(texts)}.")
    labels = as_labels(labels[is_complete])
    names, features, is_category = zip(*encoded, strict=True)
    return Table(
        np.column_stack(features),
        list(names),
        np.array(is_category),
        labels,
        source.names[target],
        notes + _label_notes(labels),
    )


@contextmanager
def reading(location: Location) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {location}: {str(error).rstrip('.')}.") from None


def load_table(location: Location, options: ReadOptions) -> Table:
    with reading(location):
        return _assemble(Columns(location, options))


def read_table(
    path: Location, target: str | int | None = None, **options: Any
) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """Features and labels from CSV or other delimited text, Excel, Parquet, ARFF, LIBSVM, .npy, .npz or Zarr.

    Id columns and rows with missing values are left out, and text features are one-hot encoded.
    The logger `nnscale_dask` warns of what was left out, and reports other guesses as info.

    Parameters
    ----------
    path : str or path
    target : str or int
        The label column: a name in any case, a position counted from 1, or "last". LIBSVM needs none.
    **options
        In place of guesses: ignore, keep, delimiter, decimal, header, skip_rows, sheet.

    Returns
    -------
    X : (n_rows, n_features) float64
    y : (n_rows,) integers, floats or strings
    """
    table = load_table(path, validated(ReadOptions, options | {"target": target}))
    for note in table.notes:
        level = logging.WARNING if note.startswith(("Left out", "The label", "In ")) else logging.INFO
        logging.getLogger("nnscale_dask").log(level, "%s", note)
    return table.features, table.labels
