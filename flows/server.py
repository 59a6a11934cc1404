"""Reaching Prefect from the command: the user's server if one is configured, else a temporary one."""

import atexit
import logging
import os
import pkgutil
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nnscale_dask.jobs.job import Job, Result
from nnscale_dask.specs.base import Settings
from nnscale_dask.specs.cluster import ClusterSettings

from .display import note

if TYPE_CHECKING:
    from prefect import Flow

_START_SECONDS = 180  # A first start builds its database.


def _start_temporary_server(while_waiting: Callable[[], None]) -> tuple[str, str]:
    """Its address and password."""
    import httpx

    password = f"nnscale:{secrets.token_urlsafe()}"
    # In a session of its own: if Ctrl-C reached it, the flow could not report its end.
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.temporary_server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        env=os.environ | {"PREFECT_UI_ENABLED": "0", "PREFECT_SERVER_API_AUTH_STRING": password},
    )
    atexit.register(server.communicate)  # By then Prefect has sent its last logs.
    assert server.stdout is not None
    url = f"http://127.0.0.1:{server.stdout.readline().decode().strip()}/api"
    while_waiting()
    try:
        httpx.get(f"{url}/health", timeout=_START_SECONDS, trust_env=False).raise_for_status()
    except httpx.HTTPError:
        raise ValueError("The temporary Prefect server did not start. Pass --no-prefect.") from None
    return url, password


def prepare_temporary_server() -> None:
    """Its first start builds a database. A configured server needs none."""
    from prefect.settings import PREFECT_API_URL

    if not PREFECT_API_URL.value():
        _start_temporary_server(lambda: None)


@contextmanager
def _prefect_api(while_waiting: Callable[[], None]) -> Iterator[None]:
    """`while_waiting` uses the seconds that a temporary server takes to start."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    if PREFECT_API_URL.value():
        from prefect import get_client

        with get_client(sync_client=True) as client:
            if client.api_healthcheck():
                raise ValueError(
                    "The configured Prefect server does not answer. Start it, or pass --no-prefect."
                )
        yield
        return
    note("Starting a temporary Prefect server (--no-prefect skips it) ...")
    url, password = _start_temporary_server(while_waiting)
    with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password}):
        yield


def run_flow(name: str, job: Job[Result], spec: Settings, cluster: ClusterSettings) -> Result | None:
    """Have the flow named module:function finish this open job. None if the server was lost before it began."""
    # Logs still reach the server; the console is left to progress and results.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # Five would wait a minute for each request.
    logging.raiseExceptions = False  # Without a server, each log line would print its own failure.

    def prepare() -> None:
        import distributed  # noqa: F401

        pkgutil.resolve_name(f"{__package__}.{name}")
        job.warm_up()

    with _prefect_api(prepare):
        return _hand_over(pkgutil.resolve_name(f"{__package__}.{name}"), job, spec, cluster)


def _hand_over(
    flow: "Flow[..., str]", job: Job[Result], spec: Settings, cluster: ClusterSettings
) -> Result | None:
    import httpx
    from prefect.exceptions import CancelledRun, TerminationSignal

    from .tasks import Handover, handover

    given = Handover(job)
    token = handover.set(given)
    try:
        flow.with_options(persist_result=False)(str(job.store), spec, cluster)
    except (httpx.HTTPError, CancelledRun, TerminationSignal) as error:
        fault = given.fault or error
        if isinstance(fault, CancelledRun | TerminationSignal):
            raise KeyboardInterrupt from None
        if given.fault:
            raise given.fault from None
        note(
            "The Prefect server was lost, so its record of this run is incomplete. The result does not depend on it."
        )
    finally:
        handover.reset(token)
    return given.result
