"""Checking that a cluster's workers are fit for a job, and keeping them at work."""

import hashlib
from collections.abc import Callable, Collection
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client, Worker

_runs: set[tuple[str, str]] = set()  # In a worker's process: its address, with each run that it serves.


@cache
def code_version() -> str:
    """The release and a hash of the code that computes, since commits share a release number."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for file in sorted(package.rglob("[!.]*.py")):
        if not file.is_relative_to(package / "report"):
            digest.update(file.read_text(encoding="utf-8").encode())
    return f"{version('nnscale-dask')}+{digest.hexdigest()[:8]}"


def _fault(wanted: str, try_storage: Callable[[], None] | None) -> str | None:
    if code_version() != wanted:
        return f"runs nnscale-dask {code_version()}, and this process {wanted}. Install the same on both"
    try:
        if try_storage:
            try_storage()
    except (OSError, ValueError) as error:
        return f"needs the same paths and keys as this process, but says: {error}".rstrip(".")
    return None


def stop_pausing(run: str, dask_worker: "Worker") -> None:
    """Our memory is none that Dask can spill, so a paused worker would wait for ever. One near its limit restarts."""
    from distributed import Status

    _runs.add((dask_worker.address, run))
    dask_worker.memory_manager.memory_pause_fraction = False
    if dask_worker.status == Status.paused:
        dask_worker.status = Status.running


def resume_pausing(run: str, dask_worker: "Worker") -> None:
    """The cluster may be someone else's, and serve other work afterwards."""
    import dask

    _runs.discard((dask_worker.address, run))
    if all(address != dask_worker.address for address, _ in _runs):
        dask_worker.memory_manager.memory_pause_fraction = dask.config.get("distributed.worker.memory.pause")


def check_workers(
    client: "Client", addresses: Collection[str], try_storage: Callable[[], None] | None, patience: float
) -> set[str]:
    """Those that passed. One that cannot be reached is left for Dask to drop; an unfit one is a ValueError."""
    answers = client.sync(
        client.run,
        _fault,
        code_version(),
        try_storage,
        workers=list(addresses),
        on_error="return",
        callback_timeout=patience,
    )
    for address, answer in answers.items():
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            answer = f"cannot load nnscale-dask {code_version()} ({answer!r:.100}). Install the same there"
        if isinstance(answer, str):
            raise ValueError(f"The worker {address} {answer}.")
    return {address for address, answer in answers.items() if answer is None}
