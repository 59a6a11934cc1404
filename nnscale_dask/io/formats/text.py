"""A text file's content as UTF-8, unpacked if it is compressed."""

import gzip
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from ...interface import ask_for
from ...paths import read_at_once

START_BYTES = 10**6  # Enough to tell a format by.
_MOST_TEXT_BYTES = 2**31
_UNPACKED_AT_ONCE = 2**24
_KEPT_WHILE_COUNTING = 2**28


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


_UNPACKERS: dict[str, Callable[[IO[bytes]], AbstractContextManager[IO[bytes] | gzip.GzipFile]]] = {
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


def wrong_encoding(encoding: str | None) -> ValueError:
    return ValueError(
        f"its text is not in {encoding or 'UTF-8'}. {ask_for('encoding')} with the one that it was saved in: "
        "cp1252 for a CSV from Excel in western Europe or America, utf-16 for Excel's Unicode Text, cp932 in "
        "Japan, gb18030 in China. If it is of another format, check its extension"
    )


def read_utf8(path: Path, encoding: str | None) -> bytes:
    _check_text_size(path.stat().st_size)
    read = _unpack if path.suffix.lower() in _UNPACKERS else read_at_once
    content = read(path)
    if encoding or not content.isascii():  # Otherwise it is UTF-8 as it stands, and two copies are spared.
        try:
            content = content.decode(encoding or "utf-8").lstrip("\ufeff").encode()
        except UnicodeError:
            raise wrong_encoding(encoding) from None
    if b"\0" in content[:START_BYTES]:  # UTF-16 and binary files can pass for UTF-8, but are full of these.
        raise wrong_encoding(encoding)
    return content
