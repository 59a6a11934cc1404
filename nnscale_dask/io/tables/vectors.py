"""The one checked flattening of a column of vectors: lists, tensors, Spark's vectors, or text such as [1, 2]."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ...interface import setting
from ..formats.numbers import MISSING_SPELLINGS
from ..formats.source import is_list, is_text

_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_ITEMS = r"\s*([-+]?([\d.]+(e[-+]?\d+)?|nan|inf|none|null)([,\s]+|(?=[\])}])))+"
_SPELT = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}", re.IGNORECASE)
_SPARK_SPARSE = 0
_CELLS_TO_TELL = 20


def are_vectors(cells: Sequence[str]) -> bool:
    """An interval such as (0, 10] is a category, and is told by its unequal brackets."""
    some = cells[:_CELLS_TO_TELL]
    return sum(bool(_SPELT.fullmatch(re.sub(_NUMPY_SCALAR, r"\1", cell))) for cell in some) > 0.8 * len(some)


def _from_text(cells: pa.Array, name: str) -> pa.Array:
    if compute.any(compute.match_substring(cells, "...")).as_py():
        raise ValueError(
            f"the vectors in column {name} were cut short with '...' when saved. Save them as Parquet"
        )
    cells = compute.replace_substring_regex(cells, _NUMPY_SCALAR, r"\1")
    cells = compute.utf8_trim(cells, "[](){}, \t\n")
    cells = compute.if_else(compute.is_in(cells, pa.array(MISSING_SPELLINGS, cells.type)), None, cells)
    cells = compute.replace_substring_regex(cells, "None|null", "nan")
    try:
        return compute.ascii_split_whitespace(compute.replace_substring(cells, ",", " ")).cast(
            pa.large_list(pa.float64())
        )
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"column {name} holds more than vectors of numbers ({error}). Fix that cell"
        ) from None


def _from_spark(vectors: pa.StructArray) -> pa.Array:
    values = compute.struct_field(vectors, "values")
    is_sparse = compute.equal(compute.struct_field(vectors, "type"), _SPARK_SPARSE).fill_null(False)
    if not is_sparse.true_count:
        return values
    sparse = vectors.filter(is_sparse)
    sizes = sparse.field("size").to_numpy().astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    flat = np.zeros(starts[-1])
    owners = compute.list_parent_indices(sparse.field("indices")).to_numpy()
    flat[starts[owners] + sparse.field("indices").flatten().to_numpy()] = sparse.field("values").flatten()
    dense = pa.LargeListArray.from_arrays(starts, flat)
    mask = is_sparse.to_numpy(zero_copy_only=False)
    places = np.where(mask, len(values) + np.cumsum(mask) - 1, np.arange(len(values)))
    return pa.concat_arrays([values.cast(dense.type), dense]).take(places)


def _as_lists(cells: pa.Array, name: str) -> pa.Array:
    if isinstance(cells.type, pa.BaseExtensionType):
        return _as_lists(cells.storage, name)
    if pa.types.is_struct(cells.type):
        return _from_spark(cells)
    return _from_text(cells, name) if is_text(cells.type) else cells


def _flatten(cells: pa.Array, name: str, rows: NDArray[np.int64]) -> NDArray[np.floating]:
    """`rows` are the table's rows that the cells belong to. Without any value, the width is zero."""
    if pa.types.is_null(cells.type):
        return np.zeros((len(cells), 0))
    if not is_list(cells.type):
        numbers = cells if cells.type == pa.float32() else cells.cast(pa.float64(), safe=False)
        return numbers.to_numpy(zero_copy_only=False)[:, None]
    lengths = compute.list_value_length(cells).fill_null(0).to_numpy()
    present = np.flatnonzero(lengths)
    if not len(present):
        return np.zeros((len(cells), 0))
    length = lengths[present[0]]
    if len(odd := present[lengths[present] != length]):
        raise unequal_lengths(name, rows[odd[0]], lengths[odd[0]], length)
    items = cells.flatten()
    owners = np.repeat(rows[present], length) if is_list(items.type) else rows
    values = _flatten(items, name, owners).reshape(len(present), -1)
    if len(present) == len(cells):
        return values
    with_gaps = np.full((len(cells), values.shape[1]), np.nan, values.dtype)
    with_gaps[present] = values
    return with_gaps


def unequal_lengths(name: str, row: int, length: int, expected: int) -> ValueError:
    return ValueError(
        f"column {name} has {length:,} values in data row {row + 1}, and {expected:,} in others. "
        f"Give its vectors one length, or leave it out with {setting('ignore')}"
    )


def read_vectors(column: pa.ChunkedArray, name: str, first_row: int, width: int = 0) -> NDArray[np.floating]:
    """(rows, width), with NaN for a null or empty vector. A `width` of zero is taken from the values."""
    parts = []
    for chunk in column.chunks:
        part = _flatten(_as_lists(chunk, name), name, first_row + np.arange(len(chunk)))
        width = width or part.shape[1]
        if part.shape[1] not in (0, width):
            raise unequal_lengths(
                name, first_row + int(np.isfinite(part).any(axis=1).argmax()), part.shape[1], width
            )
        parts.append(part)
        first_row += len(chunk)
    parts = [part if part.size else np.full((len(part), width), np.nan, np.float32) for part in parts]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
