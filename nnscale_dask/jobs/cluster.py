"""Starting or joining the Dask cluster that the settings name."""

import inspect
import logging
import os
import pkgutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast
from unittest import mock

import dask
from distributed import Client, LocalCluster
from distributed.client import _current_client
from distributed.deploy import Cluster
from distributed.security import Security

from ..cores import thread_count
from ..io.store.zarr_store import Store
from ..specs.cluster import ClusterSettings
from . import slurm
from .batch import BatchJobs, reason_of
from .batch_options import batch_options
from .dashboard import LOOPBACK, LinkedClient, gate_options
from .janitor import Janitor

if TYPE_CHECKING:
    from dask_jobqueue.core import JobQueueCluster

# With Dask's default, glibc maps and unmaps every temporary array, which costs a fifth of the run.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**26, "MALLOC_MMAP_THRESHOLD_": 2**25}
_CLOSING_SECONDS = 5
_changing_globals = threading.Lock()  # Flows may start their clusters side by side.


@contextmanager
def _keeping_our_signals() -> Iterator[None]:
    """Importing dask-jobqueue makes Ctrl-C exit with 0, and for that reason fails off the main thread."""
    with _changing_globals:
        install, importer = signal.signal, threading.get_ident()

        def install_for_others(number: int, handler: signal.Handlers) -> object:
            return signal.getsignal(number) if threading.get_ident() == importer else install(number, handler)

        with mock.patch("signal.signal", install_for_others):
            yield


def _cluster_class(name: str) -> type[Cluster]:
    try:
        with _keeping_our_signals():
            found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import the cluster class {name}: {error}. Install it, or fix its name."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Cluster)):
        raise ValueError(f"{name} is not a Dask cluster class. Name one such as dask_jobqueue.SLURMCluster.")
    return found


@contextmanager
def _starting(kind: type[Cluster]) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise ValueError(
            f"{kind.__name__} did not start: {reason_of(error)}. Check the cluster's settings."
        ) from None


def _close(cluster: Cluster) -> None:
    with suppress(AssertionError):  # Dask objects to a worker that was refused.
        cluster.close()


def _start_local(kind: type[LocalCluster], settings: ClusterSettings, stack: ExitStack) -> Cluster:
    options = {
        "n_workers": settings.workers or thread_count(),
        "threads_per_worker": 1,
        "memory_limit": settings.memory_limit or "auto",
        "host": "127.0.0.1",
        "dashboard_address": LOOPBACK,
        # Ctrl-C is the driver's to handle.
        "preload": ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
        "silence_logs": logging.CRITICAL,
        # On loopback too, any account of the host could otherwise run its code as ours.
        "security": True,
        **settings.cluster_options,
    }
    options["n_workers"] = settings.workers or options["n_workers"]
    options["security"] = options["security"] or None
    options["scheduler_kwargs"] = gate_options() | settings.cluster_options.get("scheduler_kwargs", {})
    worker_config: dict[str, object] = {
        f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _MALLOC.items()
    }
    worker_config["distributed.worker.http.routes"] = []  # A worker would show its metrics to any account.
    with _changing_globals, dask.config.set(worker_config), _starting(kind):
        cluster = kind(**options)
    stack.callback(_close, cluster)
    return cluster


def _start_batch(
    kind: "type[JobQueueCluster]", settings: ClusterSettings, store: Store | None, stack: ExitStack
) -> Cluster:
    given, system = dict(settings.cluster_options), kind.job_cls.default_config_name()  # type: ignore[misc, union-attr]
    n_workers = given.pop("n_workers", 0)
    closing = stack.enter_context(ExitStack())  # The scheduler outlasts the jobs, which may still connect.
    janitor = stack.enter_context(Janitor())
    variables = _MALLOC | {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}
    options, logs = batch_options(system, given, variables, store, janitor)
    list_jobs = slurm.list_jobs if system == "slurm" else lambda: None
    with _starting(kind):
        cluster = closing.enter_context(kind(**options))
        stack.enter_context(BatchJobs(cluster, settings.workers or n_workers, janitor, logs, list_jobs))
    return cluster


async def _scaled(cluster: Any, n_workers: int) -> None:
    """Left to the background, a refused worker would only be logged."""
    if inspect.isawaitable(scaling := cluster.scale(n_workers)):
        await scaling
    if inspect.isawaitable(cluster):
        await cluster


def _start_cluster(settings: ClusterSettings, store: Store | None, stack: ExitStack) -> Cluster:
    kind = _cluster_class(settings.cluster_class) if settings.cluster_class else LocalCluster
    if issubclass(kind, LocalCluster):
        return _start_local(kind, settings, stack)
    if hasattr(kind, "job_cls"):
        return _start_batch(cast("type[JobQueueCluster]", kind), settings, store, stack)
    options = dict(settings.cluster_options)
    if "scheduler_options" in inspect.signature(kind).parameters:
        options["scheduler_options"] = {"dashboard_address": LOOPBACK} | options.get("scheduler_options", {})
    with _starting(kind):
        cluster = kind(**options)
        stack.callback(_close, cluster)
        if settings.workers:
            cluster.sync(_scaled, cluster, settings.workers)
    return cluster


def _security(settings: ClusterSettings) -> Security | None:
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
def connect(
    settings: ClusterSettings, store: Store | None = None, *, for_all_threads: bool = True
) -> Iterator[Client]:
    """The active Dask client, with the cluster it owns, for the length of the block.

    Batch jobs are named after `store`, and log beside it.
    """
    # Faults reach the user as exceptions, with the remedy; Dask would log pages of tracebacks first.
    for library in ("distributed", "distributed.client", "tornado.application", "tornado.access", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        target = settings.scheduler or _start_cluster(settings, store, stack)
        client = LinkedClient(target, security=_security(settings), set_as_default=for_all_threads)
        if not for_all_threads:  # Client.as_current would also change the configuration that threads share.
            stack.callback(_current_client.reset, _current_client.set(client))
        try:
            yield client
        finally:
            with suppress(OSError):  # A lost scheduler never answers.
                client.close(_CLOSING_SECONDS)
