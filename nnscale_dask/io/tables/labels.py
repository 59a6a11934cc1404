"""Labels from a file of their own, as one more column of a source."""

from collections.abc import Collection, Sequence
from functools import partial

from ...specs.reading import ReadOptions
from ..formats.opener import open_source, reading, title_of
from ..formats.source import Column, Kind, Raw, Reader, Role, Source
from ..formats.wrapped import Wrapped
from .columns import Columns

_NAME = "the labels file"


def _read(own: Reader, labels: Reader, place: int) -> list[Raw]:
    raws = own()
    (column,) = labels()
    raws.insert(place, column[:, 0] if len(getattr(column, "shape", ())) == 2 else column)
    return raws


class WithLabels(Wrapped):
    """The labels are the file's declared ones, or else its last column."""

    def __init__(self, source: Source, location: object, title: str) -> None:
        super().__init__(source)
        self._labels = open_source(location, ReadOptions(encoding=source.encoding))
        with reading(title_of(location)):
            columns = Columns(self._labels, ReadOptions())
            slot = columns.declared_target() or [*columns.indexes, *columns.slots][-1]
            column = self._labels.columns[slot.position]
            if column.n_parts > 1:
                raise ValueError(f"it has {column.n_parts} values a row. Save one label a row")
            if self._labels.n_rows != source.n_rows:
                raise ValueError(
                    f"it has {self._labels.n_rows:,} labels, and {title} has {source.n_rows:,} rows. "
                    "Give one label a row, under a name such as label"
                )
        self._position = slot.position
        kind = Kind.NUMBER if column.n_parts else column.kind
        self.columns = [
            *(own._replace(role=Role.NOTE) if own.role is Role.TARGET else own for own in source.columns),
            Column(_NAME, kind, Role.TARGET, n_classes=column.n_classes, is_spelt=column.is_spelt),
        ]

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        added = len(self.columns) - 1
        own = self._source.reader(start, stop, [at for at in positions if at != added], {*as_text} - {added})
        if added not in positions:
            return own
        labels = self._labels.reader(start, stop, [self._position], [self._position])
        return partial(_read, own, labels, list(positions).index(added))
