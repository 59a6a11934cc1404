"""Each job through each of this package's interfaces. Answers have the same form as the peers'."""

import json
import sys

import numpy as np

import nnscale_dask as nn

from .cases import PROBLEM, STUDY_TARGET
from .files import table_path
from .inputs import LABELLED

NNSCALE = [sys.executable, "-c", "from nnscale_flows.cli import main; main()"]
SAMPLERS = {
    "edit": "EditedNearestNeighbors",
    "condense": "CondensedNearestNeighbors",
    "quantize": "VectorQuantizer",
}


def _cells(result):
    return {name: result[name].values.ravel() for name in ("n_samples", "error", "error_se")}


def _answer(result):
    return {"loss": result.score_value.values[0, 0, -1]}


def function(case, inputs):
    points, labels, queries = inputs[:3]
    match case.job:
        case "neighbors":
            return dict(zip(("distance", "row"), nn.kneighbors(points, queries, case.k), strict=True))
        case "density":
            return {"log_density": nn.parzen_log_density(points, queries, case.bandwidth)}
        case "window_vote":
            logs = nn.parzen_log_density(points, queries, case.bandwidth, labels=labels)
            return {"label": logs.argmax(axis=1)}
        case "curve":
            return _cells(
                nn.learning_curve(points, labels, score="rmse" if case.kind == "numbers" else "error")
            )
        case "answer":
            return _answer(nn.assess(table_path(case, inputs), "label"))
        case "suspects":
            return {"suspicion": nn.row_scores(points, labels, values=False).suspicion.values}
        case "picks":
            return {"picked": nn.pick_rows(points, labels, queries, case.n_picks)}
        case "study":
            problem = nn.problems.GaussianPair(**PROBLEM)
            return _cells(
                nn.simulate(problem, case.n_features, case.study_sizes, target_rse=STUDY_TARGET, rng=53)
            )
        case "read":
            return dict(
                zip(("points", "labels"), nn.read_table(table_path(case, inputs), "label"), strict=True)
            )


def estimator(case, inputs):
    points, labels, queries = inputs[:3]
    match case.job:
        case "neighbors":
            model = nn.KNeighborsClassifier(case.k).fit(
                points, np.arange(len(points)) % 2 if labels is None else labels
            )
            return dict(zip(("distance", "row"), model.kneighbors(queries), strict=True))
        case "density":
            return {"log_density": nn.ParzenDensity(case.bandwidth).fit(points).score_samples(queries)}
        case "ball":
            return {"log_density": nn.KNeighborsDensity(case.k).fit(points).score_samples(queries)}
        case "bandwidth":
            model = nn.ParzenDensity().fit(points)
            return {"bandwidth": model.bandwidth_, "log_density": model.score_samples(queries)}
        case "vote":
            return {"label": nn.KNeighborsClassifier(case.k).fit(points, labels).predict(queries)}
        case "mean":
            return {"prediction": nn.KNeighborsRegressor(case.k).fit(points, labels).predict(queries)}
        case "window_vote" | "pnn":
            model = (nn.PNNClassifier if case.job == "pnn" else nn.ParzenClassifier)(case.bandwidth)
            return {"label": model.fit(points, labels).predict(queries)}
        case _:
            kept, classes = getattr(nn, SAMPLERS[case.job])().fit_resample(points, labels)
            return {
                "kept": kept,
                "kept_label": classes,
                "label": classes[nn.kneighbors(kept, queries)[1][:, 0]],
            }


def plainest(case, inputs):
    return (function if "function" in case.runs else estimator)(case, inputs)


def on_cluster(case, inputs):
    import dask

    return dask.compute(plainest(case, inputs))[0]


def command(case, inputs, store, as_flow):
    path, queries = table_path(case, inputs), inputs.folder / "queries.npy"
    target = ["--target", "label"] * (case.file != "npy")
    if case.job == "study":
        spec = inputs.folder / "study.toml"
        problem = "".join(f", {name} = {value}" for name, value in PROBLEM.items())
        spec.write_text(
            f"n_features = [{case.n_features}]\nn_samples = {case.study_sizes}\ntarget_rse = {STUDY_TARGET}\n"
            f'seed = 53\nproblem = {{ name = "GaussianPair"{problem} }}\n'
        )
        words = ["simulate", spec]
    elif case.job == "curve":
        words = ["curve", path, *target, "--scale", "none", "--rules", "1-NN"]
    elif case.job == "answer":
        words = ["curve", path, *target]
        words += ["--pick", case.n_picks, "--picks", store.with_name("picks.csv")] * (case.n_picks > 0)
    elif case.job in LABELLED:
        words = ["predict", path, queries, "--labels", inputs.folder / "labels.npy"]
    else:
        words = ["neighbors" if case.job == "neighbors" else "density", path, queries, *target]
    words += ["-k", case.k] * (case.k > 1) + ["--bandwidth", case.bandwidth] * (case.bandwidth > 0)
    words += ["--reduce", case.job] * (case.job in SAMPLERS)
    return [*NNSCALE, *map(str, words), "-o", str(store), "--prefect" if as_flow else "--no-prefect"]


def stored_answer(case, inputs, store):
    import xarray as xr

    result = xr.open_zarr(store, chunks=None)
    if case.job in ("curve", "study"):
        return _cells(result)
    if case.job == "answer":
        return _answer(result)
    answer = {name: variable.values for name, variable in result.items()}
    if case.job == "bandwidth":
        answer["bandwidth"] = np.array(json.loads(result.attrs["bandwidth"]))
    # The store lacks the rows kept, so its labels are held to those that the estimator keeps.
    return estimator(case, inputs) | answer if case.job in SAMPLERS else answer
