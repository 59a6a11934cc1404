"""Quotas, the cache of compiled kernels, processors without AVX, and Ctrl-C."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import dask.system
import numpy as np
import pandas as pd
import psutil
import pytest
from commands import finish, pytest_command, start, wait_until
from llvmlite.binding import get_host_cpu_features

from nnscale_dask.cores import thread_count
from nnscale_dask.kernels.runtime.teamwork import FOLDER_VARIABLE

pytestmark = pytest.mark.slow
FINITE = """
import numpy as np
from nnscale_dask.kernels.search.distance import all_finite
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


def test_processes_that_compile_together_compile_each_function_once(tmp_path):
    script = """
import sys, numpy as np
from numba.core.event import install_recorder
from nnscale_dask.kernels.search.topk import merge_lists
print("ready", flush=True)
sys.stdin.readline()
with install_recorder("numba:compile") as recorder:
    distances, rows = np.array([[1, 3]], sys.argv[1]), np.array([[0, 1]])
    assert merge_lists(3, distances, rows, distances + 1, rows + 2)[1].tolist() == [[0, 2, 1]]
print(*(own.data["dispatcher"].py_func.__name__ for _, own in recorder.buffer if own.is_start))
"""
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), FOLDER_VARIABLE: str(tmp_path)}
    options = {
        "env": os.environ | variables,
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "text": True,
    }
    team = [
        subprocess.Popen([sys.executable, "-c", script, dtype], **options) for dtype in ("f8", "f8", "f4")
    ]
    for process in team:
        process.stdout.readline()
    for process in team:
        print(file=process.stdin, flush=True)
    compiled = Counter(name for process in team for name in process.communicate()[0].split())
    assert [process.returncode for process in team] == [0, 0, 0]
    # Both signatures of the kernel call the helper with float64.
    assert (compiled["merge_lists"], compiled["_precedes"]) == (2, 1)
    assert len(list((tmp_path / "cache").rglob("*.nbc"))) == 2


def test_without_avx_the_portable_screen_is_used():
    script = "from nnscale_dask.kernels.search.tiles import *; print(not HAS_BYTES, PANEL)"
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


HOST = get_host_cpu_features().flatten().split(",")


@pytest.mark.parametrize(
    ("screen", "needs", "without"),
    [
        ("AVX-512 VNNI", "avx512vnni", "none"),
        ("AVX-512 without VNNI", "avx512bw", "avx512vnni"),
        ("AVX-VNNI", "avxvnni", "avx512|avx10|evex"),
        ("AVX2", "avx2", "avx512|avx10|evex|avxvnni"),
    ],
)
def test_each_screen_equals_brute_force_with_every_index_checked(screen, needs, without, tmp_path):
    if f"+{needs}" not in HOST:
        pytest.skip(f"This processor cannot run the screen for {screen}.")
    features = ",".join(f"-{own[1:]}" if re.match(without, own[1:]) else own for own in HOST)
    variables = {"NNSCALE_CHECKED": "1", "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    tests = [
        f"{Path(__file__).parents[1] / 'pairwise/test_neighbors.py'}::test_every_route_equals_brute_force"
    ]
    tests += [str(Path(__file__).parents[1] / "pairwise/test_parzen.py")] * (without == "none")
    command = pytest_command(tmp_path, "-x", *tests)
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]


def test_the_checked_mode_notices_a_load_past_the_end():
    script = """
import numba, numpy as np
from nnscale_dask.kernels.runtime.simd import lane_sum, load
total = numba.njit(lambda values, start: lane_sum(load(values, start, 8)))
try:
    print(total(np.ones(10), 2), total(np.ones(10), 3))
except IndexError:
    print(total(np.ones(10), 2))
"""
    assert python(script, NNSCALE_CHECKED="1") == "8.0"


def kernels_locked_in(folder):
    """A process that shares its compiling locks a file for each kernel and signature that it compiles or loads."""
    return {path.name for path in folder.glob("*.lock")}


def test_after_compile_no_command_compiles(nnscale, tmp_path, tmp_path_factory, monkeypatch):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(3000, 5))).add_prefix("x").assign(y=rng.choice(["a", "b", "c"], 3000))
    )
    frame.assign(patient=frame.index // 7).to_csv(tmp_path / "t.csv", index=False)
    frame.assign(y=frame.x0 + rng.normal(size=3000)).to_csv(tmp_path / "numbers.csv", index=False)
    np.save(tmp_path / "wide.npy", rng.normal(size=(4000, 200)).astype(np.float32))
    # Other tests fill the cache too, so what the steps ask for is what counts as compiled.
    steps = tmp_path_factory.mktemp("steps")
    monkeypatch.setattr("tempfile.TemporaryDirectory", lambda **_: nullcontext(str(steps)))
    assert nnscale("compile")[:2] == (0, "Compiled.\n")
    table = "t.csv", "--target", "y"
    for arguments in (
        ("neighbors", "wide.npy", "-k", 20, "--metric", "cosine"),
        ("neighbors", "wide.npy", "--metric", "manhattan"),
        ("density", "wide.npy"),
        ("predict", *table, "--method", "parzen"),
        ("predict", "t.csv", *table, "-k", 5, "--weights", "distance", "--reduce", "quantize"),
        ("curve", *table, "--rules", "1-NN", "5-NN", "--rows", "rows.csv"),
        ("curve", *table, "--time", "file-order"),
        ("curve", "numbers.csv", "--target", "y"),
        ("predict", "numbers.csv", "--target", "y", "-k", 5),
        ("predict", "numbers.csv", "--target", "y", "--method", "parzen"),
        ("simulate", "paper", "--quick", "--no-prefect"),
    ):
        folder = tmp_path_factory.mktemp("command")
        _, err = finish(start(*arguments, cwd=tmp_path, env=os.environ | {FOLDER_VARIABLE: str(folder)}))
        assert "Compiling" not in err, arguments
        assert kernels_locked_in(folder), arguments
        assert kernels_locked_in(folder) <= kernels_locked_in(steps), arguments


def test_neighbors_imports_only_what_it_uses(tmp_path):
    np.save(tmp_path / "r.npy", np.eye(5))
    script = f"""
import sys
from nnscale_flows.cli import main
main(["neighbors", "{tmp_path}/r.npy", "-o", "{tmp_path}/a.zarr"])
heavy = {{"xarray", "pandas", "dask.array", "distributed", "sklearn", "matplotlib", "prefect"}}
print(sorted(heavy & set(sys.modules)))
"""
    assert python(script).endswith("[]")
