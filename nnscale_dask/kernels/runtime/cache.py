"""Numba's cache on disk, made safe against damage and against processes that save at once.

Numba numbers a function's files through a shared index, so two writers can swap their code. Here each
signature and processor has a file named after it, and a file that fails its checksum is compiled again.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

IS_CHECKED = os.environ.get("NNSCALE_CHECKED") == "1"  # Every index of every kernel, for tests.
_KERNELS = Path(__file__).parents[1]
_SOURCES = b"".join(path.read_bytes() for path in sorted(_KERNELS.rglob("*.py")))
# Numba notices edits to a kernel's own file only.
_VERSION = hashlib.sha256(_SOURCES).hexdigest(), numba.__version__, sys.version, IS_CHECKED
_CHECKSUM_BYTES = 32


class _Entries:
    def __init__(self, folder: str, function: Callable[..., object]) -> None:
        self._folder = Path(folder)
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._installed = Path(function.__code__.co_filename).with_name("__pycache__")

    def _file_name(self, key: object) -> str:
        return f"{self._name}.{hashlib.sha256(repr((key, _VERSION)).encode()).hexdigest()[:20]}.nbc"

    def load(self, key: object) -> object:
        """Numba passes over the package's folder if it is read-only, but an install may have compiled there."""
        installed = [] if os.environ.get("NUMBA_CACHE_DIR") else [self._installed]
        for folder in (self._folder, *installed):
            with suppress(OSError):
                content = (folder / self._file_name(key)).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return pickle.loads(code)
        return None

    def save(self, key: object, compiled: object) -> None:
        code = dumps(compiled)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(self._folder / self._file_name(key))
        finally:
            draft.unlink(missing_ok=True)


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., object], folder: str | None = None) -> None:
        super().__init__(function)
        self._cache_file = _Entries(folder or self.cache_path, function)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A full or read-only disk costs only the next start.
            super().save_overload(signature, compiled)
