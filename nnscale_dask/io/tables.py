"""A table file as features and labels, with a note of everything that was guessed or left out."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ..core.threads import in_parts, thread_count
from ..spec import validated
from .cells import BLANK, MISSING, TextColumn, common_mark
from .formats import check_size, is_number, read_file
from .options import ID_NAME, ReadOptions, column_position, column_positions, listing
from .paths import Location, existing_path

_SERIAL_NAME = re.compile(r"(^|[\W_])(number|code|key|index)$", re.IGNORECASE)
_OUTSIDE_LABELS = "the labels file"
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
    if column.dtype != object and any((np.floor(part) < part).any() for part in (column[:64], column)):
        return False
    known = column[~is_missing(column)]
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
    is_whole = (
        column.dtype != object and (np.floor(column) == column).all() and abs(column).max(initial=0) < 2**53
    )
    return column.astype(np.int64) if is_whole else column


class Columns:
    """A file's columns, typed on demand."""

    def __init__(self, location: Location, options: ReadOptions, labels: NDArray[Any] | None = None) -> None:
        """`labels` come from another file."""
        self.notes: list[str] = []
        self.options, self._table = (
            options,
            _flattened(read_file(existing_path(location), options, self.notes)),
        )
        if not len(self._table):
            raise ValueError("it has no rows of data")
        remarks = self._table.schema.metadata or {}
        self.has_header = any(self._table.column_names) and b"matrix" not in remarks
        self.marked_target = remarks.get(b"target", b"").decode() or None
        if labels is not None:
            if labels.shape not in ((len(self._table),), (len(self._table), 1)):
                raise ValueError(
                    f"it has {len(self._table):,} rows, but the labels have the shape {labels.shape}"
                )
            self._table = self._table.append_column(_OUTSIDE_LABELS, pa.array(labels.ravel().tolist()))
            self.marked_target = _OUTSIDE_LABELS
        self._given = self._table.column_names
        self.empty_line = int(remarks.get(b"empty_line", 0))
        self.names = [name or f"column{position + 1}" for position, name in enumerate(self._given)]
        columns = self._table.columns
        texts = [position for position, column in enumerate(columns) if not is_number(column.type)]

        def typed(start: int, stop: int) -> list[TextColumn]:
            return [TextColumn(self.names[at], columns[at].cast(pa.string())) for at in texts[start:stop]]

        # Arrow frees the GIL, which pays only on long columns.
        seconds = 3e-8 * len(self._table) * len(texts) * (len(self._table) > 5000)
        parts = in_parts(typed, len(texts), thread_count(), seconds)
        self._texts = dict(zip(texts, itertools.chain(*parts), strict=True))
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

    def _listed(self) -> list[str]:
        """Empty, nameless columns at the edges of a sheet do not count."""
        return [self.names[position] for position in self._positions]

    def find(self, column: str | int) -> int:
        return self._positions[column_position(column, self._listed())]

    def _find_all(self, columns: Sequence[str | int]) -> set[int]:
        return {self._positions[at] for at in column_positions(columns, self._listed())}

    def target(self) -> int:
        if (name := self.marked_target if self.options.target is None else self.options.target) is None:
            raise ValueError(
                f"its label column is not named. Pass --target with one of: {listing(self._listed())}"
            )
        return self.find(name)

    def values(self, position: int, *, as_labels: bool = False) -> Column:
        if (text := self._texts.get(position)) is None:
            return self._table[position].cast(pa.float64(), safe=False).to_numpy()
        if not text.is_numeric or (as_labels and text.are_names()):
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
        chosen = self._find_all(self.options.features)
        kept, dropped = (
            chosen | self._find_all(self.options.keep),
            {target, *self._find_all(self.options.ignore)},
        )
        columns = {
            position: self.values(position)
            for position in sorted(chosen) or self._positions
            if position not in dropped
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
            reasons = "".join(f" {note}" for note in self.notes if "--keep" in note)
            raise ValueError(f"it has no feature columns left.{reasons} Give each number a column of its own")
        return columns


def _encode(name: str, column: Column) -> dict[str, NDArray[np.float64]]:
    """Any two categories end up at distance one."""
    categories = sorted(set(column))
    check_size(len(column), len(categories))
    if len(categories) <= 2:
        return {f"{name}={categories[-1]}": 1.0 * (column == categories[-1])}
    return {f"{name}={category}": (column == category) * 0.5**0.5 for category in categories}


def side_by_side(columns: Sequence[Column]) -> NDArray[np.float64]:
    """As np.column_stack, in pieces that stay in cache."""
    points = np.empty((len(columns[0]), len(columns)))
    step = max(512, 2**15 // len(columns))
    for start in range(0, len(points), step):
        points[start : start + step] = np.array([column[start : start + step] for column in columns]).T
    return points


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
    if is_missing(labels).all():
        raise ValueError(f"its column {source.names[target]} has no labels. Check --target")
    if not is_complete.any():
        raise ValueError("every row has a missing value. Leave the emptiest columns out with --ignore")
    if not is_complete.all():
        notes.append(
            f"Left out {np.sum(~is_complete):,} of {len(labels):,} rows, which have missing or infinite values."
        )
    rows = slice(None) if is_complete.all() else is_complete
    encoded: list[tuple[str, NDArray[np.float64], bool]] = []
    for position, column in columns.items():
        name, is_text = source.names[position], column.dtype == object
        parts = _encode(name, column[rows]) if is_text else {name: column[rows]}
        encoded += [(part, values, is_text) for part, values in parts.items()]
    if texts := [source.names[position] for position, column in columns.items() if column.dtype == object]:
        notes.append(f"Encoded as categories: {', '.join(texts)}.")
    labels = as_labels(labels[is_complete])
    names, features, is_category = zip(*encoded, strict=True)
    return Table(
        side_by_side(features),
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


def load_table(location: Location, options: ReadOptions, labels: NDArray[Any] | None = None) -> Table:
    with reading(location):
        return _assemble(Columns(location, options, labels))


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
        In place of guesses: features, ignore, keep, delimiter, decimal, header, skip_rows, sheet.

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
