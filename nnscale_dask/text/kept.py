"""Embeddings that are kept for the next run, in one SQLite file a model. A text is known only by its hash."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from .network import Vectors

_WAIT_SECONDS = 600  # For another process to finish writing.


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nnscale")
    return Path(os.environ.get("NNSCALE_CACHE") or usual).expanduser() / "embeddings"


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


class Kept:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def get(self, text: str) -> Vectors | None:
        row = self._database.execute("SELECT vector FROM vectors WHERE key = ?", (_key(text),)).fetchone()
        return None if row is None else np.frombuffer(row[0], np.float32)

    def add(self, texts: Sequence[str], vectors: Vectors) -> None:
        """All of them or none, however the process ends."""
        rows = [(_key(text), vector.tobytes()) for text, vector in zip(texts, vectors, strict=True)]
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)


@contextmanager
def kept_for(stamp: str) -> Iterator[Kept]:
    path = cache_folder() / f"{stamp}.sqlite"
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)  # An embedding gives away much of its text.
        with closing(sqlite3.connect(path, _WAIT_SECONDS)) as database:
            yield Kept(database)
    except (OSError, sqlite3.Error) as error:
        raise ValueError(
            f"Cannot keep embeddings in {path} ({error}). Delete that file if it is damaged, "
            "or set NNSCALE_CACHE to a folder that can be written."
        ) from None
