"""The one opener: a path or a data frame, as a source."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import pyarrow as pa

from ...paths import read_at_once, storage_faults
from ...specs.reading import ReadOptions, named_path
from . import arff, arrays, arrow_ipc, delta, excel, libsvm, r_data, readstat, sqlite
from .delimited import Delimited
from .frames import open_frame
from .layout import with_line_feeds
from .parquet import open_parquet
from .source import Loaded, Source
from .text import START_BYTES, read_utf8

_NOT_JSON = re.compile(rb'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')  # Python writes them, outside strings too.
_JSON_BLOCK_BYTES = 2**22  # It must hold a whole line.


def title_of(data: object) -> str:
    if isinstance(data, Source):
        return "the table"
    return str(data) if isinstance(data, str | PathLike) else f"the {type(data).__name__}"


@contextmanager
def reading(title: str) -> Iterator[None]:
    """The reader's faults are ValueErrors whose text completes "Cannot read FILE: "."""
    try:
        yield
    except (
        EOFError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        csv.Error,
        pa.ArrowException,
    ) as error:
        if isinstance(error, MemoryError):
            raise
        raise ValueError(f"Cannot read {title}: {str(error).rstrip('.')}. Save it again.") from None
    except ValueError as error:
        raise ValueError(f"Cannot read {title}: {str(error).rstrip('.')}.") from None


def _open_json_lines(content: bytes) -> Loaded:
    from pyarrow import json

    if b"NaN" in content or b"Infinity" in content:
        content = _NOT_JSON.sub(lambda match: match[1] or b"null", content)
    try:
        lines = json.read_json(pa.BufferReader(content), json.ReadOptions(block_size=_JSON_BLOCK_BYTES))
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"it needs one JSON object a line, and one type for each key ({str(error).rstrip('.')})"
        ) from None
    return Loaded.from_arrow(lines)


def _open_text(path: Path, options: ReadOptions, known_names: Collection[str]) -> Source:
    content = with_line_feeds(read_utf8(path, options.encoding))
    suffixes = {suffix.lower() for suffix in path.suffixes}
    is_named_json = ".json" in suffixes and content[:START_BYTES].lstrip().startswith((b"{", b"["))
    if is_named_json or suffixes & {".jsonl", ".ndjson"}:
        return _open_json_lines(content)
    if arff.START.match(content) or (".arff" in suffixes and arff.RELATION.search(content)):
        return arff.open_arff(content)
    start = content[:START_BYTES]
    if b":" in start and libsvm.START.match(start + b"\n"):
        return libsvm.Libsvm(content)
    return Delimited(content, options, known_names)


def _open_folder(path: Path, options: ReadOptions) -> Source:
    if arrays.holds_zarr(path):
        return arrays.open_zarr(path, options)
    if (path / delta.LOG).exists():
        return delta.open_delta(path)
    if (path / ".hoodie").exists():
        raise ValueError("it is a Hudi table, whose folder keeps replaced rows too. Export it as Parquet")
    return open_parquet(path)


def _open_path(path: Path, options: ReadOptions, known_names: Collection[str]) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _open_folder(path, options)
    if suffix in (".parquet", ".pq"):
        return open_parquet(path)
    if suffix == ".npy":
        return arrays.open_npy(path)
    if suffix == ".npz":
        return arrays.open_npz(path, options)
    if suffix in excel.SUFFIXES:
        return excel.open_excel(read_at_once(path), options, known_names)
    if suffix in arrow_ipc.SUFFIXES:
        return arrow_ipc.open_arrow(path)
    if suffix in sqlite.SUFFIXES:
        return sqlite.open_sqlite(path, options.sheet)
    if suffix in readstat.FORMATS:
        return readstat.open_readstat(path, options.encoding)
    if suffix in r_data.SUFFIXES:
        return r_data.open_r_data(path, options)
    return _open_text(path, options, known_names)


def open_source(data: object, options: ReadOptions, known_names: Collection[str] = ()) -> Source:
    """`known_names` help to tell a header from data. A source that is open already is given back."""
    if isinstance(data, Source):
        return data
    path = named_path(data) if isinstance(data, str | PathLike) else None
    with reading(title_of(data)):
        try:
            with storage_faults():
                if path is not None:
                    source = _open_path(path, options, known_names)
                elif hasattr(data, "data_vars"):
                    source = arrays.open_dataset(data, options)  # type: ignore[arg-type]
                else:
                    source = open_frame(data)
        except OSError as error:
            raise ValueError(f"{str(error).rstrip('.')}. Save it again") from None
        if not source.n_rows or not source.columns:
            raise ValueError("it has no rows of data")
        source.encoding = options.encoding
        return source


def open_pair(reference: object, queries: object, options: ReadOptions) -> tuple[Source, Source]:
    first = open_source(reference, options)
    second = open_source(queries, options, [column.name for column in first.columns])
    if isinstance(first, libsvm.Libsvm) and isinstance(second, libsvm.Libsvm):
        with reading(title_of(queries)):
            first.align_with(second)
    return first, second
