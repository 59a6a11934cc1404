"""How many threads a call may use."""

import os


def thread_count(n_jobs: int | None = None) -> int:
    """By default, every core this process may use, up to NUMBA_NUM_THREADS. As in scikit-learn, -2 is all but one."""
    if n_jobs is not None and n_jobs >= 1:
        return int(n_jobs)
    if n_jobs is not None and not n_jobs <= -1:
        raise ValueError(f"n_jobs must be at least 1, or -1 or None for all cores, but got {n_jobs}.")
    from dask.system import CPU_COUNT  # It knows a container's quota.

    cores = min(CPU_COUNT, int(os.environ.get("NUMBA_NUM_THREADS") or CPU_COUNT))
    return max(1, cores + 1 + int(n_jobs or -1))
