"""Quotas, the cache of compiled kernels, processors without AVX, and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time

import dask.system
import numpy as np
import pandas as pd
import psutil
from commands import start, wait_until

from nnscale_dask.cores import thread_count

FINITE = """
import numpy as np
from nnscale_dask.core.distance import all_finite
assert all_finite(np.ones(3)) and not all_finite(np.full(3, np.inf, np.float32))
print(sum(all_finite.stats.cache_hits.values()))
"""


def python(script, **variables):
    return subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | variables, text=True
    ).strip()


def test_a_containers_quota_limits_the_threads(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 3)
    assert (thread_count(), thread_count(-2)) == (3, 2)


def test_a_damaged_or_unwritable_cache_is_compiled_afresh(tmp_path):
    def hits():
        return int(python(FINITE, NUMBA_CACHE_DIR=str(tmp_path)))

    assert (hits(), hits()) == (0, 2)
    first, second = tmp_path.rglob("*.nbc")  # One for each signature, with no index to race for.
    first.write_bytes(b"")
    second.unlink()
    second.mkdir()
    assert (hits(), hits()) == (0, 1)


def test_without_avx_the_portable_screen_is_used():
    script = "from nnscale_dask.core.screens import *; print(usable_screens(64) == [FLOATS], PANEL)"
    assert python(script, NUMBA_ENABLE_AVX="0") == "True 16"


def test_ctrl_c_stops_a_command_that_is_compiling_or_condensing(tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(150_000, 20))).add_prefix("x").assign(
        y=rng.integers(2, size=150_000)
    ).to_parquet(tmp_path / "t.parquet")
    cold = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for arguments, variables in (
        (("neighbors", "t.parquet"), cold),
        (("predict", "t.parquet", "t.parquet", "--target", "y", "--reduce", "condense"), {}),
    ):
        run = start(*arguments, cwd=tmp_path, env=os.environ | variables)
        process = psutil.Process(run.pid)
        wait_until(lambda process=process: process.cpu_times().user > 5)
        run.send_signal(signal.SIGINT)
        # In processor time, which a busy host does not stretch.
        before = after = process.cpu_times().user
        while process.status() != psutil.STATUS_ZOMBIE:
            after = process.cpu_times().user
            time.sleep(0.02)
        assert "Stopped" in run.communicate()[1]
        assert after - before < 4
