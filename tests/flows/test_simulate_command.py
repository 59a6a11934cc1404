import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from commands import assert_same_stores, finish, is_gone, listeners, start, wait_until
from reference_values import REGRESSION_TORUS

pytestmark = pytest.mark.slow
SPEC = """
n_features = [1, 3]
n_samples = [10, 30, 100, 300, 1000]
target_rse = 0.01
unit_seconds = 0.05
[problem]
name = "GaussianPair"
"""


def test_the_flow_stays_on_loopback_and_resumes_after_a_kill(nnscale):
    Path("spec.toml").write_text(SPEC.replace("0.01", "0.003"))  # Work enough to be left after the kill.
    assert nnscale("simulate", "spec.toml", "-o", "plain.zarr", "--no-prefect")[0] == 0

    silenced = ("DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED")
    environment = {name: value for name, value in os.environ.items() if name not in silenced}
    run = start("simulate", "spec.toml", "-o", "flow.zarr", env=environment)
    wait_until(lambda: len(list(Path("flow.zarr/units").rglob("0"))) > 8 or run.poll() is not None)
    driver = psutil.Process(run.pid)
    family, addresses = driver.children(recursive=True), listeners(driver)
    (server,) = (member.environ() for member in family if "temporary_server" in member.cmdline()[-1])
    run.kill()
    run.communicate(timeout=60)
    assert len(addresses) >= 5
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    assert [server[name].lower() for name in silenced] == ["1", "false"]
    wait_until(lambda: all(map(is_gone, family)), 60)

    out, err = finish(start("simulate", "spec.toml", "-o", "flow.zarr"))
    assert "Dask dashboard: http://127.0.0.1:" in err
    assert "left" in err
    assert "-0.667" in out
    assert "the tails dominate" in " ".join(out.split())
    assert Path(out.splitlines()[-1].removeprefix("Figure: ")).read_bytes().startswith(b"\x89PNG")
    assert_same_stores("plain.zarr", "flow.zarr")


def test_ctrl_c_ends_with_a_short_message(tmp_path):
    (tmp_path / "spec.toml").write_text("max_units = 10000\n" + SPEC.replace("0.01", "0.0001"))
    run = start("simulate", "spec.toml", cwd=tmp_path, start_new_session=True)
    wait_until(lambda: (tmp_path / "spec.zarr/units/sums/c").exists() or run.poll() is not None)
    os.killpg(run.pid, signal.SIGINT)
    _, err = run.communicate(timeout=45)
    assert (run.returncode, "Traceback" in err) == (130, False)
    assert err.endswith("repeat the command to resume.\n")


def test_the_default_path_avoids_other_results(nnscale):
    Path("mine.toml").write_text("\ufeff" + SPEC.replace("0.01", "0.1"), newline="\r\n")
    stores = []
    for seed in (0, 1, 0):
        _, out, _ = nnscale("simulate", "mine.toml", "--no-prefect", "--json", "--seed", seed)
        stores.append(Path(json.loads(out)["store"]).name)
    assert stores == ["mine.zarr", "mine-2.zarr", "mine.zarr"]


def test_a_full_disk_says_how_to_resume(nnscale, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    Path("spec.toml").write_text(SPEC)
    monkeypatch.setattr("nnscale_dask.io.store.ledger.Ledger.save", fail)
    code, _, err = nnscale("simulate", "spec.toml", "--no-prefect")
    assert code == 1
    assert "No space left on device. Finished work is saved" in err


def test_a_regression_study_reports_its_law(nnscale):
    code, out, err = nnscale("simulate", "regression", "--quick", "--no-prefect", "--json")
    assert code == 0, err
    fits = {(fit["rule"], fit["n_features"]): fit for fit in json.loads(out)["fits"]}
    for (n, k), (coefficient, *_) in REGRESSION_TORUS.items():
        fit = fits[f"{k}-NN", n]
        assert fit["coefficient_low"] < coefficient < fit["coefficient_high"]
        assert fit["error_limit"] == 0.25 * (1 + 1 / k)
    assert nnscale("simulate", "regression", "--quick", "--no-prefect")[1].count("follows the law") == 6
    assert "mean squared error" in Path("regression-quick.zarr.html").read_text()


def test_capped_cells_are_named(nnscale):
    Path("spec.toml").write_text("max_units = 1\n" + SPEC.replace("0.01", "0.0001"))
    assert (
        "hit the cap (raise max_units to go on): 1-NN n=1 M=10;"
        in nnscale("simulate", "spec.toml", "--no-prefect")[1]
    )


@pytest.mark.parametrize(
    ("spec", "output", "message"),
    [
        ("sizes = [1]\n" + SPEC, "a.zarr", "Unknown key 'sizes'"),
        (SPEC.replace("[10,", "[0,"), "a.zarr", "n_samples: input should be greater than or equal to 1"),
        ('rules = ["1001-NN"]\n' + SPEC, "a.zarr", "fits none of the sizes"),
        ('rules = ["0-NN"]\n' + SPEC, "a.zarr", "Unknown rule"),
        (SPEC + "nu = 1", "a.zarr", "Its parameters are: mu, sigma, prior"),
        (SPEC + "sigma = 0", "a.zarr", "sigma above 0"),
        (SPEC.replace("[1, 3]", str(list(range(1, 4097)))), "a.zarr", "the limit is 20,000"),
        ("n_features = [", "a.zarr", "not valid TOML"),
        (SPEC, "spec.toml/a.zarr", "Cannot write"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_gets_one_line_and_starts_nothing(nnscale, spec, output, message):
    Path("spec.toml").write_text(spec)
    code, out, err = nnscale("simulate", "spec.toml", "-o", output)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert os.listdir() == ["spec.toml"]
