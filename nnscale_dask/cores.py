"""How many threads a call may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_asked: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def thread_count(n_jobs: int | None = None) -> int:
    """By default, every core this process may use, up to NUMBA_NUM_THREADS. As in scikit-learn, -2 is all but one."""
    n_jobs = _asked.get() if n_jobs is None else n_jobs
    if n_jobs is not None and n_jobs >= 1:
        return int(n_jobs)
    if n_jobs is not None and not n_jobs <= -1:
        raise ValueError(f"n_jobs must be at least 1, or -1 or None for all cores, but got {n_jobs}.")
    from dask.system import CPU_COUNT  # It knows a container's quota.

    cores = min(CPU_COUNT, int(os.environ.get("NUMBA_NUM_THREADS") or CPU_COUNT))
    return max(1, cores + 1 + int(n_jobs or -1))


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Within it, a user's `n_jobs` is the default, and so reaches the readers and checks that take no such argument."""
    token = _asked.set(thread_count(n_jobs))
    try:
        yield
    finally:
        _asked.reset(token)
