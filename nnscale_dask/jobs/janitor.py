"""A process that cancels a run's batch jobs and removes its keys, however the run ends.

It reads what to clear up from its input, which closes when the run dies, even by kill -9.
It runs this file as a script, so the file imports only the standard library.
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

_AT_ONCE = 8


class Janitor:
    def __enter__(self) -> Self:
        # In a session of its own, which a terminal's signals do not reach.
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        return self

    def _tell(self, order: str, name: str, command: Sequence[str] = ()) -> None:
        print(json.dumps([order, name, command]), file=self._process.stdin, flush=True)

    def private_folder(self, parent: str | None = None) -> Path:
        """Only this account can read it, and it lasts as long as the run."""
        folder = tempfile.mkdtemp(prefix=".nnscale-keys-", dir=parent)
        self._tell("remove", folder)
        return Path(folder)

    def remember(self, job_id: str, cancel_command: Sequence[str]) -> None:
        self._tell("cancel", job_id, cancel_command)

    def forget(self, job_id: str) -> None:
        self._tell("forget", job_id)

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):
            self._tell("end", "")  # A forked child of the run may keep the input open.
        self._process.communicate()


def _cancel(command: Sequence[str]) -> None:
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        with suppress(OSError):  # The terminal may be gone.
            print(
                f"A job may be left, as {' '.join(command)} failed: {ended.stderr.strip()}", file=sys.stderr
            )


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to all of the run's processes.
    folders, commands = [], {}
    for line in sys.stdin:
        order, name, command = json.loads(line)
        if order == "end":
            break
        if order == "remove":
            folders.append(name)
        elif order == "cancel":
            commands[name] = command
        else:
            del commands[name]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(_cancel, commands.values()))


if __name__ == "__main__":
    _serve()
