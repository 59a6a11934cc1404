"""One writer per store, on any storage that lists its own writes.

A writer keeps a file named after its host and process in a folder beside the store, and rewrites it
every second with its progress. A writer on this host is known to be dead when its process is. One on
another host is taken for dead after `LAPSE_SECONDS` without a change, so no two clocks are compared.
"""

import hashlib
import itertools
import json
import logging
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

import psutil

from ...paths import is_remote, make_folder, read_at_once, remove_file, storage_faults

LAPSE_SECONDS = 30.0
_BEAT_SECONDS = 1.0
# Host, process, its start, and a random end. Systems put other files here, such as the ._NAME of macOS.
_NAME = re.compile(r"[0-9a-f]+-\d+-\d+-[0-9a-f]+")
_held: set[str] = set()  # The names of this process's live leases.


@cache
def _this_host() -> str:
    """Containers may share a host name, but they cannot see each other's processes."""
    facts = [socket.gethostname()]
    with suppress(OSError):
        facts.append(os.readlink("/proc/self/ns/pid"))
        facts.append(Path("/etc/machine-id").read_text())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


class Report(TypedDict, total=False):
    """What a writer says of itself, and of its job's progress."""

    host: str
    pid: int
    time: float
    has_ended: bool
    fraction: float
    seconds_left: float | None
    has_workers: bool
    cluster: str


class Writer(NamedTuple):
    file: Path
    report: Report  # Empty if it was read in mid-write.

    @property
    def is_alive(self) -> bool | None:
        """None for a writer on another host that has not signed off."""
        host, pid, started, _ = self.file.name.split("-")
        if self.report.get("has_ended"):
            return False
        if host != _this_host():
            return None
        if int(pid) == os.getpid():
            return self.file.name in _held
        try:
            process = psutil.Process(int(pid))
            # Process numbers are reused, and start times move when the clock is set.
            return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - int(started)) < 60
        except psutil.Error:
            return False


def _files(folder: Path) -> list[Path]:
    try:
        return [file for file in folder.iterdir() if _NAME.fullmatch(file.name)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def writers(folder: Path) -> list[Writer]:
    found = []
    for file in _files(folder):
        try:
            found.append(Writer(file, json.loads(read_at_once(file))))
        except ValueError:
            found.append(Writer(file, {}))
        except FileNotFoundError:
            pass
    return found


class Lease:
    def __init__(self, folder: Path, store_name: str) -> None:
        self._folder, self._store_name = folder, store_name
        started = int(psutil.Process().create_time())
        self.file = folder / f"{_this_host()}-{os.getpid()}-{started}-{uuid.uuid4().hex[:8]}"
        self.progress: dict[str, object] = {}  # If any is left at the end, it stays for `nnscale status`.
        self._ended, self._renewing = threading.Event(), threading.Lock()
        self._renewed = 0.0

    def _refusal(self, writer: Writer) -> ValueError:
        where = f" (process {writer.report['pid']} on {writer.report['host']})" if writer.report else ""
        return ValueError(
            f"Another run{where} is writing {self._store_name}. Wait for it, or choose another path."
        )

    def _clear_dead_writers(self) -> None:
        others = first_seen = writers(self._folder)
        deadline = time.monotonic() + LAPSE_SECONDS
        for look in itertools.count():
            for writer in others:
                if writer.is_alive or (writer.is_alive is None and writer not in first_seen):
                    raise self._refusal(writer)
            if all(writer.is_alive is False for writer in others) or time.monotonic() > deadline:
                break
            if look == 8:
                logging.getLogger("nnscale_dask").warning(
                    "Waiting %.0f s to be sure that a run on another host has died.", LAPSE_SECONDS
                )
            time.sleep(_BEAT_SECONDS / 4)
            others = writers(self._folder)
        for writer in others:
            remove_file(writer.file)

    def _write(self, **more: bool) -> None:
        now = time.time()
        report = {"host": socket.gethostname(), "pid": os.getpid(), "time": now}
        self.file.write_text(json.dumps(report | self.progress | more))
        self._renewed = now

    def __enter__(self) -> Self:
        self._clear_dead_writers()
        make_folder(self._folder)
        _held.add(self.file.name)
        try:
            self._write()
            # Of two that start at once, at least one sees the other here.
            if rivals := [writer for writer in writers(self._folder) if writer.file != self.file]:
                raise self._refusal(rivals[0])
        except BaseException:
            self.__exit__()
            raise
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def _renew(self, **more: bool) -> None:
        with self._renewing, storage_faults():
            if self._ended.is_set() and not more:
                return
            if _files(self._folder) != [self.file]:
                self._renewed = 0.0
                raise OSError(f"Another run has taken over {self._store_name}, or it was removed")
            self._write(**more)

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            with suppress(OSError, RuntimeError):  # `check` raises it, if it lasts.
                self._renew()

    def check(self) -> None:
        """Call before writing. A process that was asleep or cut off may have lost its turn."""
        if time.time() - self._renewed > LAPSE_SECONDS / 3:
            self._renew()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        _held.discard(self.file.name)
        with suppress(OSError), storage_faults():
            if self.progress:
                self._renew(has_ended=True)
                return
            with self._renewing:
                remove_file(self.file)
            if not is_remote(self._folder):
                self._folder.rmdir()
