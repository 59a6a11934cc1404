"""How many threads to use."""

import os

import numba


def thread_count(n_jobs: int | None = None) -> int:
    """By default, every core this process may use, up to NUMBA_NUM_THREADS."""
    if n_jobs is not None and n_jobs != -1:
        if not n_jobs >= 1:
            raise ValueError(f"n_jobs must be at least 1, or -1 or None for all cores, but got {n_jobs}.")
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, getattr(numba.config, "NUMBA_NUM_THREADS", cores))
