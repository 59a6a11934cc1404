"""Sharing work among threads."""

import math
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")
_SHORTEST_SHARED = 2e-4  # Seconds


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since a fork inherits no threads. It starts them as needed, and keeps them."""
    return ThreadPoolExecutor(1024, "nnscale")


def _next_part(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def in_parts(
    function: Callable[[int, int], Result], count: int, n_threads: int, seconds: float, largest: int = 2**62
) -> list[Result]:
    """Call `function(start, stop)` over range(count), on threads if the estimated `seconds` repay them."""
    if not count:
        return []
    is_shared = n_threads > 1 and seconds >= _SHORTEST_SHARED
    n_parts = n_threads * min(math.ceil(seconds / 0.05), 8) if is_shared else 1
    # Python sees Ctrl-C only between parts.
    n_parts = min(count, max(n_parts, math.ceil(count / largest), math.ceil(seconds)))
    edges = [count * part // n_parts for part in range(n_parts + 1)]
    if n_parts == 1 or not is_shared:
        return list(map(function, edges, edges[1:]))
    results: list[Any] = [None] * n_parts
    waiting = deque(range(n_parts))

    def work() -> None:
        try:
            while (part := _next_part(waiting)) is not None:
                results[part] = function(edges[part], edges[part + 1])
        finally:
            waiting.clear()

    # The caller works too, so a short call never waits for a thread to wake, nor a nested one for a free one.
    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(n_threads, n_parts) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results
