"""Earlier files of picks, read back: which rows they chose, and the labels that have been typed into them."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...interface import setting
from ...paths import as_path, reaching
from ...specs.reading import ReadOptions
from ..formats.opener import open_source, reading
from ..formats.sampled import SampledSource
from ..formats.source import Raw, Reader, Source
from ..formats.wrapped import Wrapped
from .columns import Columns, Slot
from .pieces import as_arrow, read_categories

ROW, REASON, TRAIN_ONLY = "row", "pick_reason", "train_only"
_TRUE, _FALSE = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n", "")
_LEAST_AGREEMENT = 0.9  # Of a column's cells. A few may have been corrected or reformatted.
_LONGEST_HEADER = 4096


def read_marks(columns: Columns, slot: Slot) -> NDArray[np.bool_]:
    """An empty cell is no mark."""
    (raw,) = columns.source.reader(0, columns.source.n_rows, [slot.position], [slot.position])()
    values = read_categories(columns.as_stored(slot), raw, [])
    names = [str(name).strip().casefold() for name in values.names]
    if odd := [name for name in names if name not in (*_TRUE, *_FALSE)]:
        raise ValueError(
            f"its column {slot.name} holds {odd[0]!r}. Mark a row that only trains with 1, and the others with 0 "
            f"or nothing, or choose another column with {setting('train_only')}"
        )
    return np.array([*(name in _TRUE for name in names), False])[values.codes]


def rounds_of(location: str) -> Iterator[Path]:
    """Each round of picks that must be kept moves the next to a further name."""
    path = as_path(location)
    yield path
    yield from (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(2))


def holds_picks(path: Path) -> bool:
    with reaching(path, "read"):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return REASON.encode() in file.readline(_LONGEST_HEADER)


def _labelled(read: Reader, place: int, rows: NDArray[np.int64], labels: list[str]) -> list[Raw]:
    raws = read()
    raw = raws[place]
    column = as_arrow(raw[:, 0] if isinstance(raw, np.ndarray) and raw.ndim == 2 else raw).combine_chunks()
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    is_typed = pa.array(np.isin(np.arange(len(column)), rows))
    raws[place] = pa.chunked_array(
        [compute.replace_with_mask(column, is_typed, pa.array(labels).cast(column.type))]
    )
    return raws


class WithPicks(Wrapped):
    """A source with the typed labels in its target, which is at `position`.

    `picked` has the rows of each file that the table itself does not mark.
    """

    def __init__(
        self,
        source: Source,
        position: int,
        typed: dict[int, str],
        picked: dict[Path, list[int]],
        train_only: list[int],
    ) -> None:
        super().__init__(source)
        self._position, self._typed = position, typed
        self.picked, self.train_only = picked, train_only

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        read = self._source.reader(start, stop, positions, as_text)
        rows = sorted(row for row in self._typed if start <= row < stop)
        if not rows or self._position not in positions:
            return read
        labels = [self._typed[row] for row in rows]
        return partial(_labelled, read, list(positions).index(self._position), np.array(rows) - start, labels)


def _cells(source: Source, slots: Sequence[Slot]) -> list[list[str]]:
    positions = [slot.position for slot in slots]
    raws = source.reader(0, source.n_rows, positions, positions)() if positions else []
    return [["" if cell is None else str(cell).strip() for cell in as_arrow(raw).to_pylist()] for raw in raws]


def _as_compared(cell: str) -> str:
    """Without what exporting it, or saving it in a spreadsheet, may change."""
    number = cell.lstrip("'").replace(",", ".")
    with suppress(ValueError):
        return f"{float(number):.6g}"
    return "".join(filter(str.isalnum, cell.casefold()))


def _has_same_rows(table: Columns, picks: Columns, rows: NDArray[np.int64]) -> bool:
    """A label on the wrong row would go unnoticed. One column that tells the rows apart and agrees is proof."""
    names = [slot.name for slot in picks.slots if len(table.named(slot.name)) == 1]
    names = [
        name
        for name in names
        if name not in (ROW, REASON, TRAIN_ONLY) and table.named(name)[0] != table.target()
    ]
    if rows.max() >= table.source.n_rows:
        return False
    ours = _cells(SampledSource(table.source, np.sort(rows)), [table.named(name)[0] for name in names])
    theirs = _cells(picks.source, [picks.named(name)[0] for name in names])
    pairs = [
        ([_as_compared(cell) for cell in own], [_as_compared(other[at]) for at in np.argsort(rows)])
        for own, other in zip(ours, theirs, strict=True)
    ]
    most = max((len(set(other)) for _, other in pairs), default=0)
    telling = [np.equal(own, other).mean() for own, other in pairs if 2 * len(set(other)) > most]
    return bool(max(telling, default=1) >= _LEAST_AGREEMENT)


def with_earlier_picks(table: Columns, location: str, title: str, marks: NDArray[np.bool_] | None) -> Source:
    """`marks` are those of the table's own column, with which it needs no file whose rows have moved."""
    paths = list(filter(holds_picks, itertools.takewhile(lambda path: path.exists(), rounds_of(location))))
    if not paths or (target := table.target()) is None:
        return table.source
    typed: dict[int, str] = {}
    picked: dict[Path, list[int]] = {}
    train_only: list[int] = []
    for path in paths:
        picks = Columns(open_source(path, ReadOptions(header=True)), ReadOptions())
        with reading(str(path)):
            numbers, labels = _cells(picks.source, [picks.find(name)[0] for name in (ROW, target.name)])
            if not all(number.isdecimal() for number in numbers):
                raise ValueError(
                    f"its column {ROW} must give each row's number. Remove the lines that were added"
                )
            rows = np.array(numbers, np.int64)
            if not _has_same_rows(table, picks, rows):
                if marks is not None:
                    continue
                raise ValueError(
                    f"its rows are not those that {title} has at their numbers. If they were picked from it, copy "
                    f"their labels and the column {TRAIN_ONLY} into it. Otherwise give {setting('picks')} another path"
                )
            picked[path] = (rows if marks is None else rows[~marks[rows]]).tolist()
            train_only += rows[read_marks(picks, picks.find(TRAIN_ONLY)[0])].tolist()
            typed |= {row: label for row, label in zip(rows.tolist(), labels, strict=True) if label}
            if typed and target.part is not None and table.source.columns[target.position].n_parts > 1:
                raise ValueError(
                    f"its labels cannot be put into a matrix. Copy them into {title}, and empty them here"
                )
    return WithPicks(table.source, target.position, typed, picked, train_only)
