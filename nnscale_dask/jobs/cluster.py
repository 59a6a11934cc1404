"""Starting or joining the Dask cluster that the settings name."""

import asyncio
import inspect
import logging
import os
import pkgutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ..cores import thread_count
from ..specs.cluster import ClusterSettings
from .replacing import replace_lost_jobs

# With Dask's default, glibc maps and unmaps every temporary array, which costs a fifth of the run.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**26, "MALLOC_MMAP_THRESHOLD_": 2**25}
_PRIVATE_DASHBOARD = {"dashboard_address": "127.0.0.1:0"}  # Left to itself, it listens on every interface.
_CLOSING_SECONDS = 5


def _local_options(settings: ClusterSettings) -> dict[str, Any]:
    return _PRIVATE_DASHBOARD | {
        "n_workers": settings.workers or thread_count(),
        "threads_per_worker": 1,
        "memory_limit": settings.memory_limit or "auto",
        "host": "127.0.0.1",
        # Ctrl-C is the driver's to handle.
        "preload": ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
        "silence_logs": logging.CRITICAL,
        # On loopback too, any account of the host could otherwise run its code as ours.
        "security": True,
    }


def _own_dashboard(options: dict[str, Any], stack: ExitStack) -> None:
    """Dask lets a page of any origin open the dashboard's sockets. Naming ours needs its port first."""
    import dask

    if options["dashboard_address"] == _PRIVATE_DASHBOARD["dashboard_address"]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options["dashboard_address"] = f"127.0.0.1:{port}"
        origins = [f"127.0.0.1:{port}", f"localhost:{port}"]
        key = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
        stack.enter_context(dask.config.set({key: origins}))


def _cluster_class(name: str) -> Any:
    from distributed.deploy import Cluster

    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import the cluster class {name}: {error}. Install it, or fix its name."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Cluster)):
        raise ValueError(f"{name} is not a Dask cluster class. Name one such as dask_jobqueue.SLURMCluster.")
    return found


async def _scaled(cluster: Any, n_workers: int) -> None:
    """Left to the background, a refused job would only be logged."""
    if inspect.isawaitable(scaling := cluster.scale(n_workers)):
        await scaling
    if inspect.isawaitable(cluster):
        await cluster


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # Dask objects to a worker whose job was refused.
        cluster.close()


def _start_cluster(settings: ClusterSettings, stack: ExitStack) -> Any:
    import dask
    from distributed import LocalCluster

    kind: Any = _cluster_class(settings.cluster_class) if settings.cluster_class else LocalCluster
    options, takes = dict(settings.cluster_options), inspect.signature(kind).parameters
    if issubclass(kind, LocalCluster):
        options = _local_options(settings) | options
        options["security"] = options["security"] or None
        _own_dashboard(options, stack)
        # Our memory is none that Dask can spill, so a paused worker would wait for ever. One near its limit restarts.
        stack.enter_context(dask.config.set({"distributed.worker.memory.pause": False}))
    elif "shared_temp_directory" in takes:
        # dask-jobqueue's scheduler faces a network that other users share, and would run anyone's code.
        options = {"security": True, "shared_temp_directory": "~"} | options
        options["security"] = options["security"] or None
    if "scheduler_options" in takes:
        options["scheduler_options"] = _PRIVATE_DASHBOARD | options.get("scheduler_options", {})
    try:
        cluster = kind(**options)
        stack.callback(_close, cluster)
        if settings.workers:
            cluster.sync(_scaled, cluster, settings.workers)
        if settings.workers and hasattr(cluster, "job_cls"):  # A batch system's.
            replacing = replace_lost_jobs(cluster, settings.workers)
            stack.callback(asyncio.run_coroutine_threadsafe(replacing, cluster.loop.asyncio_loop).cancel)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        # What the batch system said, or else the first line; the rest may list the options.
        reason = str(error).rpartition("stderr:\n")[2].partition("\n")[0].rstrip(".:")
        raise ValueError(f"{kind.__name__} did not start: {reason}. Check the cluster's settings.") from None
    return cluster


def _security(settings: ClusterSettings) -> Any:
    from distributed.security import Security

    if not str(settings.scheduler).startswith("tls://"):
        return None
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    # What is not given comes from Dask's own configuration.
    security = Security(**{name: os.path.expanduser(file) for name, file in files.items() if file})
    try:
        if security.get_connection_args("client")["ssl_context"]:
            return security
        reason = "none are given"
    except OSError as error:
        reason = str(error.strerror)
    raise ValueError(f"Cannot load the TLS files: {reason}. Check tls_ca_file, tls_cert and tls_key.")


@contextmanager
def connect(settings: ClusterSettings) -> Iterator[Any]:
    """The active Dask client, with the cluster it owns, for the length of the block."""
    import dask
    from distributed import Client

    # Faults reach the user as exceptions, with the remedy; Dask would log pages of tracebacks first.
    for library in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stack.enter_context(
            dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in _MALLOC.items()})
        )
        client = Client(settings.scheduler or _start_cluster(settings, stack), security=_security(settings))
        try:
            yield client
        finally:
            with suppress(OSError):  # A lost scheduler never answers.
                client.close(_CLOSING_SECONDS)
