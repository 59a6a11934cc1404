"""Sets of features on the same rows."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import nnscale_dask as nn
from benchmarks.tables.generated import frame_of, quantities


@pytest.mark.slow
def test_compare_pairs_the_sets_and_says_how_many_more_rows(nnscale):
    X, y = load_digits(return_X_y=True)
    frame = pd.DataFrame({"all": list(X), "most": list(X[:, 8:]), "top": list(X[:, :32]), "y": y})
    frame.to_parquet("t.parquet")
    sets = "--set", "top=top", "--set", "whole=all", "--set", "$most=most"
    options = "--target", "y", "--scale", "none", "--independent", "--rule", "1-NN"
    command = "compare", "t.parquet", *options, *sets, "--json"
    code, out, err = nnscale(*command)
    assert code == 0, err
    answer = json.loads(out)
    by_name = {own["name"]: own for own in answer["sets"]}
    for name, points in (("whole", X), ("top", X[:, :32])):
        assert by_name[name]["score"] == pytest.approx(
            nn.learning_curve(points, y).full_error.item(), abs=1e-6
        )
    assert answer["sets"][-1]["name"] == "top"
    assert "even with 32 times the rows" in answer["summary"][-1]
    assert 1 <= answer["sets"][1]["times_the_rows_low"] <= answer["sets"][1]["times_the_rows"] < 32
    close = answer["sets"][1]
    assert close["difference_se"] < np.hypot(close["score_se"], answer["sets"][0]["score_se"])
    twins = nn.compare(
        frame.assign(flipped=list(-X)), "y", sets={"a": ["all"], "b": ["flipped"]}, scale="none", rules="1-NN"
    )
    assert (twins.difference_se < 0.01 * twins.score_se).all()
    assert answer["headline"] in html.unescape(Path(answer["report"]).read_text())
    assert Path(answer["figure"]).read_bytes().startswith(b"\x89PNG")
    assert json.loads(nnscale(*command)[1]) == answer
    assert nn.compare(
        frame, "y", sets={"a": ["top"], "b": ["all"]}, scale="none", rules="1-NN"
    ).rule.values.tolist() == [
        "b",
        "a",
    ]
    assert "at least two sets" in nnscale("compare", "t.parquet", "--target", "y", *sets[:2])[2]
    assert (
        "There is no column"
        in nnscale("compare", "t.parquet", "--target", "y", *sets[:2], "--set", "b=nope")[2]
    )


@pytest.mark.parametrize(("score", "sign"), [("rmse", 1), ("auc", -1)])
def test_each_set_has_its_own_best_model_in_any_score(score, sign):
    points, values = quantities(np.random.default_rng(0), 700)
    frame = frame_of(points, values if score == "rmse" else values > 0)
    result = nn.compare(frame, "y", sets={"rest": ["x1", "x2", "x3"], "all": ["x0", "x1", "x2"]}, score=score)
    assert result.rule.values.tolist() == ["all", "rest"]
    assert set(result.set_model.values) <= {"boosting", "best-NN"}
    assert sign * result.difference[1] > 4 * result.difference_se[1] > 0
    assert result.difference[1] == pytest.approx(float(result["score"][1] - result["score"][0]))
