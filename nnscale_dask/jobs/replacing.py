"""Batch jobs that end, as at their wall time, are submitted again."""

import asyncio
import time
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import dask
from dask.utils import parse_timedelta

_LOOK_SECONDS = 1


def _lost_jobs(cluster: Any, last_seen: dict[Hashable, float]) -> list[Hashable]:
    """Those that had workers, and have had none for longer than a nanny takes to restart one."""
    patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    connected = {str(worker["name"]) for worker in cluster.scheduler_info["workers"].values()}
    for job, spec in cluster.worker_spec.items():
        if any(f"{job}{suffix}" in connected for suffix in spec.get("group", [""])):
            last_seen[job] = time.monotonic()
    return [job for job, seen in last_seen.items() if time.monotonic() - seen > patience + 2 * _LOOK_SECONDS]


async def replace_lost_jobs(cluster: Any, n_workers: int) -> None:
    """Until it is cancelled. Dask itself forgets a lost job of one worker, and never notices one of several."""
    last_seen: dict[Hashable, float] = {}
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        lost = _lost_jobs(cluster, last_seen)
        for job in lost:
            del last_seen[job]
        if lost:
            with suppress(RuntimeError, OSError):  # A refused job leaves the run to the other workers.
                await cluster.scale_down(lost)
                cluster.scale(n_workers)
