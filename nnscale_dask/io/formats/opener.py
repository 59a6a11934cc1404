"""The one opener: a path or a data frame, as a source."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ...paths import existing_path, read_at_once, storage_faults
from ...specs.reading import ReadOptions
from . import arff, arrays, excel, libsvm
from .delimited import Delimited
from .frames import open_frame
from .layout import with_line_feeds
from .parquet import Parquet
from .source import Loaded, Source

_MOST_TEXT_BYTES = 2**31
_UNPACKED_AT_ONCE = 2**24
_KEPT_WHILE_COUNTING = 2**28
_START_BYTES = 10**6  # Enough to tell a format by.
_JSON_BLOCK_BYTES = 2**22  # It must hold a whole line.


def title_of(data: object) -> str:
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


def _check_text_size(n_bytes: int) -> None:
    if n_bytes >= _MOST_TEXT_BYTES:
        raise ValueError("it holds over 2 GiB of text, which is the limit. Save it as Parquet")


@contextmanager
def _sole_member(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"it is an archive of {len(names):,} files. Unpack it, and name one of them")
        try:
            member = archive.open(names[0])
        except RuntimeError:
            raise ValueError("it is encrypted, or packed in an unknown way. Unpack it first") from None
        with member:
            yield member


_UNPACKERS: dict[str, Callable[[IO[bytes]], AbstractContextManager[Any]]] = {
    ".gz": gzip.open,
    ".zip": _sole_member,
}


def _unpack(path: Path) -> bytes:
    """Past a modest size it is only counted, so that a refusal takes little memory."""
    with path.open("rb") as file, _UNPACKERS[path.suffix.lower()](file) as text:
        parts = []
        while part := text.read(_UNPACKED_AT_ONCE):
            _check_text_size(text.tell())
            if text.tell() <= _KEPT_WHILE_COUNTING:
                parts.append(part)
        if text.tell() <= _KEPT_WHILE_COUNTING:
            return b"".join(parts)
        text.seek(0)
        return text.read()


def _read_utf8(path: Path) -> bytes:
    _check_text_size(path.stat().st_size)
    content = _unpack(path) if path.suffix.lower() in _UNPACKERS else read_at_once(path)
    if content.isascii() and b"\0" not in content[:_START_BYTES]:
        return content
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # It may rank Windows-1252 higher, but text that is valid UTF-8 is hardly ever anything else.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252, nor a known format. Check its extension"
        )
    return text.lstrip("\ufeff").encode()


def _open_json_lines(content: bytes) -> Loaded:
    from pyarrow import json

    try:
        lines = json.read_json(pa.BufferReader(content), json.ReadOptions(block_size=_JSON_BLOCK_BYTES))
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"it needs one JSON object a line, and one type for each key ({str(error).rstrip('.')})"
        ) from None
    return Loaded.from_arrow(lines)


def _open_text(path: Path, options: ReadOptions, known_names: Collection[str]) -> Source:
    content = with_line_feeds(_read_utf8(path))
    suffixes = {suffix.lower() for suffix in path.suffixes}
    is_named_json = ".json" in suffixes and content[:_START_BYTES].lstrip().startswith((b"{", b"["))
    if is_named_json or suffixes & {".jsonl", ".ndjson"}:
        return _open_json_lines(content)
    if arff.START.match(content) or (".arff" in suffixes and arff.RELATION.search(content)):
        return arff.open_arff(content)
    start = content[:_START_BYTES]
    if b":" in start and libsvm.START.match(start + b"\n"):
        return libsvm.Libsvm(content)
    return Delimited(content, options, known_names)


def _open_path(path: Path, options: ReadOptions, known_names: Collection[str]) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return arrays.open_zarr(path, options) if arrays.holds_zarr(path) else Parquet(path)
    if suffix in (".parquet", ".pq"):
        return Parquet(path)
    if suffix == ".npy":
        return arrays.open_npy(path)
    if suffix == ".npz":
        return arrays.open_npz(path, options)
    if suffix in excel.SUFFIXES:
        return excel.open_excel(read_at_once(path), options, known_names)
    return _open_text(path, options, known_names)


def open_source(data: object, options: ReadOptions, known_names: Collection[str] = ()) -> Source:
    """`known_names` help to tell a header from data."""
    path = existing_path(data) if isinstance(data, str | PathLike) else None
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
        return source


def open_pair(reference: object, queries: object, options: ReadOptions) -> tuple[Source, Source]:
    first = open_source(reference, options)
    second = open_source(queries, options, [column.name for column in first.columns])
    if isinstance(first, libsvm.Libsvm) and isinstance(second, libsvm.Libsvm):
        with reading(title_of(queries)):
            first.align_with(second)
    return first, second
