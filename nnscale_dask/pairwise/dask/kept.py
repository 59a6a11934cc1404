"""The indexes that a process keeps between the tasks of a job, so that it reads and codes a group once."""

import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

import psutil

from ..reduction import Searcher

_MEMORY_SHARE = 0.25
_IDLE_SECONDS = 3  # Longer than a scheduler takes to send the next task.

_lock = threading.Lock()
_searchers: dict[Hashable, Searcher] = {}
_sizes: dict[Hashable, int] = {}
_builders: dict[Hashable, threading.Lock] = {}
_n_users = 0
_last_use = 0.0
_watcher: threading.Thread | None = None


def _budget() -> float:
    memory = psutil.virtual_memory().total
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError, AttributeError):  # This is no worker.
            memory = distributed.get_worker().memory_manager.memory_limit or memory
    return _MEMORY_SHARE * min(memory, 2 * psutil.virtual_memory().available)


def _forget_when_idle() -> None:
    """One thread serves the whole job. Starting a timer for each task would cost more than a small task does."""
    global _watcher
    while True:
        with _lock:
            idle_seconds = 0 if _n_users else time.monotonic() - _last_use
            if idle_seconds >= _IDLE_SECONDS:
                for table in (_searchers, _sizes, _builders):
                    table.clear()
                _watcher = None
                return
        time.sleep(_IDLE_SECONDS - idle_seconds)


def _admit(key: Hashable, n_bytes: int) -> "threading.Lock | None":
    """Batches pass over the groups in a cycle, so evicting one for another would never give a hit."""
    if key not in _sizes and sum(_sizes.values()) + n_bytes <= _budget():
        _sizes[key], _builders[key] = n_bytes, threading.Lock()
    return _builders.get(key)


@contextmanager
def kept(key: Hashable, n_bytes: int, build: Callable[[], Searcher]) -> Iterator[Searcher]:
    global _n_users, _last_use, _watcher
    with _lock:
        _n_users += 1
        builder = _admit(key, n_bytes)
    try:
        if builder:
            with builder:
                if key not in _searchers:
                    _searchers[key] = build()
        yield _searchers[key] if builder else build()
    finally:
        with _lock:
            _n_users -= 1
            _last_use = time.monotonic()
            if _watcher is None or not _watcher.is_alive():  # A fork leaves threads behind.
                _watcher = threading.Thread(target=_forget_when_idle, daemon=True)
                _watcher.start()
