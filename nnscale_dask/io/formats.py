"""Any table file as an Arrow table. A column without a name has the name ""."""

import csv
import gzip
import io
import re
import zipfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .delimited import parse_delimited
from .options import ReadOptions
from .paths import for_zarr, is_remote, parquet_dataset, storage_faults

MOST_VALUES = 10**9
_MOST_TEXT_BYTES = 2**31
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LIBSVM = re.compile(r"(\s*#.*\n)*\s*[-+]?[\d.]+( +qid:\d+)?(\s+\d+:[-+\d.eE]+)+\s*(#.*)?\n")
_ARFF = re.compile(r"(\s*%.*\n)*\s*@relation", re.IGNORECASE)


def holds_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind)
        for test in (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_decimal,
            pa.types.is_null,
        )
    )


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MOST_VALUES:
        raise ValueError(
            f"it has {n_rows:,} x {n_columns:,} values, and the limit is {MOST_VALUES:,}. Take a sample"
        )


def _from_arrays(matrix: Any, labels: dict[str, Any]) -> pa.Table:
    if matrix.dtype.names:
        return pa.table({name: matrix[name] for name in matrix.dtype.names})
    if matrix.ndim != 2 or any(len(column) != len(matrix) for column in labels.values()):
        raise ValueError(f"it needs one array of (rows, columns), but has the shape {matrix.shape}")
    check_size(*matrix.shape)
    columns = [np.asarray(column[:]) for column in (*np.asarray(matrix[:]).T, *labels.values())]
    return pa.table(
        [pa.array(c.tolist() if c.dtype.kind in "OT" else c) for c in columns],
        names=[""] * matrix.shape[1] + list(labels),
        metadata={"matrix": "", "target": next(iter(labels)) if len(labels) == 1 else ""},
    )


def _from_named_arrays(arrays: dict[str, Any]) -> pa.Table:
    """One matrix and its labels, or a column each."""
    matrices = [array for array in arrays.values() if array.ndim == 2]
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    if len(matrices) > 1 or not (matrices or vectors):
        raise ValueError(
            f"it holds {len(matrices)} two-dimensional arrays. Save only the features and the labels"
        )
    if not matrices:
        return pa.table({name: np.asarray(array[:]).tolist() for name, array in vectors.items()})
    return _from_arrays(
        matrices[0],
        {name: array for name, array in vectors.items() if array.shape[0] == matrices[0].shape[0]},
    )


def _read_excel(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}). Save it again") from None
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise ValueError(f"it has no sheet {options.sheet!r}. Its sheets are: {', '.join(book.sheet_names)}")
    load = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
    name = options.sheet or max(book.sheet_names, key=lambda name: (sheet := load(name)).height * sheet.width)
    if len(book.sheet_names) > 1:
        notes.append(f"Read the sheet {name}; --sheet chooses another.")
    text = io.StringIO()
    rows = load(name).to_python(skip_empty_area=options.skip_rows is None)
    csv.writer(text).writerows(
        [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    remarks: list[str] = []
    table = parse_delimited(text.getvalue(), options.model_copy(update={"delimiter": ","}), remarks)
    notes += [remark.replace("values separated by commas", "a spreadsheet") for remark in remarks]
    return table


def _read_arff(text: str) -> pa.Table:
    import arff

    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(f"it is not valid ARFF: {error}".rstrip(".")) from None
    names = [name for name, _ in content["attributes"]]
    return pa.table(
        [pa.array([row[column] for row in content["data"]]) for column in range(len(names))], names=names
    )


def _read_libsvm(text: str) -> pa.Table:
    from sklearn.datasets import load_svmlight_file

    matrix, labels = load_svmlight_file(io.BytesIO(text.encode()))
    check_size(*matrix.shape)
    names = [f"feature{number + 1}" for number in range(matrix.shape[1])]
    return (
        _from_arrays(matrix.toarray(), {"label": labels})
        .rename_columns([*names, "label"])
        .replace_schema_metadata({"target": "label"})
    )


def _read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        content = (gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file).read(
            _MOST_TEXT_BYTES
        )
    if len(content) == _MOST_TEXT_BYTES:
        raise ValueError("it holds over 2 GiB of text, which is the limit. Save it as Parquet")
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # It may rank Windows-1252 higher, but text that is valid UTF-8 is hardly ever anything else.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252, nor a known format. Check its extension"
        )
    return text.lstrip("\ufeff")


def _read_binary(path: Path, suffix: str) -> pa.Table:
    if suffix == ".npy":
        return _from_arrays(
            np.load(io.BytesIO(path.read_bytes())) if is_remote(path) else np.load(path, "r"), {}
        )
    if suffix == ".npz":
        with path.open("rb") as file:
            return _from_named_arrays(dict(np.load(file)))
    if holds_zarr(path):
        import zarr

        node = zarr.open(for_zarr(path), mode="r")
        if isinstance(node, zarr.Array):
            return _from_arrays(np.asarray(node), {})
        return _from_named_arrays({name: np.asarray(array) for name, array in sorted(node.arrays())})
    files = parquet_dataset(path)
    check_size(files.count_rows(), len(files.schema))
    index = (files.schema.pandas_metadata or {}).get("index_columns", ())
    return files.to_table(
        [name for name in files.schema.names if name not in index or not name.startswith("__index")]
    )


@storage_faults()
def read_file(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    """A fault is a ValueError whose text completes "Cannot read FILE: "."""
    suffix = path.suffix.lower()
    try:
        if suffix in _EXCEL:
            return _read_excel(path, options, notes)
        if path.is_dir() or suffix in (".parquet", ".pq", ".npy", ".npz"):
            return _read_binary(path, suffix)
        text = _read_text(path)
        if {".jsonl", ".ndjson"} & {end.lower() for end in path.suffixes}:
            from pyarrow import json

            return json.read_json(pa.BufferReader(text.encode()), json.ReadOptions(block_size=2**26))
        if _ARFF.match(text):
            return _read_arff(text)
        return (
            _read_libsvm(text)
            if _LIBSVM.match(text[: 10**6] + "\n")
            else parse_delimited(text, options, notes)
        )
    except (OSError, EOFError, zipfile.BadZipFile, csv.Error, pa.ArrowException, RuntimeError) as error:
        raise ValueError(f"{error}. Save it again") from None
