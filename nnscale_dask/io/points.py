"""Points on disk. Zarr, Parquet and .npy open lazily, so that workers read their own rows."""

import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .formats import holds_zarr, is_number
from .options import ID_NAME, ReadOptions, column_position, column_positions, listing
from .paths import Location, as_path, existing_path, for_zarr, is_remote, parquet_dataset
from .store import read_intact
from .tables import Columns, as_labels, is_missing, reading, side_by_side

_CHUNK_BYTES = 2**25
_NOT_NUMERIC = "would need to be numeric. Leave each out with --ignore, or name the rest with --features"


class Source(NamedTuple):
    points: Any  # (rows, features)
    names: Sequence[str] | None  # None where the format has no column names.
    labels: Any = None
    notes: Sequence[str] = ()  # What was guessed.


def _from_pieces(
    readers: Sequence[Callable[[], Any]], sizes: Sequence[int], shape: Sequence[int], dtype: Any
) -> Any:
    import dask.array as da
    from dask.task_spec import Task

    name = f"read-{uuid.uuid4().hex}"
    keys = [(name, piece, *[0] * len(shape)) for piece in range(len(readers))]
    graph = {key: Task(key, read) for key, read in zip(keys, readers, strict=True)}
    return da.Array(graph, name, (tuple(sizes), *((size,) for size in shape)), dtype)


class _Npy(NamedTuple):
    """Read by byte range, which works on S3 too."""

    path: Path
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: Any
    offset: int

    def read(self, start: int, stop: int) -> NDArray[Any]:
        width = math.prod(self.shape[1:])
        values = np.empty(
            (width, stop - start) if self.is_by_column else (1, (stop - start) * width), self.dtype
        )
        with self.path.open("rb") as file:
            for column, run in enumerate(values):
                first = column * self.shape[0] + start if self.is_by_column else start * width
                file.seek(self.offset + first * self.dtype.itemsize)
                file.readinto(run.view(np.uint8))
        shape = stop - start, *self.shape[1:]
        return np.ascontiguousarray(
            values.reshape(shape[::-1]).T if self.is_by_column else values.reshape(shape)
        )


def _open_npy(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            is_short = np.lib.format.read_magic(file) == (1, 0)
            header = (
                np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
            )(file)
        except ValueError:
            raise OSError("it is not a .npy file") from None
        array = _Npy(path, *header, file.tell())
    n_bytes = math.prod(array.shape) * array.dtype.itemsize
    if array.dtype.hasobject:
        raise OSError("it holds Python objects, and needs .astype(str) or .astype(float)")
    if path.stat().st_size < array.offset + n_bytes:
        raise OSError("it is cut short")
    if not n_bytes or not array.shape:
        return np.zeros(array.shape, array.dtype)
    edges = [*range(0, array.shape[0], max(1, _CHUNK_BYTES // (n_bytes // array.shape[0]))), array.shape[0]]
    readers = [partial(array.read, *rows) for rows in itertools.pairwise(edges)]
    return _from_pieces(readers, np.diff(edges).tolist(), array.shape[1:], array.dtype)


class _ZarrInput:
    """Names its file when a chunk is damaged."""

    def __init__(self, array: Any, path: Path) -> None:
        self._array, self._path = array, path
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, region: Any) -> Any:
        if (values := read_intact(self._array, region)) is None:
            raise ValueError(f"Cannot read {self._path}: it has a damaged chunk. Save it again.")
        return values

    def lazily(self) -> Any:
        import dask.array as da

        name = f"read-{uuid.uuid4().hex}"
        return da.from_array(
            self, self._array.chunks, name, fancy=False, meta=np.empty((0,) * self.ndim, self.dtype)
        )


def _open_zarr(path: Path, target: str | int | None) -> Source:
    import zarr

    node = zarr.open(for_zarr(path), mode="r")
    if isinstance(node, zarr.Array):
        return _split_matrix(_ZarrInput(node, path).lazily(), target)
    arrays = dict(sorted(node.arrays()))
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    if len(matrices) != 1:
        raise ValueError(f"{path} holds {len(matrices)} two-dimensional arrays. Name one, as in {path}/NAME.")
    labels = None
    if target is not None:
        labels = _ZarrInput(list(arrays.values())[column_position(target, list(arrays))], path).lazily()
    return Source(_ZarrInput(arrays[matrices[0]], path).lazily(), None, labels)


def _split_matrix(matrix: Any, target: str | int | None) -> Source:
    if target is None or matrix.ndim != 2:
        return Source(matrix, None)
    position = column_position(target, [f"column{number + 1}" for number in range(matrix.shape[1])])
    return Source(matrix[:, np.delete(np.arange(matrix.shape[1]), position)], None, matrix[:, position])


def _read_row_group(path: Path, group: int, columns: str | list[str], dtype: Any) -> NDArray[Any]:
    from pyarrow import compute, parquet

    names = [columns] if isinstance(columns, str) else columns
    with path.open("rb") as file:
        table = parquet.ParquetFile(file).read_row_group(group, names, use_threads=False)
    if isinstance(columns, str):
        if table[columns].null_count:
            raise ValueError(f"The column {columns} of {path} has missing labels. Drop those rows.")
        return np.asarray(table[columns].to_pandas(), dtype)
    parts = [
        compute.list_flatten(column).to_numpy().reshape(len(table), -1)
        if hasattr(column.type, "value_field")
        else column.cast("float64", safe=False).to_numpy()[:, None]
        for column in table.select(names).columns
    ]
    return np.concatenate(parts, axis=1, dtype=dtype, casting="unsafe")


def _open_parquet(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    import pyarrow as pa

    table = parquet_dataset(path)
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    names = [name for name in table.schema.names if name not in index]
    label = None if options.target is None else names[column_position(options.target, names)]
    chosen, ignored, kept = (
        {names[at] for at in column_positions(given, names)}
        for given in (options.features, options.ignore, options.keep)
    )
    wanted = [name for name in names if name in (chosen or names) and name not in {label, *ignored}]
    ids = [name for name in wanted if ID_NAME.search(name) and name not in chosen | kept and features is None]
    columns = [name for name in wanted if name not in ids] if features is None else _matched(names, features)
    notes = [f"Left out {name}, which looks like an id; --keep keeps it." for name in ids]
    pieces = [
        (as_path("s3://" * is_remote(path) + file.path), group.id, group.num_rows)
        for file in table.get_fragments()
        for group in file.row_groups
    ]
    if not (pieces := [piece for piece in pieces if piece[2]]):
        return Source(np.zeros((0, len(columns))), columns)
    first, width, narrow, texts = table.head(1, columns), 0, True, []
    for name in columns:
        kind = first[name].type
        is_list = hasattr(kind, "value_field")
        kind, width = kind.value_type if is_list else kind, width + (len(first[name][0]) if is_list else 1)
        if not is_number(kind) or pa.types.is_null(kind):
            texts.append(name)
        narrow &= kind == pa.float32()
    if texts:
        raise ValueError(f"Of the columns, {listing(texts)} of {path} {_NOT_NUMERIC}.")

    def lazily(wanted: str | list[str], shape: Sequence[int], dtype: Any) -> Any:
        readers = [partial(_read_row_group, file, group, wanted, dtype) for file, group, _ in pieces]
        return _from_pieces(readers, [size for *_, size in pieces], shape, dtype)

    labels = (
        None if label is None else lazily(label, (), np.asarray(table.head(1, [label])[0].to_pandas()).dtype)
    )
    return Source(lazily(columns, (width,), np.float32 if narrow else np.float64), columns, labels, notes)


def _matched(names: Sequence[str], features: Sequence[str]) -> list[str]:
    """Queries are matched to a reference by name."""
    if missing := [name for name in features if name not in names]:
        raise ValueError(
            f"The queries lack the reference's columns {', '.join(missing[:20])}. Add them, or use --ignore."
        )
    return list(features)


def _labels(table: Columns, target: int) -> NDArray[Any]:
    labels = table.values(target, as_labels=True)
    if is_missing(labels).any():
        raise ValueError(f"data row {is_missing(labels).argmax() + 1} has no label. Remove that row")
    return as_labels(labels)


def _open_table(location: Location, options: ReadOptions, features: Sequence[str] | None) -> Source:
    """Other formats are read whole. Results are by row number, so no row is left out."""
    with reading(location):
        table = Columns(location, options)
        if table.empty_line:
            raise ValueError(f"line {table.empty_line} is a row without values. Remove it, or fill it in")
        target = table.target() if options.target is not None or table.marked_target else None
        if features is None:
            columns = table.features(target)
        elif not table.has_header and len(table.names) == len(features):
            columns = {position: table.values(position) for position in range(len(features))}
        else:
            _matched(table.names, features)
            columns = {position: table.values(position) for position in map(table.find, features)}
        if texts := [table.names[position] for position, column in columns.items() if column.dtype == object]:
            raise ValueError(f"of its columns, {listing(texts)} {_NOT_NUMERIC}")
        labels = None if target is None else _labels(table, target)
    names, points = [table.names[position] for position in columns], side_by_side(list(columns.values()))
    return Source(points, names, labels, table.notes)


def has_names(location: Location) -> bool:
    path = existing_path(location)
    return not (path.suffix.lower() == ".npy" or holds_zarr(path))


def open_points(location: Location, options: ReadOptions, features: Sequence[str] | None = None) -> Source:
    """The target is a column, or an array of a Zarr group. `features` names the columns of a reference."""
    path = existing_path(location)
    is_zarr = holds_zarr(path)
    if not (is_zarr or path.is_dir() or path.suffix.lower() in (".npy", ".parquet", ".pq")):
        return _open_table(location, options, features)
    if (options.ignore or options.features) and not has_names(path):
        raise ValueError(f"{location} has no named columns. Drop --ignore and --features.")
    try:
        if is_zarr:
            return _open_zarr(path, options.target)
        if path.suffix.lower() == ".npy":
            return _split_matrix(_open_npy(path), options.target)
        return _open_parquet(path, options, features)
    except (OSError, EOFError) as error:
        raise ValueError(f"Cannot read {location}: {error}. Save it again.") from None


def open_labels(location: Location) -> Any:
    """An array, or the last column of a table."""
    if not has_names(location):
        return open_points(location, ReadOptions()).points
    with reading(location):
        table = Columns(location, ReadOptions(target="last"))
        return _labels(table, table.target())
