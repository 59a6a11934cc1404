"""A Parquet file or folder, read lazily and in the order written."""

import bisect
import itertools
import re
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ...paths import as_path, at_once, is_remote, open_for_ranges
from .source import Kind, Raw, Reader, Role, Source, declared_columns

_BATCH_BYTES = 2**22
_KEPT_FOOTER_BYTES = 2**21  # They travel with every unit of work.
_MOST_CURSORS = 4  # In a process: features and labels, for two tasks.
_HEXADECIMAL_PART = re.compile(r"(?<=/)[0-9a-f]{8}(?=\.parquet$)")
_FOLDER_MARKERS = ("/", "_$folder$")  # The empty objects by which S3's console and Hadoop mark a folder.
_PARTITION_KEY = re.compile(r"([^/=]+)=[^/]*/")


class _File(NamedTuple):
    path: Path
    names: frozenset[str]  # Of the columns that it holds.
    partition: dict[str, pa.Scalar]
    footer: parquet.FileMetaData | None  # None if it is to be fetched again.
    ranges: dict[str, range]  # pandas stores an evenly spaced index as its two ends.


class _Group(NamedTuple):
    file: _File
    number: int
    first_row: int  # In its file.
    n_rows: int


def _open(path: Path, **options: object) -> parquet.ParquetFile:
    file = open_for_ranges(path) if is_remote(path) else path
    # In nanoseconds, which is Arrow's default, Spark's dates would wrap around outside 1677 to 2262.
    return parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)


def _footer_and_schema(path: Path) -> tuple[parquet.FileMetaData, pa.Schema]:
    file = _open(path)
    return file.metadata, file.schema_arrow


@dataclass(eq=False)
class _Cursor:
    """Parquet cannot seek within a row group. So that its pieces cost one pass in all, a reader resumes."""

    key: tuple[object, ...]
    batches: Iterator[pa.RecordBatch]
    row: int = 0
    unused: pa.RecordBatch | None = None  # It starts at `row`.

    def read(self, start: int, stop: int) -> pa.Table:
        wanted = []
        while self.row < stop:
            batch = self.unused or next(self.batches)
            count = min(len(batch), stop - self.row)
            if self.row + count > start:
                wanted.append(batch[max(0, start - self.row) : count])
            self.unused = batch[count:]
            self.row += count
        return pa.Table.from_batches(wanted)


_idle_cursors: list[_Cursor] = []
_cursor_lock = threading.Lock()


def _read_part(group: _Group, rows: range, names: list[str], token: str, batch_rows: int) -> pa.Table:
    key = token, str(group.file.path), group.number, *names
    with _cursor_lock:
        behind = [cursor for cursor in _idle_cursors if cursor.key == key and cursor.row <= rows.start]
        cursor = max(behind, key=lambda cursor: cursor.row, default=None)
        if cursor:
            _idle_cursors.remove(cursor)
    if cursor is None:
        # Without a buffer, Arrow would load each column's whole chunk.
        buffer_size = 2**20 if is_remote(group.file.path) else 2**16
        file = _open(group.file.path, metadata=group.file.footer, buffer_size=buffer_size, pre_buffer=False)
        cursor = _Cursor(key, file.iter_batches(batch_rows, [group.number], names))
    table = cursor.read(rows.start, rows.stop)
    if rows.stop < group.n_rows:
        with _cursor_lock:
            _idle_cursors.append(cursor)
            del _idle_cursors[:-_MOST_CURSORS]
    return table


def _column(file: _File, table: pa.Table, field: pa.Field, rows: slice) -> list[pa.Array]:
    """As chunks of the folder's common type. A part that lacks the column has gaps in it."""
    if field.name in file.names:
        if len(table.schema.get_all_field_indices(field.name)) > 1:
            raise ValueError(f"it has several columns named {field.name}. Give each a name of its own")
        column = table[field.name]
        if column.type != field.type:
            column = column.cast(field.type, safe=False)
        return column.chunks
    if field.name in file.ranges:
        run = file.ranges[field.name][rows]
        return [pa.array(np.arange(run.start, run.stop, run.step))]
    value = file.partition.get(field.name, pa.scalar(None))
    return [pa.repeat(value.cast(field.type), rows.stop - rows.start)]


def _read_together(span: tuple[_Group, range]) -> object:
    """The whole row groups of one file share this key, and a part of a group has its own."""
    group, rows = span
    return group.file.path if len(rows) == group.n_rows else (group.file.path, group.number)


def _read(
    spans: Sequence[tuple[_Group, range]], fields: Sequence[pa.Field], token: str, batch_rows: int
) -> list[Raw]:
    chunks: list[list[pa.Array]] = [[] for _ in fields]
    for _, run in itertools.groupby(spans, _read_together):
        groups, ranges = zip(*run, strict=True)
        file = groups[0].file
        names = [field.name for field in fields if field.name in file.names]
        if not names:
            table = pa.table({})
        elif len(ranges[0]) < groups[0].n_rows:
            table = _read_part(groups[0], ranges[0], names, token, batch_rows)
        else:
            opened = _open(file.path, metadata=file.footer, pre_buffer=is_remote(file.path))
            table = opened.read_row_groups([group.number for group in groups], names)
        rows = slice(groups[0].first_row + ranges[0].start, groups[-1].first_row + ranges[-1].stop)
        for column, field in zip(chunks, fields, strict=True):
            column += _column(file, table, field, rows)
    return [pa.chunked_array(column, field.type) for column, field in zip(chunks, fields, strict=True)]


def _natural_order(name: str) -> list[tuple[str, int]]:
    """part.2 comes before part.10, and Polars' 00000009 before 0000000a."""
    name = _HEXADECIMAL_PART.sub(lambda part: str(int(part[0], 16)), name)
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def _list_parts(folder: Path) -> dict[str, Path]:
    """By their names within the folder."""
    from pyarrow import dataset

    remote = is_remote(folder)
    root = str(folder).removeprefix("s3://") if remote else folder.as_posix()
    found = dataset.dataset(root, pa.schema([]), "parquet", getattr(folder, "fs", None)).files
    listed = [name for name in found if not name.endswith(_FOLDER_MARKERS)]
    if not listed:
        raise ValueError("it is a folder with neither Parquet files nor a Zarr store in it. Check the path")
    return {
        name.removeprefix(root): as_path(f"s3://{name}") if remote else Path(name)
        for name in sorted(listed, key=_natural_order)
    }


def _partitions(names: Sequence[str], pandas_types: dict[str, str]) -> dict[str, pa.Array]:
    """The columns that Hive's folder names hold, with a value for each part."""
    keys = list(dict.fromkeys(unquote(key) for name in names for key in _PARTITION_KEY.findall(name)))
    if not keys:
        return {}
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    parsed = [dataset.get_partition_keys(hive.parse(name)) for name in names]
    columns = {}
    for key in keys:
        texts = columns[key] = pa.array([values.get(key) for values in parsed], pa.string())
        if pandas_types.get(key) in ("unicode", "object"):
            continue
        for kind in (pa.int64(), pa.float64(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                numbers = texts.cast(kind)
                if len(numbers.unique()) == len(texts.unique()):  # 011 is not 11.
                    columns[key] = numbers
                    break
    return columns


def _range_index(schema: pa.Schema, n_rows: int) -> dict[str, range]:
    """Unless it merely numbers the rows."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            run = range(index["start"], index["stop"], index["step"])
            says_something = index["name"] or run != range(n_rows)
            if says_something and len(run) == n_rows and index["name"] not in schema.names:
                return {str(index["name"] or "__index_level_0__"): run}
    return {}


def _common_fields(schemas: Sequence[pa.Schema]) -> list[pa.Field]:
    """The widest type of each column."""
    if all(schema.equals(schemas[0]) for schema in schemas[1:]):
        return list(schemas[0])
    versions: dict[str, dict[pa.DataType, pa.Field]] = {}
    for field in itertools.chain(*schemas):
        versions.setdefault(field.name, {})[field.type] = field
    fields = []
    for name, by_type in versions.items():
        try:
            alone = [pa.schema([field]) for field in by_type.values()]
            fields.append(pa.unify_schemas(alone, promote_options="permissive").field(0))
        except pa.ArrowException:
            is_flat = not any(map(pa.types.is_nested, by_type))
            fields.append(pa.field(name, pa.large_string() if is_flat else pa.binary()))
    return fields


def _leaves(metadata: parquet.FileMetaData) -> dict[str, list[int]]:
    """The stored columns that each of the table's is made of."""
    leaves: dict[str, list[int]] = {}
    for leaf in range(metadata.num_columns):
        leaves.setdefault(metadata.schema.column(leaf).path.partition(".")[0], []).append(leaf)
    return leaves


def _bytes_per_row(metadata: parquet.FileMetaData, name: str, leaves: dict[str, list[int]]) -> float:
    """Of a column of text or vectors, from the first row group."""
    group = metadata.row_group(0)
    chunks = [group.column(leaf) for leaf in leaves.get(name.partition(".")[0], ())]
    size = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    return max(8, size / max(group.num_rows, 1))


class Parts(NamedTuple):
    paths: Sequence[Path]
    # What a log declares of them. Without one, their folders' names and their own schemas tell.
    partitions: Mapping[str, pa.Array] | None = None
    schema: pa.Schema | None = None
    names: Sequence[str] = ()  # Within their folder.


class Parquet(Source):
    is_lazy = True

    def __init__(self, parts: Parts) -> None:
        self.findings = []
        self._token = uuid.uuid4().hex  # A cursor must not outlive a rewrite of its file.
        footers, schemas = zip(*at_once(_footer_and_schema, parts.paths), strict=True)
        noted = (schemas[0].pandas_metadata or {}).get("columns", ())
        pandas_types = {about["name"]: about["pandas_type"] for about in noted}
        partitions = parts.partitions or _partitions(parts.names, pandas_types)
        indexes = [
            _range_index(schema, footer.num_rows) for schema, footer in zip(schemas, footers, strict=True)
        ]

        keeps_footers = sum(footer.serialized_size for footer in footers) <= _KEPT_FOOTER_BYTES
        self._groups = []
        for at, (part, footer) in enumerate(zip(parts.paths, footers, strict=True)):
            values = {key: column[at] for key, column in partitions.items()}
            file = _File(
                part, frozenset(schemas[at].names), values, footer if keeps_footers else None, indexes[at]
            )
            first_row = 0
            for number in range(footer.num_row_groups):
                if n_rows := footer.row_group(number).num_rows:
                    self._groups.append(_Group(file, number, first_row, n_rows))
                    first_row += n_rows
        self._starts = list(itertools.accumulate((group.n_rows for group in self._groups), initial=0))
        self.n_rows = self._starts[-1]

        self._fields = list(parts.schema or _common_fields(schemas))
        stored = {field.name for field in self._fields}
        self._fields += [
            pa.field(key, values.type) for key, values in partitions.items() if key not in stored
        ]
        index_names = [name for name in indexes[-1] if name not in stored]
        self._fields += [pa.field(name, pa.int64()) for name in index_names]
        self.columns = declared_columns(pa.schema(self._fields, schemas[0].metadata))
        self._describe(max(footers, key=lambda footer: footer.num_rows), index_names)

    def _describe(self, footer: parquet.FileMetaData, index_names: Collection[str]) -> None:
        leaves: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            if column.name in index_names:
                self.columns[position] = column._replace(role=Role.INDEX)
            elif column.kind in (Kind.VECTOR, Kind.TEXT) and footer.num_row_groups:
                leaves = leaves or _leaves(footer)  # Only if needed, since a wide table has many.
                row_bytes = _bytes_per_row(footer, column.name, leaves)
                self.columns[position] = column._replace(row_bytes=row_bytes)

    def edges(self, most_rows: int) -> list[int]:
        """Small row groups are joined, and one of over twice the size is cut."""
        edges = [0]
        for start, stop in itertools.pairwise(self._starts):
            if start > edges[-1] and stop - edges[-1] > most_rows:
                edges.append(start)
            if stop - start > 2 * most_rows:
                edges += [*range(start + most_rows, stop, most_rows), stop]
        return sorted({*edges, self.n_rows})

    def can_seek(self, row: int) -> bool:
        return self._starts[bisect.bisect_left(self._starts, row)] == row

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        spans = []
        for at in range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)):
            first, group = self._starts[at], self._groups[at]
            spans.append((group, range(max(0, start - first), min(group.n_rows, stop - first))))
        row_bytes = sum(self.columns[position].row_bytes for position in positions)
        batch_rows = max(1, int(_BATCH_BYTES / max(row_bytes, 8)))
        return partial(
            _read, spans, [self._fields[position] for position in positions], self._token, batch_rows
        )


def open_parquet(path: Path) -> Parquet:
    parts = _list_parts(path) if path.is_dir() else {"": path}
    return Parquet(Parts(list(parts.values()), names=list(parts)))
