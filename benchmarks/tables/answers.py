"""Is the default answer that of a new case? Generated tables with a known truth, and the checks on real ones.

The truth of a table is the score, on many fresh cases, of the model that the answer names, trained on all of it
with the columns that a new case has. An answer holds if its 95% interval has that and it is not "cannot tell".
"""

import time
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn import metrics

import nnscale_dask as nn
from nnscale_dask.curves.learners import families_for
from nnscale_dask.curves.learners.base import Features, Lesson
from nnscale_dask.curves.scores import SCORES
from nnscale_dask.curves.target import TASKS
from nnscale_dask.diagnostics.large_input import assess_any
from nnscale_dask.specs.curve import AssessSpec

from ..harness import print_header, print_row
from .generated import CLEAN, DEPENDENT

ALARMS = {"groups", "order", "copies", "leak"}


def score_on(fresh, frame, answer, model, setting):
    """Of a built-in model that is trained on the frame."""
    columns = [name for name in fresh.columns if name.startswith("x")]
    points = np.vstack([frame[columns], fresh[columns]]).astype(float)
    if answer["data_check"]["scale"] == "standard":
        points /= np.where(np.ptp(points[: len(frame)], axis=0), points[: len(frame)].std(axis=0), 1)
    target, rows = TASKS[answer["task"]].of(np.append(frame.y, fresh.y)), np.arange(len(points))
    trained, tested = rows[: len(frame)], rows[len(frame) :]
    learner, score = families_for(target)[model], SCORES[answer["score"]].of(target)
    outputs = list(learner.predict(Lesson(Features(points), trained, tested, target.take(trained), score, 0)))
    predicted, truths = (
        outputs[learner.settings.index(setting)].values,
        target.values[tested],
    )
    if answer["score"] == "rmse":
        return metrics.root_mean_squared_error(truths, predicted)
    if answer["score"] == "balanced":  # At the best threshold.
        false, true, _ = metrics.roc_curve(truths, predicted[:, 1])
        return np.min(1 - true + false) / 2
    return np.mean(predicted.argmax(axis=1) != truths)


def trial(make, seed):
    """The answer, and whether it holds."""
    frame, fresh = make(np.random.default_rng(seed))
    answer = nn.assess(frame, "y", n_jobs=1).summary()
    truth = score_on(fresh, frame, answer, answer["model"], answer["models"][0]["setting"])
    holds = answer["score_low"] <= truth <= answer["score_high"]
    return answer, holds and answer["verdict"] != "cannot tell"


def alarms_of(table, target):
    """What the checks alone find, which takes a tenth of the time of an answer."""
    findings = assess_any(table, AssessSpec(target=target)).findings
    return sorted(f"{own.kind} ({type(own).__name__})" for own in findings if own.kind in ALARMS)


def _listed(alarms):
    return ", ".join(
        f"{kind} {count}" for kind, count in Counter(kind for own in alarms for kind in own).most_common()
    )


def coverage(kinds, seeds):
    print_header("tables", "hold", "cannot tell", "median width", "findings")
    for name, make in kinds.items():
        answers, holds = zip(*(trial(make, seed) for seed in seeds), strict=True)
        alarms = [[own["kind"] for own in answer["findings"] if own["kind"] in ALARMS] for answer in answers]
        n_declined = sum(answer["verdict"] == "cannot tell" for answer in answers)
        width = np.median([answer["score_high"] - answer["score_low"] for answer in answers])
        print_row(name, f"{sum(holds)} of {len(holds)}", str(n_declined), width, _listed(alarms))


def findings(kinds, seeds):
    print_header("tables", "with a finding", "findings")
    for name, make in kinds.items():
        alarms = [alarms_of(make(np.random.default_rng(seed))[0], "y") for seed in seeds]
        print_row(name, f"{sum(map(bool, alarms))} of {len(alarms)}", _listed(alarms))


def real_tables(listing):
    """Each line of the file has a table's path, a tab and its target."""
    print_header("table", "findings", "CPU seconds")
    for path, target in (line.split("\t") for line in Path(listing).read_text().splitlines()):
        start = time.process_time()
        alarms = alarms_of(path, target)
        print_row(Path(path).name, ", ".join(alarms), time.process_time() - start)


def main(
    n_seeds: int = 100,
    first_seed: int = 1000,
    only: str = "",
    checks_only: bool = False,
    tables: str | None = None,
):
    if tables:
        real_tables(tables)
        return
    kinds = {
        name: make
        for name, make in (DEPENDENT | CLEAN).items()
        if any(own in name for own in only.split("|"))
    }
    (findings if checks_only else coverage)(kinds, range(first_seed, first_seed + n_seeds))
