"""Running `nnscale` as a user would."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import xarray as xr

NNSCALE, DASK = (str(Path(sys.executable).with_name(name)) for name in ("nnscale", "dask"))


def start(*arguments, prefix=(), **options):
    command = [*prefix, NNSCALE, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def pytest_command(folder, *arguments):
    """With folders of its own: runs that end together would race to clear those that pytest shares."""
    own = "--basetemp", Path(folder, "pytest"), "-p", "no:cacheprovider"
    return [sys.executable, "-m", "pytest", "-q", *own, *arguments]


def finish(process, timeout=240):
    out, err = process.communicate(timeout=timeout)
    assert process.returncode == 0, err
    return out, err


def wait_until(condition, timeout=180, pause=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_same_stores(first, second):
    xr.testing.assert_identical(*(xr.open_datatree(path, engine="zarr").load() for path in (first, second)))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listeners(process):
    found = set()
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            found |= {link.laddr for link in member.net_connections() if link.status == psutil.CONN_LISTEN}
    return found
