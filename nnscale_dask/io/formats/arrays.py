"""Arrays as sources: .npy and Zarr lazily, and .npz. A Zarr group from xarray is read as xarray reads it."""

import math
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ...interface import setting
from ...paths import for_zarr, open_for_ranges
from ...specs.reading import ReadOptions
from .names import named_positions
from .source import Column, Kind, Raw, Reader, Role, Source, Values, check_size

if TYPE_CHECKING:
    import xarray as xr
    from zarr.types import AnyArray

_KINDS = (
    dict.fromkeys("biuf", Kind.NUMBER) | dict.fromkeys("OSUT", Kind.TEXT) | dict.fromkeys("Mm", Kind.TIME)
)
_DECODED_BYTES = 2**27  # Of Zarr chunks at once.


class _Array(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, rows: slice, /) -> Values: ...


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype


def _read_header(file: IO[bytes]) -> _Header:
    try:
        is_short = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
        header = _Header(*read(file))
    except ValueError:
        raise OSError("it is not a .npy file") from None
    if header.dtype.hasobject:
        raise OSError("it holds Python objects, and needs .astype(str) or .astype(float)")
    return header


class _Npy:
    """Read by byte range, which works on S3 too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_for_ranges(path) as file:
            self.shape, self._is_by_column, self.dtype = _read_header(file)
            self._offset = file.tell()
        if path.stat().st_size < self._offset + math.prod(self.shape) * self.dtype.itemsize:
            raise OSError("it is cut short")

    def __getitem__(self, rows: slice) -> Values:
        shape = rows.stop - rows.start, *self.shape[1:]
        width = math.prod(shape[1:])
        runs = np.empty((width, shape[0]) if self._is_by_column else (1, shape[0] * width), self.dtype)
        with open_for_ranges(self._path) as file:
            for column, run in enumerate(runs):
                first = column * self.shape[0] + rows.start if self._is_by_column else rows.start * width
                file.seek(self._offset + first * self.dtype.itemsize)
                file.readinto(run.view(np.uint8))  # type: ignore[attr-defined]
        return runs.reshape(shape[::-1]).T if self._is_by_column else runs.reshape(shape)


class _Part:
    """One field of records, or one column of a matrix of text."""

    def __init__(self, array: _Array, key: str | int) -> None:
        self._array = array
        self._key = key
        self.dtype = array.dtype[key].base if isinstance(key, str) else array.dtype
        self.shape = (array.shape[0], *(array.dtype[key].shape if isinstance(key, str) else ()))

    def __getitem__(self, rows: slice) -> Values:
        values = self._array[rows]
        return values[self._key] if isinstance(self._key, str) else values[:, self._key]


class _Chunked:
    """A Zarr array, or xarray's lazy view of one. Chunks that are tall and narrow are decoded a few at a time."""

    def __init__(self, array: "AnyArray | xr.Variable", chunks: Sequence[int]) -> None:
        self._array = array
        self.chunks = chunks
        self.shape = array.shape
        self.dtype = array.dtype

    def _decode(self, region: slice | tuple[slice, slice]) -> Values:
        try:
            return np.asarray(self._array[region])
        except (RuntimeError, ValueError):
            raise ValueError("it has a damaged chunk. Save it again") from None

    def __getitem__(self, rows: slice) -> Values:
        chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        if len(self.shape) < 2 or self.chunks[0] <= rows.stop - rows.start:
            return self._decode(rows)
        step = self.chunks[1] * max(1, _DECODED_BYTES // chunk_bytes)
        values = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        for first in range(0, self.shape[1], step):
            values[:, first : first + step] = self._decode((rows, slice(first, first + step)))
        return values


def _read(arrays: Sequence[_Array], rows: slice) -> list[Raw]:
    values = [array[rows] for array in arrays]
    return [part.reshape(len(part), -1) if part.ndim > 2 else part for part in values]


def _describe(name: str, array: _Array, role: Role | None) -> Column:
    kind = _KINDS.get(array.dtype.kind, Kind.UNUSABLE)
    width = math.prod(array.shape[1:])
    if len(array.shape) > 1:
        kind = Kind.VECTOR if kind is Kind.NUMBER else Kind.UNUSABLE
    return Column(name, kind, role, row_bytes=8 * width)


class Arrays(Source):
    """Arrays that share their first dimension. A sole matrix is a table, and a sole vector beside it its labels."""

    def __init__(
        self, arrays: Mapping[str, _Array], path: Path | None, indexes: Collection[str] = ()
    ) -> None:
        """`path` is given if the arrays are lazy."""
        self.is_lazy = path is not None
        self.findings = []
        names = sorted(arrays, key=lambda name: len(arrays[name].shape) == 1)
        matrices = [name for name in names if len(arrays[name].shape) > 1]
        vectors = [name for name in names if name not in matrices and name not in indexes]
        self._arrays: list[_Array] = []
        self.columns = []
        for name in names:
            array, role = arrays[name], Role.INDEX if name in indexes else None
            if len(matrices) == 1 and vectors == [name]:
                role = Role.TARGET
            column = _describe(name, array, role)
            if matrices == [name] and len(array.shape) == 2 and array.dtype.kind in "SUT":
                parts = [_Part(array, position) for position in range(array.shape[1])]
                self._arrays += parts
                self.columns += [Column("", Kind.TEXT, is_spelt=True)] * len(parts)
                continue
            if matrices == [name] and len(array.shape) == 2 and column.kind is Kind.VECTOR:
                column = column._replace(n_parts=array.shape[1])
            self._arrays.append(array)
            self.columns.append(column)
        self.has_header = any(column.name and not (column.n_parts or column.role) for column in self.columns)
        self.n_rows = self._arrays[0].shape[0]

    def edges(self, most_rows: int) -> list[int]:
        """At the ends of chunks. Tall ones are decoded anew for each piece, so those pieces are larger."""
        first = self._arrays[0]
        height = first.chunks[0] if isinstance(first, _Chunked) else 1
        if height > 3 * most_rows:
            return super().edges(3 * most_rows)
        return super().edges(height * max(1, most_rows // height))

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(_read, [self._arrays[position] for position in positions], slice(start, stop))


def _one_array(array: _Array, path: Path | None) -> Arrays:
    if len(array.shape) not in (1, 2):
        raise ValueError(f"it needs one array of (rows, columns), but has the shape {array.shape}")
    return Arrays({name: _Part(array, name) for name in array.dtype.names or ()} or {"": array}, path)


def _named_arrays(arrays: Mapping[str, _Array], path: Path | None, options: ReadOptions) -> Arrays:
    """Nothing declares which arrays belong together, so two matrices may be a training and a test set."""
    matrices = [name for name, array in arrays.items() if len(array.shape) > 1]
    chosen = [name for name in matrices if name in options.features]
    if not chosen:
        chosen = [name for name in matrices if name not in options.ignore]
    if len(chosen) > 1 and not options.features:
        raise ValueError(f"it holds several matrices: {', '.join(chosen)}. Choose with {setting('features')}")
    lengths = Counter(array.shape[0] for array in arrays.values() if array.shape)
    if not lengths:
        raise ValueError("it holds no array of rows. Save the features and the labels")
    if len(arrays) == 1 and not matrices and next(iter(arrays.values())).dtype.names:
        return _one_array(next(iter(arrays.values())), path)
    n_rows = arrays[chosen[0]].shape[0] if chosen else lengths.most_common(1)[0][0]
    return Arrays({name: array for name, array in arrays.items() if array.shape[:1] == (n_rows,)}, path)


def open_npy(path: Path) -> Arrays:
    return _one_array(_Npy(path), path)


def open_npz(path: Path, options: ReadOptions) -> Arrays:
    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                shape = _read_header(archive.open(member)).shape or (1,)
                check_size(shape[0], math.prod(shape[1:]))
        file.seek(0)
        return _named_arrays(dict(np.load(file)), None, options)


def holds_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def _row_dimension(dataset: "xr.Dataset", target: str | int | None) -> str:
    """The target's, or else the one that most variables have; between equals, one that comes first."""
    names = list(map(str, dataset.variables))
    for position in named_positions(str(target), names):
        if dataset[names[position]].ndim == 1:
            return str(dataset[names[position]].dims[0])
    counts = Counter(dim for variable in dataset.data_vars.values() for dim in variable.dims)
    if not counts:
        raise ValueError("it holds no array of rows. Save the features and the labels")
    return str(counts.most_common(1)[0][0])


def open_dataset(dataset: "xr.Dataset", options: ReadOptions, path: Path | None = None) -> Arrays:
    rows = _row_dimension(dataset, options.target)
    arrays: dict[str, _Array] = {}
    for name in sorted(map(str, dataset.variables)):
        variable = dataset.variables[name]
        if rows in variable.dims:
            preferred = variable.encoding.get("preferred_chunks", {})
            variable = variable.transpose(rows, ...)
            arrays[name] = _Chunked(
                variable, [preferred.get(dim, size) for dim, size in variable.sizes.items()]
            )
    return Arrays(arrays, path, list(map(str, dataset.coords)))


def _has_dimensions(array: "AnyArray") -> bool:
    names = getattr(array.metadata, "dimension_names", None) or ()
    return not array.ndim or "_ARRAY_DIMENSIONS" in array.attrs or (bool(names) and all(names))


def _with_xarray(path: Path) -> "xr.Dataset":
    import xarray as xr

    # Indexes would be loaded whole.
    return xr.open_zarr(for_zarr(path), chunks=None, consolidated=False, create_default_indexes=False)


def open_zarr(path: Path, options: ReadOptions) -> Arrays:
    import zarr

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        node = zarr.open(for_zarr(path), mode="r")
        if isinstance(node, zarr.Array):
            if _has_dimensions(node) and holds_zarr(path.parent):  # One variable of xarray's.
                return _one_array(_Chunked(_with_xarray(path.parent).variables[path.name], node.chunks), path)
            return _one_array(_Chunked(node, node.chunks), path)
        arrays = dict(sorted(node.arrays()))
        if arrays and all(map(_has_dimensions, arrays.values())):
            return open_dataset(_with_xarray(path), options, path)
    return _named_arrays(
        {name: _Chunked(array, array.chunks) for name, array in arrays.items()}, path, options
    )
