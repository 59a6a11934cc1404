"""Sharing work among threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Result = TypeVar("Result")


def thread_count(n_jobs: int | None = None) -> int:
    """By default, every core this process may use, up to NUMBA_NUM_THREADS."""
    if n_jobs is not None and n_jobs != -1:
        if not n_jobs >= 1:
            raise ValueError(f"n_jobs must be at least 1, or -1 or None for all cores, but got {n_jobs}.")
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, getattr(numba.config, "NUMBA_NUM_THREADS", cores))


def in_parts(
    function: Callable[[int, int], Result], count: int, n_threads: int, seconds: float, largest: int = 2**62
) -> list[Result]:
    """Call `function(start, stop)` over range(count), on threads if the estimated `seconds` repay them."""
    n_parts = 1 if n_threads == 1 or seconds < 1e-3 else n_threads * min(math.ceil(seconds / 0.05), 8)
    # Python sees Ctrl-C only between parts.
    n_parts = min(count, max(n_parts, math.ceil(count / largest), math.ceil(seconds)))
    edges = [count * part // n_parts for part in range(n_parts + 1)]
    if n_parts == 1 or n_threads == 1 or seconds < 1e-3:
        return list(map(function, edges, edges[1:]))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, edges, edges[1:]))
