"""Time and peak memory, each in a process of its own, and the suite's Prefect server. Linux only."""

import ctypes
import gc
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

from ..harness import best_time


def in_fork(function, *arguments):
    """Nothing that the call allocates, caches or starts outlives it. Raises TimeoutError if its alarm rings."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child():
        try:
            sender.send((function(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            sender.send((None, f"{type(error).__name__}: {error}"))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        result, error = receiver.recv()
    except EOFError:
        result, error = None, "The process died."
    process.join()
    if process.exitcode == -signal.SIGALRM:
        raise TimeoutError
    if error:
        raise RuntimeError(error)
    return result


def _peak_megabytes(pid="self"):
    with suppress(OSError, IndexError):  # It has ended.
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return 0.0


def _reset_peak():
    """Freed memory goes back to the system first, or a call could reuse it unseen."""
    gc.collect()
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_megabytes()


def time_call(call, limit=0.0, client=None):
    """Seconds, peak MB above the level before the call, and the answer. After `limit` seconds the process dies."""
    from numba.core.event import install_recorder

    def everywhere(function):
        return function() + (sum(client.run(function).values()) if client else 0)

    while True:
        before = everywhere(_reset_peak)
        with install_recorder("numba:compiler_lock") as loads:
            signal.setitimer(signal.ITIMER_REAL, limit)
            seconds, answer = best_time(call, repeats=1)
            signal.setitimer(signal.ITIMER_REAL, 0)
        if not loads.buffer:  # Loading a kernel belongs to the cold starts.
            break
        del answer
    megabytes = everywhere(_peak_megabytes) - before
    if seconds < 0.4:
        seconds = min(seconds, best_time(call, 0.1, 20)[0])
    return seconds, megabytes, answer


def time_process(command, environment, limit=None, interval=0.01):
    """Seconds, the peak MB of the whole process tree, and what it printed."""
    peaks, ended, late = [0.0], threading.Event(), threading.Event()

    def watch():
        seen, steady = set(), set()
        while not ended.wait(interval):
            if len(peaks) % 20 == 0:
                with suppress(psutil.Error):
                    # A child seen only once may not have called exec yet, and would count its parent twice.
                    found = {child.pid for child in psutil.Process(process.pid).children(recursive=True)}
                    seen, steady = found, found & seen
            peaks.append(sum(map(_peak_megabytes, [process.pid, *steady])))
            if limit and time.perf_counter() - start > limit:
                late.set()
                process.kill()

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            process.wait()
            seconds = time.perf_counter() - start
        finally:
            ended.set()
            watcher.join()
        log.seek(0)
        output = log.read()
    if late.is_set():
        raise TimeoutError
    if process.returncode:
        raise RuntimeError(f"Exit code {process.returncode}: {output[-600:]}")
    return seconds, max(peaks), output


def own_environment(folder):
    """Away from the user's Prefect set-up, with telemetry off, and with bytecode cached as after an install."""
    dropped = ("PREFECT_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | {
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        ),
        "DO_NOT_TRACK": "1",
        "PREFECT_HOME": str(folder / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    }


def _is_healthy(port):
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def prefect_server(environment, folder):
    """The URL of a server on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-ui",
    ]
    with (folder / "server.log").open("w+") as log:
        server = subprocess.Popen(
            command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            deadline = time.monotonic() + 180
            while not _is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Prefect's server did not start: {Path(log.name).read_text()[-600:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/api"
        finally:
            server.terminate()
            server.wait()
