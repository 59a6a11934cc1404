"""A dashboard that only its link opens. On loopback too, any account of the host could otherwise view it."""

import secrets
from urllib.parse import urlsplit

import dask
from distributed import Client, Scheduler
from distributed.scheduler import DEFAULT_EXTENSIONS
from distributed.utils import format_dashboard_link
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import ErrorHandler

LOOPBACK = "127.0.0.1:0"  # Left to itself, a dashboard listens on every interface.
_LINK = "nnscale-dashboard"


class _Gate(Router):
    """It is an extension of the scheduler, because those are in place before the first request is served."""

    def __init__(self, scheduler: Scheduler, prefix: str) -> None:
        self._pages, self._prefix = scheduler.http_application, prefix
        server = scheduler.http_server
        server.request_callback = self
        root, _, page = format_dashboard_link(server.address, server.port).rpartition("/")
        scheduler.log_event(_LINK, f"{root}{prefix}{page}")

    def find_handler(self, request: HTTPServerRequest, **_: object) -> HTTPMessageDelegate | None:
        has_secret = secrets.compare_digest(request.path[: len(self._prefix)].encode(), self._prefix.encode())
        origin = request.headers.get("Origin")
        if has_secret and (origin is None or urlsplit(origin).netloc == request.host):
            return self._pages.find_handler(request)
        return self._pages.get_handler_delegate(request, ErrorHandler, {"status_code": 403})


def gate_options() -> dict[str, object]:
    """A scheduler's arguments. The secret is in the path, since a cookie would go to every port of the host."""
    prefix = f"/{secrets.token_hex(16)}/"
    extensions = DEFAULT_EXTENSIONS | {"gate": lambda scheduler: _Gate(scheduler, prefix)}
    if not dask.config.get("distributed.scheduler.work-stealing"):  # As Dask does with its own extensions.
        del extensions["stealing"]
    return {"http_prefix": prefix, "extensions": extensions}


class LinkedClient(Client):
    """The scheduler tells its link to whoever may connect to it."""

    @property
    def dashboard_link(self) -> str:
        events = self.get_events(_LINK)
        return events[-1][1] if events else super().dashboard_link
