import csv
import html
import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import NNSCALE

import nnscale_dask as nn
from nnscale_dask import schema
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.report.export import to_csv
from nnscale_dask.report.page import build_report, render_page
from nnscale_dask.report.study.conclusions import needed_rows
from nnscale_dask.report.svg import Axis, Series, chart
from nnscale_flows.cli import main
from nnscale_flows.cli.outputs import write_beside

pytestmark = pytest.mark.xdist_group("report")
NAMES = ["<script>alert(1)</script>", "$x^2$", "{{7*7}}", "=cmd()", "_hidden", "温度", "@a" * 60]
TARGET = "-it's </title> $(touch x)"
FILE = "<img src=x> it's.csv"
QUIET = "background-networking", "component-update", "sync", "quic"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("stores"), np.random.default_rng(0)
    classes = np.arange(280) % len(NAMES)
    table = pd.DataFrame(rng.normal(size=(280, 7)) + 2 * np.eye(7)[classes], columns=NAMES)
    table.assign(**{TARGET: np.array(NAMES)[classes]}).to_csv(folder / FILE, index=False, sep=";")
    options = [f"--target={TARGET}", "--ignore", "$x^2$", "--header", "--delimiter", ";", "--seed", "3"]
    main(["curve", str(folder / FILE), *options, "-o", str(folder / "curve.zarr")])
    problem = nn.problems.NoiseFeatures(nn.problems.GaussianPair(mu=1.25), n_informative=1)
    sizes = [3, 10, 30, 100, 300]
    nn.simulate(problem, [2, 5], sizes, target_rse=0.05, rng=7, unit_seconds=0.1, store=folder / "study.zarr")
    return {kind: folder / f"{kind}.zarr" for kind in ("study", "curve")}


@pytest.fixture
def study(stores):
    return Store(stores["study"]).load()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [*(f"--disable-{feature}" for feature in QUIET), "--no-first-run"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", "", page)).split())


def command_of(page):
    return html.unescape(re.search(r'(?s)<pre id="command">(.*)</pre>', page)[1])


def exact_study(template, exponents):
    """A noiseless excess of 0.3 M^exponent."""
    excess = 0.3 * template.n_samples ** xr.DataArray(exponents, dims="n_features")
    excess = excess.broadcast_like(template.error).transpose(*schema.CELL)
    return nn.fit_power_law(
        template.assign(
            excess=excess, error=excess + template.error_limit, excess_se=excess / 1e3, error_se=excess / 1e3
        )
    )


@pytest.mark.parametrize(("kind", "n_charts"), [("study", 4), ("curve", 2)])
@pytest.mark.slow
def test_a_browser_shows_it_offline_and_on_a_phone(browser, stores, nnscale, tmp_path, kind, n_charts):
    code, _, err = nnscale("report", stores[kind], "-o", "page.html", "--csv", "tables")
    assert code == 0, err
    page, faults, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "page.html").as_uri())
    assert (faults, requests) == ([], [address])
    assert page.locator("figure").count() == n_charts
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    labels = page.eval_on_selector_all(".plot text", "all => all.map(one => one.getBoundingClientRect())")
    assert all(box["height"] >= 12 and 0 <= box["left"] < box["right"] <= 375 for box in labels)
    assert page.locator("h2").last.inner_text() == "Reproduce it"
    if kind == "curve":
        first_screen = page.locator("h1, .figures, .trust")
        assert (
            max(part.bounding_box()["y"] + part.bounding_box()["height"] for part in first_screen.all()) < 667
        )
        assert page.locator(".names li").all_inner_texts() == [name for name in NAMES if name != "$x^2$"]
        assert sorted(page.locator(".classes bdi").all_inner_texts()) == sorted(NAMES)
        assert page.locator(".subject bdi").all_inner_texts() == [FILE, TARGET]
    with page.expect_download() as started:
        page.locator(".downloads a").first.click()
    exported = tmp_path / "tables" / started.value.suggested_filename
    assert Path(started.value.path()).read_bytes() == exported.read_bytes()


@pytest.mark.parametrize("kind", ["study", "curve"])
@pytest.mark.slow
def test_the_command_on_the_page_reproduces_the_result(stores, tmp_path, kind):
    first = Store(stores[kind]).load()
    command = command_of(render_page(first, str(stores[kind])))
    path = os.pathsep.join([str(Path(NNSCALE).parent), os.environ["PATH"]])
    shell = ["sh", "-ec", f"{command} --no-prefect"]
    done = subprocess.run(
        shell, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    xr.testing.assert_identical(Store(tmp_path / f"{kind}-again.zarr").load(), first)


def test_a_curve_from_arrays_is_reproduced_in_python():
    X, y = np.arange(12.0) % 2 * 50 + np.arange(12), np.arange(12) % 2
    curve = nn.learning_curve(X, y, n_samples=[2, 11], rng=5)
    page, names = render_page(curve, "s3://key:hunter2@bucket/a.zarr?signature=hunter2"), {"X": X, "y": y}
    assert "no data check" in page
    assert "too small for a back-test" in page.partition("</header>")[0]
    assert "hunter2" not in page
    exec(command_of(page), names)
    xr.testing.assert_identical(names["curve"], curve)


def test_the_answer_says_what_was_measured(study):
    text = text_of(render_page(exact_study(study, [-1, -0.4]), "a.zarr"))
    assert "More data helps 1-NN, but less in 5 dimensions than in 2" in text
    assert "from 30 to 300 samples cut the error above its limit by 90.0 ± 0.1% in 2 dimensions" in text
    assert "by 60.2 ± 0.1% in 5 dimensions" in text
    assert "1-NN shows no clear gain" in render_page(exact_study(study, [0, 0]), "a.zarr")


def test_samples_needed_bracket_the_truth_and_respect_the_limit(study):
    study, limit = exact_study(study, [-1, -0.4]), study.error_limit.values[0, 0]
    within, beyond = needed_rows(study, limit + 0.02)
    assert (within["basis"], within["n_samples_low"], within["n_samples_high"]) == ("measured", 10, 30)
    assert beyond["basis"] == "extrapolated"
    assert beyond["n_samples"] == pytest.approx(15**2.5, rel=0.02)
    assert 300 < beyond["n_samples_low"] < 15**2.5 < beyond["n_samples_high"]
    assert all(row["verdict"].startswith("unreachable") for row in needed_rows(study, limit - 0.01))
    lawless = needed_rows(
        study.assign(exponent=study.exponent * np.nan, slope=study.slope * np.nan), limit + 0.02
    )[1]
    assert (lawless["verdict"], lawless["n_samples"]) == ("cannot tell", None)


@pytest.mark.parametrize("n_measured", [0, 1, 4, 7, 9])
def test_an_unfinished_study_is_fitted_as_far_as_it_goes(study, n_measured):
    study = schema.with_blanks(study, schema.FITTED).assign_attrs(status="running")
    del study.attrs["confidence"]
    for name, variable in (schema.MEASURED | schema.SIMULATED).items():
        study[name].values.flat[n_measured:] = variable.blank
    text = text_of(render_page(study, "a.zarr"))
    assert (f"{n_measured} of its 10 cells" if n_measured else "There is no answer yet") in text
    assert ("for M from" in text) == (n_measured >= 4)
    assert ("Exponent of M" in text) == (n_measured >= 9)  # The first five cells are at n = 2, with no law.
    assert not re.search(r"\bnan\b|not fitted yet", text)


def test_an_unfinished_curve_still_has_its_data_check(stores):
    attributes = Store(stores["curve"]).attributes() | {"status": "running"}
    page, tables = build_report(schema.new_curve(["1-NN"], [6], [1, 2]).assign_attrs(attributes), "a.zarr")
    assert "There is no answer yet" in page
    assert "separated by semicolons" in page
    assert list(tables) == ["a.zarr.columns.csv", "a.zarr.classes.csv"]


def test_code_named_in_a_store_is_not_imported(study, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    spec = json.loads(study.attrs["spec"]) | {"problem": {"name": "planted:Problem", "note": "\nEND\nls"}}
    page = render_page(study.assign_attrs(spec=json.dumps(spec)), "a.zarr")
    assert "planted:Problem is not built in" in text_of(page)
    assert command_of(page).splitlines().count("END") == 1


def test_markers_sit_on_their_ticks():
    drawn = chart("", Axis("x"), Axis("y"), [Series("filled", [1, 10, 1000], [1, 0.1, 1e-4])])
    across, up = ({text: at for at, text in drawn[f"{axis}_ticks"]} for axis in "xy")
    expected = [[across[x], up[y]] for x, y in [("1", "1"), ("10", "0.1"), ("1000", "10⁻⁴")]]
    np.testing.assert_allclose(drawn["shapes"][0]["points"], expected, atol=0.02)
    assert up["1"] < up["0.1"]


def test_csv_makes_formulas_inert_and_keeps_numbers():
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1", "\uff1d1"]
    safe = ["温度", 'a "b",\nc', "1-NN"]
    content = to_csv([{"=name": name, "value": -1 / 3} for name in risky + safe])
    assert content.startswith(b"\xef\xbb\xbf")
    header, *rows = csv.reader(
        io.StringIO(content.decode("utf-8-sig"), newline=""), quoting=csv.QUOTE_NONNUMERIC
    )
    assert header == ["'=name", "value"]
    assert rows == [[name, -1 / 3] for name in [*(f"'{name}" for name in risky), *safe]]


def test_exported_tables_hold_the_stored_numbers(stores, study, nnscale):
    def export(kind):
        files = json.loads(
            nnscale("report", stores[kind], "--csv", ".", "--target-error", "30%", "--json")[1]
        )
        return [pd.read_csv(file) for file in files["csv"]]

    cells, fits, needed = export("study")
    np.testing.assert_array_equal(cells.local_slope, study.local_slope.values.ravel())
    np.testing.assert_array_equal(fits.exponent, study.exponent.values.ravel())
    assert list(needed.target_error) == [0.3, 0.3]
    _, forecast, _, columns, classes = export("curve")
    np.testing.assert_array_equal(forecast.error_low, Store(stores["curve"]).load().forecast_error_low.values.ravel())
    assert columns.column.iloc[-1] == f"'{TARGET}"
    assert classes.set_index("class").n_rows["'=cmd()"] == 40


def test_only_an_earlier_report_is_overwritten(stores, nnscale, tmp_path):
    (tmp_path / "mine.html").write_text("<p>mine")
    for output, cause in [
        ("mine.html", "not an nnscale report"),
        ("mine.html/a", "Cannot write"),
        (".", "Cannot"),
    ]:
        code, _, err = nnscale("report", stores["curve"], "-o", output)
        assert (code, err.count("\n")) == (2, 1)
        assert cause in err
    assert (tmp_path / "mine.html").read_text() == "<p>mine"
    for target in ("10%", "20%"):
        assert nnscale("report", stores["curve"], "-o", "ours.html", "--target-error", target)[0] == 0
    assert "An error of 20.0%" in (tmp_path / "ours.html").read_text("utf-8")


def test_other_results_are_refused():
    with pytest.raises(ValueError, match="holds density results"):
        render_page(xr.Dataset(attrs={"kind": "density"}), "a.zarr")


def test_a_page_and_a_figure_go_beside_the_store(study, tmp_path):
    paths = write_beside(Store(tmp_path / "a.zarr"), study, 0.3)
    assert paths == {
        "store": str(tmp_path / "a.zarr"),
        "report": str(tmp_path / "a.zarr.html"),
        "figure": str(tmp_path / "a.zarr.png"),
    }
    assert "an error of 30.0%" in Path(paths["report"]).read_text("utf-8")
    assert Path(paths["figure"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["study", "curve"])
def test_a_figure_is_saved_as_svg_or_pdf_and_overwrites_nothing(nnscale, stores, kind):
    for name, start in (("a.svg", b"<?xml"), ("a.pdf", b"%PDF")):
        assert nnscale("report", stores[kind], "-o", "page.html", "--figure", name)[0] == 0
        assert Path(name).read_bytes().startswith(start)
    Path("a.pdf").write_text("a thesis")
    assert "is left as it is" in nnscale("report", stores[kind], "-o", "page.html", "--figure", "a.pdf")[2]
    assert Path("a.pdf").read_text() == "a thesis"


@pytest.mark.parametrize(
    ("dim", "first", "second"), [("n_samples", [20, 40, 80], [160, 320]), ("rule", ["1-NN"], ["3-NN"])]
)
def test_a_joined_study_is_reported_as_if_fitted_afresh(dim, first, second):
    def run(values):
        grid = {"n_samples": [20, 40, 80, 160]} | {"rules" if dim == "rule" else dim: values}
        return nn.simulate(nn.problems.Torus(0.8), 2, **grid, target_rse=0.05)

    joined = xr.concat([run(first), run(second)], dim, data_vars="all")
    assert render_page(joined, "joined") == render_page(nn.fit_power_law(joined), "joined")
