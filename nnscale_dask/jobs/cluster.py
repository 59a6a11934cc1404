"""Where Dask runs. None of these settings changes a result."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pydantic import Field

from ..core.threads import thread_count
from ..spec import Settings

# With Dask's default, glibc maps and unmaps every temporary array, which costs a fifth of the run.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**26, "MALLOC_MMAP_THRESHOLD_": 2**25}


class ClusterSettings(Settings):
    """A local cluster by default; or the address of a scheduler."""

    workers: int | None = Field(None, ge=1, description="Worker processes. By default, one per core.")
    memory_limit: str | None = Field(None, description="Per local worker, for example 2GB.")
    scheduler: str | None = Field(None, description="The address of a running Dask scheduler.")


def _local_cluster(settings: ClusterSettings) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=settings.workers or thread_count(),
        threads_per_worker=1,
        memory_limit=settings.memory_limit or "auto",
        # Left to itself, the dashboard listens on every interface.
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        preload=[
            "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
        ],  # Ctrl-C is the driver's to handle.
        silence_logs=logging.ERROR,
    )


@contextmanager
def connect(settings: ClusterSettings) -> Iterator[Any]:
    """The active Dask client, with the cluster it owns, for the length of the block."""
    import dask
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.ERROR)
    with ExitStack() as stack:
        stack.enter_context(
            dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in _MALLOC.items()})
        )
        yield stack.enter_context(Client(settings.scheduler or stack.enter_context(_local_cluster(settings))))
