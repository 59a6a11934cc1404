import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

import faults
import numpy as np
import pytest
import xarray as xr
from commands import assert_same_stores, snapshot, start, wait_until

from nnscale_dask.io.store import lease
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs import queries
from nnscale_dask.paths import lies_in
from nnscale_dask.specs.queries import NeighborsSpec

pytestmark = pytest.mark.slow
POINTS = np.random.default_rng(0).standard_normal((300, 3))
DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "empty": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "lost": Path.unlink,
}


@pytest.fixture
def commands(nnscale, monkeypatch):
    monkeypatch.setattr(queries, "_CHUNK_BYTES", 40_000)
    np.save("r.npy", np.column_stack([POINTS, POINTS[:, 0] > 0]))
    Path("spec.toml").write_text(faults.STUDY.format(target=0.1).replace("2, 3, 5", "2"))
    return {
        "study": ("simulate", "spec.toml", "--no-prefect"),
        "curve": ("curve", "r.npy", "--target", "last"),
        "neighbors": ("neighbors", "r.npy", "-k", 2),
        "predict": ("predict", "r.npy", "--target", "last"),
    }


def test_one_fault_of_each_kind(tmp_path):
    faults.kills(tmp_path, count=len(faults.FAULTS), seed=1, scale=0.5)


@pytest.mark.parametrize("kind", ["study", "curve", "neighbors", "predict"])
def test_any_damaged_chunk_is_computed_again(nnscale, commands, kind, monkeypatch):
    monkeypatch.setattr("nnscale_dask.report.pictures.save_picture", lambda *_: None)
    assert nnscale(*commands[kind], "-o", "whole.zarr")[0] == 0
    for name, damage in DAMAGE.items():
        shutil.copytree("whole.zarr", f"{name}.zarr")
        arrays = sorted(folder for folder in Path(f"{name}.zarr").rglob("c"))
        # First the results alone, with every flag and sum intact; then those.
        for is_unit in (False, True):
            for array in (array for array in arrays if ("units" in array.parts) == is_unit):
                damage(max(file for file in [array, *array.rglob("*")] if file.is_file()))
            code, _, err = nnscale(*commands[kind], "-o", f"{name}.zarr")
            assert code == 0, err
            assert_same_stores("whole.zarr", f"{name}.zarr")


def test_a_reader_of_a_torn_store_is_told_the_remedy(nnscale, commands):
    nnscale(*commands["study"], "-o", "a.zarr")
    DAMAGE["cut"](Path("a.zarr/error/c/0/0/0"))
    for reader in ("status", "fit", "report"):
        assert "has a damaged chunk. Repeat the command" in nnscale(reader, "a.zarr")[2]


def test_a_newer_format_is_refused_by_name(nnscale, commands):
    nnscale(*commands["neighbors"], "-o", "a.zarr")
    Store("a.zarr").set_attributes({"format_version": 7})
    before = snapshot(".")
    for arguments in (("status", "a.zarr"), (*commands["neighbors"], "-o", "a.zarr")):
        assert "has store format 7, and this release knows format 3" in nnscale(*arguments)[2]
    assert snapshot(".") == before


def test_an_input_that_changes_during_the_run_is_noticed(tmp_path, monkeypatch):
    for limit in ("columns._READ_AT_ONCE_BYTES", "table._HELD_BYTES"):  # A small file is read only once.
        monkeypatch.setattr(f"nnscale_dask.io.tables.{limit}", 0)
    np.save(tmp_path / "r.npy", POINTS)
    job = queries.QueryJob(NeighborsSpec(reference=str(tmp_path / "r.npy")))
    job.use_store(tmp_path / "a.zarr")
    with job, pytest.raises(ValueError, match="changed during the run"):
        np.save(tmp_path / "r.npy", -POINTS), job.finish()


def test_a_disk_that_really_fills(tmp_path, nnscale):
    Path("disk").mkdir()
    if subprocess.run("mount -t tmpfs -o size=400k tmpfs disk", shell=True, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        np.save("r.npy", np.random.default_rng(0).standard_normal((40_000, 2)))
        command = "neighbors", "r.npy", "-k", 2, "-o"
        code, _, err = nnscale(*command, "disk/a.zarr")
        assert code == 1
        assert "No space left on device" in err.splitlines()[-1]
        subprocess.run("mount -o remount,size=10m disk", shell=True, check=True)
        nnscale(*command, "disk/a.zarr"), nnscale(*command, "whole.zarr")
        assert_same_stores("whole.zarr", "disk/a.zarr")
    finally:
        subprocess.run(["umount", "--lazy", "disk"], check=True)


def test_status_and_a_second_writer_during_a_run_and_after_a_kill(nnscale):
    Path("spec.toml").write_text(faults.STUDY.format(target=0.0005))
    command = "simulate", "spec.toml", "--no-prefect", "-o", "a.zarr"
    run = start(*command)
    try:
        wait_until(lambda: faults.fraction_done("a.zarr", run) > 0 and Store("a.zarr").load().error.count())
        during = json.loads(nnscale("status", "a.zarr", "--json")[1])
        text = nnscale("status", "a.zarr")[1]
        code, _, err = nnscale(*command)
    finally:
        run.kill()
    assert (during["state"], during["total"], during["writer"]["pid"]) == ("running", 15, run.pid)
    assert during["seconds_left"] > 0 < during["fraction"] < 1
    assert 0 < during["precision"]["largest_rse"] < 0.01
    assert "left\nPrecision: " in text
    assert (code, f"Another run (process {run.pid} on" in err) == (2, True)

    wait_until(lambda: "stopped; repeat its command" in nnscale("status", "a.zarr")[1], 5)
    began = time.monotonic()
    with ExitStack() as resources:  # The writer is dead, though not yet reaped.
        Store("a.zarr").lock(resources)
    assert time.monotonic() - began < lease.LAPSE_SECONDS / 2
    run.communicate()


@pytest.mark.parametrize("kind", ["study", "curve", "neighbors"])
def test_status_of_a_finished_store(nnscale, commands, kind):
    nnscale(*commands[kind], "-o", "a.zarr")
    status = json.loads(nnscale("status", "a.zarr", "--json")[1])
    assert (status["kind"], status["state"], status["done"]) == (kind, "finished", status["total"])
    assert "Progress: 100%" in nnscale("status", "a.zarr")[1]
    assert not list(Path().glob(".*"))


def test_a_writer_on_another_host_is_refused_until_it_falls_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.5)
    monkeypatch.setattr(lease, "_BEAT_SECONDS", 0.1)
    store = Store(tmp_path / "a.zarr")
    with ExitStack() as resources:
        with monkeypatch.context() as patch:
            patch.setattr(lease, "_this_host", lambda: "0ff")
            theirs = store.lock(resources)
        with pytest.raises(ValueError, match="Another run"):
            store.lock(resources)
        with theirs._renewing:  # Frozen, as a suspended machine is.
            ours = store.lock(resources)
        with pytest.raises(OSError, match="has taken over"):
            theirs.check()
        assert [writer.file for writer in store.writers()] == [ours.file]


def test_a_store_is_written_beside_the_files_that_macos_adds(nnscale, commands, monkeypatch):
    write_text = Path.write_text

    def as_on_exfat(path, text):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07\xb0")
        return write_text(path, text)

    monkeypatch.setattr(Path, "write_text", as_on_exfat)
    assert nnscale(*commands["neighbors"], "-o", "a.zarr")[0] == 0
    assert "finished" in nnscale("status", "a.zarr")[1]


def test_an_empty_folder_becomes_a_store_where_renaming_over_it_fails(nnscale, commands, monkeypatch):
    replace = Path.replace

    def as_on_windows(path, target):
        if Path(target).is_dir():
            raise PermissionError(5, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    Path("a.zarr").mkdir()
    assert nnscale(*commands["neighbors"], "-o", "a.zarr")[0] == 0


@pytest.mark.parametrize(
    ("path", "expected"), [("C:/in/a.csv", True), ("c:/IN", True), ("C:/in2/a.csv", False)]
)
def test_a_path_inside_an_input_is_known_on_windows(path, expected):
    assert lies_in(PureWindowsPath(path), PureWindowsPath(r"C:\in")) == expected


def test_a_unit_that_kills_its_workers_ends_the_run(tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os, multiprocessing, nnscale_dask as nn\n"
        "class Fatal(nn.problems.GaussianPair):\n"
        "    def sample_informative(self, *given):\n"
        "        return os._exit(9) if multiprocessing.parent_process() else super().sample_informative(*given)\n"
    )
    (tmp_path / "spec.toml").write_text(
        faults.STUDY.format(target=0.1).replace("GaussianPair", "fatal:Fatal")
    )
    impatient = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    run = start("simulate", "spec.toml", "--no-prefect", "--workers", 1, cwd=tmp_path, env=impatient)
    faults.assert_ends_with_advice(run)
    assert run.returncode == 1


def test_damaged_inputs_and_metadata_are_named(nnscale):
    xr.Dataset({"x": (("row", "column"), POINTS)}).to_zarr("r.zarr", consolidated=False)
    assert "lies inside the input" in nnscale("neighbors", "r.zarr", "-o", "r.zarr/found")[2]
    nnscale("neighbors", "r.zarr", "-o", "a.zarr")
    Path("a.zarr/units/done/zarr.json").write_bytes(b"")
    for arguments in (("status", "a.zarr"), ("neighbors", "r.zarr", "-o", "a.zarr")):
        assert "has lost the zarr.json of units/done" in nnscale(*arguments)[2]
    DAMAGE["cut"](Path("r.zarr/x/c/0/0"))
    assert "r.zarr: it has a damaged chunk" in nnscale("neighbors", "r.zarr", "-o", "b.zarr")[2]


def test_a_store_of_any_name_leaves_the_users_picture_alone(nnscale, commands):
    Path("mine.png").write_bytes(b"mine")
    assert "mine.zarr.png" in nnscale(*commands["curve"], "-o", "mine")[1]
    assert Path("mine.png").read_bytes() == b"mine"


def test_a_scheduler_that_falls_silent_ends_the_run(nnscale, monkeypatch):
    monkeypatch.setattr("nnscale_dask.jobs.executors._FETCH_SECONDS", 1)
    Path("spec.toml").write_text(faults.STUDY.format(target=0.0005))
    with faults.Cluster().restart(1) as cluster:

        def freeze(*_):
            monkeypatch.setattr("nnscale_dask.jobs.runner._CHECK_SECONDS", 1)
            cluster.scheduler.send_signal(signal.SIGSTOP)

        monkeypatch.setattr("nnscale_dask.io.store.ledger.Ledger.write", freeze)
        code, _, err = nnscale("simulate", "spec.toml", "--no-prefect", "--scheduler", cluster.address)
    assert (code, "scheduler was lost" in err) == (1, True)
