"""Against a real S3 server, SeaweedFS, on loopback and with dummy keys."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
from commands import assert_same_stores, finish, free_port, start, wait_until
from faults import STUDY, fraction_done
from oracles import awkward_points, brute_neighbors

import nnscale_dask as nn
from nnscale_dask.io.store.zarr_store import Store

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("s3")]
KEY, SECRET = "dummy-key-id", "dummy-secret-7f3a"
POINTS = awkward_points("normal", 300, 3)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs the S3 server weed, from conda-forge's seaweedfs")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
    ports = [
        f"-{part}.port{end}={free_port()}" for part in ("master", "volume", "filer") for end in ("", ".grpc")
    ]
    command = [
        "weed",
        "server",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-master.telemetry=false",
    ]
    command += [*ports, "-master.volumeSizeLimitMB=64", "-volume.max=50", "-master.raftHashicorp", "-s3"]
    command += [
        f"-s3.port={port}",
        f"-s3.port.grpc={free_port()}",
        "-s3.port.iceberg=0",
        "-s3.config=keys.json",
    ]
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with ExitStack() as stack:
        stack.callback(server.wait)
        stack.callback(server.kill)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        storage = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)

        def is_up():
            assert server.poll() is None
            with suppress(Exception):
                storage.makedirs("data", exist_ok=True)
                storage.pipe("data/ready", b"yes")
                return True

        wait_until(is_up, 90)
        yield storage


def test_a_killed_study_resumes_to_the_local_result_and_no_key_leaks(s3, nnscale):
    Path("spec.toml").write_text(STUDY.format(target=0.004))
    command, store = ("simulate", "spec.toml", "--no-prefect", "-o"), "s3://data/runs/study.zarr"
    nnscale(*command, "local.zarr")
    run = start(*command, store, env=os.environ | {"NUMBA_NUM_THREADS": "1"})
    wait_until(lambda: fraction_done(store, run) > 0 or run.poll() is not None)
    run.kill()
    printed = run.communicate()
    printed += nnscale("status", store)[1:]
    assert "stopped" in printed[-2]
    code, *more = nnscale(*command, store)
    assert code == 0
    assert_same_stores("local.zarr", store)
    files = s3.cat("data/runs", recursive=True, on_error="omit")
    assert {"data/runs/study.zarr.html", "data/runs/study.zarr.png"} <= set(files)
    assert not [name for name in files if ".writer/" in name]
    for secret in (KEY, SECRET):
        assert secret not in "".join([*printed, *more])
        assert secret.encode() not in b"".join(files.values())


@pytest.mark.parametrize("name", ["r.npy", "r.parquet", "r.zarr", "r.csv.gz", "r.xlsx", "r.npz"])
def test_every_format_is_read_from_s3(s3, nnscale, name):
    frame = pd.DataFrame(POINTS, columns=list("abc"))
    {
        "r.npy": lambda: np.save(name, POINTS),
        "r.npz": lambda: np.savez(name, POINTS),
        "r.parquet": lambda: frame.to_parquet(name, row_group_size=70),
        "r.zarr": lambda: xr.Dataset({"x": (("i", "j"), POINTS)}).to_zarr(name, consolidated=False),
        "r.csv.gz": lambda: frame.to_csv(name, index=False),
        "r.xlsx": lambda: frame.to_excel(name, index=False),
    }[name]()
    s3.put(name, f"data/{name}", recursive=True)
    code, _, err = nnscale("neighbors", f"s3://data/{name}", "-k", 2, "-o", "found.zarr")
    assert code == 0, err
    np.testing.assert_array_equal(xr.open_zarr("found.zarr").row, brute_neighbors(POINTS, None, 2)[1])
    if name != "r.xlsx":
        np.testing.assert_array_equal(nn.read_table(f"s3://data/{name}", "last")[0], POINTS[:, :2])


def test_workers_read_and_write_s3_and_a_changed_input_is_noticed(s3, nnscale):
    np.save("w.npy", POINTS)
    s3.put("w.npy", "data/w.npy")
    command = "neighbors", "s3://data/w.npy", "-o", "s3://data/found.zarr"
    finish(start(*command, "--workers", 1))
    np.testing.assert_array_equal(xr.open_zarr(command[-1]).row, brute_neighbors(POINTS, None, 1)[1])
    np.save("w.npy", -POINTS)
    s3.put("w.npy", "data/w.npy")
    assert "its input has changed" in nnscale(*command)[2]


def test_a_curve_on_s3_has_one_writer_and_outlives_a_broken_upload(s3, monkeypatch):
    labels, store = POINTS[:, 0] > 0, "s3://data/curve.zarr"
    with ExitStack() as resources:
        Store(store).lock(resources)
        with pytest.raises(ValueError, match="Another run"):
            nn.learning_curve(POINTS, labels, store=store)
    with monkeypatch.context() as patch:
        patch.setattr(Store(store).path.fs, "pipe", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            nn.learning_curve(POINTS, labels, store=store)
    xr.testing.assert_identical(nn.learning_curve(POINTS, labels, store=store), xr.open_zarr(store).load())


@pytest.mark.parametrize("name", ["run[1].zarr", "r*.zarr", "run1.zarr#2"])
def test_a_name_is_no_pattern_and_its_neighbour_loses_nothing(s3, name):
    def files():
        return {key: s3.cat_file(key) for key in s3.find("data/names/run1.zarr")}

    labels, store = POINTS[:, 0] > 0, f"s3://data/names/{name}"
    nn.learning_curve(POINTS, labels, store="s3://data/names/run1.zarr")
    before = files()
    curve = nn.learning_curve(POINTS[:200], labels[:200], store=store)
    assert files() == before
    xr.testing.assert_identical(curve, Store(store).load())
    assert not Store(store).writers()


def test_a_store_goes_into_a_folder_that_a_console_made(s3, nnscale):
    s3.call_s3(
        "put_object", Bucket="data", Key="marked.zarr/", Body=b"", ContentType="application/x-directory"
    )
    np.save("r.npy", POINTS)
    run = start("neighbors", "r.npy", "-o", "s3://data/marked.zarr")
    try:
        finish(run)
    finally:
        run.kill()
    np.testing.assert_array_equal(
        Store("s3://data/marked.zarr").load().row, brute_neighbors(POINTS, None, 1)[1]
    )


def test_other_data_and_mistakes_are_refused(s3, nnscale):
    np.save("r.npy", POINTS)
    s3.pipe("data/theirs/notes.txt", b"mine")
    for store, message in {
        "s3://data/theirs": "holds other data",
        "s3://data/theirs/notes.txt": "holds other data",
        f"s3://{KEY}:{SECRET}@data/a.zarr": "Put the keys",
        "s3://data/a::b.zarr": "two colons",
        f"s3://data/a.zarr?token={SECRET}": "Put the keys",
        f"https://{KEY}:{SECRET}@127.0.0.1/a.zarr": "not supported",
    }.items():
        code, _, err = nnscale("neighbors", "r.npy", "-o", store)
        assert (code, message in err, SECRET in err) == (2, True, False), err
    assert s3.find("data/theirs") == ["data/theirs/notes.txt"]
    for keys in ({"AWS_SECRET_ACCESS_KEY": "wrong"}, {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}):
        environment = (
            os.environ | keys | {"AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_CONFIG_FILE": os.devnull}
        )
        _, err = start("status", "s3://data/a.zarr", env=environment).communicate()
        assert err.endswith("Check the bucket and the AWS_ variables.\n")
        assert err.count("\n") == 1


@pytest.mark.parametrize("rows_per_group", [2000, 80_000])
def test_a_pass_over_parquet_fetches_little_more_than_its_size(s3, nnscale, monkeypatch, rows_per_group):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80_000, 8))).add_prefix("x")
    frame.assign(y=frame.x0 > 0).to_parquet("big.parquet", row_group_size=rows_per_group)
    frame[:5].to_parquet("q.parquet")
    s3.put("big.parquet", "data/big.parquet")
    fetch, sizes = s3fs.S3File._fetch_range, []

    def counted(file, start, end):
        content = fetch(file, start, end)
        sizes.append(len(content))
        return content

    def passes(action):
        sizes.clear()
        action()
        return sum(sizes) / Path("big.parquet").stat().st_size

    monkeypatch.setattr(s3fs.S3File, "_fetch_range", counted)
    command = "neighbors", "s3://data/big.parquet", "q.parquet", "--target", "y", "-o"
    assert 0.95 < passes(lambda: nn.read_table(command[1], "y")) < 1.1
    assert 0.95 < passes(lambda: nnscale(*command, "held.zarr")) < 1.1
    # As a large file is read: its first rows, then a pass to learn the encoding, and one to search.
    monkeypatch.setattr("nnscale_dask.io.tables.columns._READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr("nnscale_dask.io.tables.columns._HEAD_ROWS", 2000)
    monkeypatch.setattr("nnscale_dask.io.tables.table._PIECE_BYTES", 2**19)
    assert 1.9 < passes(lambda: nnscale(*command, "lazy.zarr")) < (2.2 if rows_per_group < 80_000 else 3.2)
    assert_same_stores("held.zarr", "lazy.zarr")


def test_a_partitioned_folder_and_an_export_on_s3(s3, nnscale):
    frame = pd.DataFrame(POINTS, columns=list("abc")).assign(y=np.arange(300) // 25)
    frame.to_parquet("parts", partition_cols=["y"])
    s3.put("parts", "data/parts", recursive=True)
    assert nn.read_table("s3://data/parts", "y")[1].tolist() == frame.y.tolist()
    for _ in range(2):
        code, _, err = nnscale(
            "neighbors", "s3://data/parts", "--target", "y", "--export", "s3://data/n.parquet"
        )
        assert code == 0, err
    with s3.open("data/n.parquet") as file:
        assert pd.read_parquet(file)["row 1"].tolist() == brute_neighbors(POINTS, None, 1)[1][:, 0].tolist()
