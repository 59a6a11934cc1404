"""Prefect artifacts, sent from a side thread so that a slow or lost server never holds up the work."""

import contextvars
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self, cast
from uuid import UUID

from prefect import artifacts, get_client
from prefect.exceptions import CancelledRun
from prefect.runtime import flow_run

from nnscale_dask.interface import printable
from nnscale_dask.jobs.job import Progress

from .display import describe

# An underscore inside a word is no markup. A colon or a stop before a letter could start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.|^[-+]")
_UPDATE_SECONDS = 3
_PATIENCE_SECONDS = 5


def _in_background(send: Callable[[], object]) -> threading.Thread:
    def guarded() -> None:
        with suppress(Exception):
            send()

    thread = threading.Thread(target=contextvars.copy_context().run, args=(guarded,), daemon=True)
    thread.start()
    return thread


def publish_link(url: str) -> None:
    _in_background(
        lambda: artifacts.create_link_artifact(url, "Dask dashboard", key="dask-dashboard", description=url)
    )


def publish_table(key: str, rows: list[dict[str, str]], description: str) -> None:
    _in_background(lambda: artifacts.create_table_artifact(rows, key, description)).join(_PATIENCE_SECONDS)


def _as_markdown(text: str) -> str:
    """So that a user's names stay text."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def publish_text(key: str, sections: Mapping[str, Sequence[str]], description: str) -> None:
    parts = [
        f"## {title}\n\n" + "\n".join(f"- {_as_markdown(line)}" for line in lines)
        for title, lines in sections.items()
        if lines
    ]
    markdown = "\n\n".join(parts)
    _in_background(lambda: artifacts.create_markdown_artifact(markdown, key, description)).join(
        _PATIENCE_SECONDS
    )


class ProgressArtifact:
    """It also notices a cancellation, which Prefect itself enforces only on runs that its workers started."""

    def __init__(self) -> None:
        self._latest = Progress(0.0, "starting", None)
        self._ended, self._is_cancelled = threading.Event(), False

    def __enter__(self) -> Self:
        self._sender = _in_background(self._keep_sending)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._sender.join(_PATIENCE_SECONDS)

    def update(self, progress: Progress) -> None:
        self._latest = progress
        if self._is_cancelled:
            raise CancelledRun("The flow run was cancelled.")

    def _keep_sending(self) -> None:
        artifact = cast(UUID, artifacts.create_progress_artifact(0, "progress"))
        is_last = False
        while not is_last:
            is_last = self._ended.wait(_UPDATE_SECONDS)
            latest = self._latest
            with suppress(Exception), get_client(sync_client=True) as client:  # The server may come back.
                artifacts.update_progress_artifact(artifact, 100 * latest.fraction, describe(latest))
                state = client.read_flow_run(flow_run.id).state
                self._is_cancelled = bool(state and (state.is_cancelling() or state.is_cancelled()))
