"""A page's sentences, picture, CSV files and JSON hold the same figures, and its decision follows from them."""

import base64
import html
import io
import json
import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import nnscale_dask as nn
from benchmarks.tables.generated import blobs, frame_of, people, quantities
from nnscale_dask.curves.scores import SCORES
from nnscale_dask.findings.actions import FewerFeatures
from nnscale_dask.forecasting.answer import Range
from nnscale_dask.forecasting.conclusion import answer_of
from nnscale_dask.report.page import render_page
from nnscale_dask.report.pictures import save_picture
from nnscale_dask.report.table.advice import action_sentence
from nnscale_dask.report.table.plain_words import in_plain_words
from nnscale_dask.report.table.wording import Wording

pytestmark = pytest.mark.xdist_group("one answer")
NUMBER = r"([\d.,]+%?)"
RANGE = rf"{NUMBER} \({NUMBER} to {NUMBER}\)"
CASES = ["classes", "numbers", "groups", "rare class", "withheld"]


@cache
def assessed(case):
    rng, options = np.random.default_rng(0), {"target_error": 0.05, "label_cost": 3}
    if case == "classes":
        points = rng.random((600, 4))
        frame, options["rules"] = frame_of(points, points.sum(axis=1) > 2), "1-NN"
    elif case == "numbers":
        frame = frame_of(*quantities(rng, 400))
    elif case == "groups":
        points, labels, owners = people(rng, 200, 4)
        frame, options["group"] = frame_of(points, labels, person=owners), "person"
    elif case == "rare class":
        frame = frame_of(*blobs(rng, 900, 3, (0.94, 0.06)))
    else:
        frame = frame_of(rng.normal(size=(400, 3)), rng.random(400) < 0.5)
    return nn.assess(frame, "y", **options)


def assert_written_as(texts, values):
    """Each to the last digit that it shows."""
    for text, value in zip(texts, values, strict=True):
        digits = text.rstrip("%").replace(",", "")
        scale = 100 if text.endswith("%") else 1
        assert float(digits) == pytest.approx(
            scale * value, abs=0.5001 * 10 ** -len(digits.partition(".")[2])
        )


def downloads(page):
    found = re.findall(r'base64,([^"]+)">(\w+)\.csv', page)
    return {name: pd.read_csv(io.BytesIO(base64.b64decode(content))) for content, name in found}


@pytest.mark.parametrize("case", CASES)
def test_sentences_picture_tables_and_json_agree(case, monkeypatch):
    curve, drawn = assessed(case), []
    data, page = curve.summary(), render_page(curve, "a.zarr")
    opening, tables = html.unescape(page.partition("</header>")[0]), downloads(page)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    save_picture(curve, io.BytesIO(), "png")
    (ax,) = drawn[0].axes
    lines = {line.get_label(): line for line in ax.lines}
    assert data["score"] == {"numbers": "rmse", "rare class": "balanced"}.get(case, "error")
    assert ("from a new group" in opening) == (case == "groups")

    assert all(re.sub(r"^First: |\.$", "", line) in opening for line in data["summary"])
    assert len(data["summary"]) <= 10
    assert ax.get_title().replace("\n", " ") + "." == data["summary"][0]
    assert re.findall(r"\d+% interval", page) == ["90% interval"]

    keys = ["score_value", "score_low_90", "score_high_90"]
    now = [data[key] for key in keys]
    assert_written_as(re.search(RANGE, data["summary"][1]).groups(), now)
    np.testing.assert_allclose(tables["models"][keys].iloc[0], now)
    np.testing.assert_allclose(
        [ax.lines[0].get_ydata()[-1], *ax.collections[0].get_segments()[-1][:, 1]], now
    )
    assert data["score_low"] < now[1] < now[2] < data["score_high"]
    for model in data["models"][1:]:
        last_points = [line.get_ydata()[-1] for line in ax.lines]
        assert np.isclose(last_points, model["score_value"]).any()
    np.testing.assert_allclose(lines[next(name for name in lines if "target" in name)].get_ydata(), 0.05)

    if case == "withheld":
        assert (data["forecast"], data["samples_needed"]["n_samples"]) == ([], None)
        assert "forecast" not in tables.keys() | lines.keys()
        assert not re.search('expect|dashed" color|<h2>Forecast', page)
        return
    keys = ["score_value", "score_low", "score_high"]
    ahead = pd.DataFrame(data["forecast"]).set_index("n_samples")[keys]
    np.testing.assert_allclose(ahead.iloc[0], now)
    np.testing.assert_allclose(tables["forecast"][keys][: len(ahead)], ahead)
    np.testing.assert_allclose(lines["forecast"].get_xydata(), ahead.reset_index().iloc[:, :2])
    expected = re.findall(RANGE, next(line for line in data["summary"] if "With twice" in line))
    for times, texts in zip((2, 8), expected, strict=True):
        assert_written_as(texts, ahead.loc[times * ahead.index[0]])


def test_measured_gains_are_shown_at_ninety_percent():
    data = assessed("classes").summary()
    action = next(own for own in data["actions"] if own["kind"] == "other-model")
    standard_error = (action["gain_high"] - action["gain"]) / stats.norm.ppf(0.975)
    ends = stats.norm.interval(0.9, action["gain"], standard_error)
    np.testing.assert_allclose([action["gain_low_90"], action["gain_high_90"]], ends, rtol=1e-4)
    assert_written_as(
        re.search(rf"\({NUMBER} to {NUMBER}\)", action["text"]).groups(), np.multiply(ends, 100)
    )


@pytest.mark.parametrize(
    ("verdict", "target", "headline", "step"),
    [
        ("already reached", 0.4, "No more labels are needed", "Use the model"),
        ("likely reachable", 0.07, "About 1,400 more labelled rows", "Label about 1,400 more rows"),
        ("may be reachable", 0.05, "More labels should help, but may not", "Label 600 more rows"),
        ("probably unreachable", 0.001, "Do not buy labels", "Look for new columns"),
    ],
)
def test_the_target_decides_the_headline_and_the_first_step(verdict, target, headline, step):
    answer = answer_of(assessed("classes"))
    at = [own.kind for own in answer.actions].index("more-rows")
    need = replace(answer.need, verdict=verdict, target=target, n_samples=Range(2000, 900, 5000), met_by=None)
    wording = Wording(replace(answer, need=need, actions=[answer.actions[at]], gains=[answer.gains[at]]))
    assert wording.headline.startswith(headline)
    assert wording.first_step().startswith(step)


def test_a_free_change_comes_before_a_purchase():
    wording = Wording(answer_of(assessed("classes")))
    assert wording.headline == "Do not buy labels yet: another model meets the target"
    assert wording.first_step().endswith("It needs no labels.")


def test_every_score_has_plain_words():
    answer = answer_of(assessed("classes"))
    words = {name: in_plain_words(replace(answer, score_name=name), 0.12) for name in SCORES}
    assert words["error"] == "is wrong on about 12 in 100 new cases"
    assert "about 88 in 100 pairs" in words["auc"]
    assert "a chance of about 89%" in words["log-loss"]
    assert len(set(words.values())) == len(SCORES)


def test_advice_names_every_column_to_keep():
    names = [f"{letter} value" for letter in "abcdefghijklmnop"]
    action = FewerFeatures(gain=0.1, gain_low=0.05, gain_high=0.15, columns=names, n_columns=40, n_tried=600)
    answer = replace(answer_of(assessed("classes")), actions=[action], gains=[Range(0.1, 0.06, 0.14)])
    assert f"Keep 16 of the 40 columns ({', '.join(names)})" in action_sentence(action, answer)


@pytest.mark.slow
def test_a_comparison_has_a_page_of_its_own_that_its_command_reproduces(nnscale):
    rng = np.random.default_rng(0)
    points = rng.random((400, 3))
    labels = points[:, 0] + points[:, 1] + rng.normal(0, 0.2, 400) > 1
    frame_of(points, labels, told=np.where(labels, "yes", "no")).to_csv("a.csv", index=False)
    command = "compare", "a.csv", "--target", "y", "--rule", "5-NN", "--set", "<b>$both=x0,x1,told", "--json"
    data = json.loads(nnscale(*command, "--set", "one=x0")[1])
    page, picture = Path(data["report"]).read_text(), Path(data["figure"]).read_bytes()
    opening, loser = html.unescape(page.partition("</header>")[0]), data["sets"][1]
    assert "<b>$both" not in page
    assert data["headline"].startswith('"<b>$both" wins')
    assert all(line in opening for line in [data["headline"], *data["summary"], *data["notes"]])
    assert data["notes"][0].startswith('For "<b>$both": The column told gives the label away')
    ends = stats.norm.interval(0.9, loser["difference"], loser["difference_se"])
    assert_written_as(re.search(rf"worse \({NUMBER} to {NUMBER}\)", opening).groups(), np.multiply(ends, 100))
    np.testing.assert_allclose(downloads(page)["sets"][["gap_low_90", "gap_high_90"]].iloc[1], ends)

    other = json.loads(nnscale(*command, "--set", "one=x0,x1")[1])
    assert other["headline"].startswith("No clear winner")
    assert (Path(data["report"]).read_text(), Path(data["figure"]).read_bytes()) == (page, picture)
    again = html.unescape(re.search(r'(?s)<pre id="command">(.*)</pre>', page)[1]).replace("\\\n", "")
    repeated = json.loads(nnscale(*shlex.split(again)[1:], "-o", "again", "--json")[1])
    assert Path(repeated["report"]).read_text() == page
