"""A study's arguments, as Python callers give them, made into its job."""

from collections.abc import Mapping

import numpy as np

from ..jobs.study import Study
from ..paths import Location
from ..problems.base import Problem
from ..specs.base import validated
from ..specs.study import StudySpec
from .arguments import seed_from, split_rules


def _as_list(axis: object) -> list[object]:
    return list(np.atleast_1d(np.asarray(axis)).tolist())


def study_job(arguments: Mapping[str, object], store: Location | None = None) -> Study:
    """The keys are those of a spec, and `rng`. The problem and the rules may be objects."""
    values, problem, estimators = dict(arguments), arguments.get("problem"), None
    if isinstance(problem, Problem):
        values["problem"] = {}
    if "rules" in values:
        values["rules"], estimators = split_rules(values["rules"])
    if "rng" in values:
        values.setdefault("seed", seed_from(values.pop("rng")))  # type: ignore[arg-type]
    for axis in values.keys() & {"n_features", "n_samples"}:
        values[axis] = _as_list(values[axis])
    sweep = values.get("sweep") or {}
    if not isinstance(sweep, Mapping):
        raise ValueError(f"sweep must be a dict such as {{'mu': [0.5, 1]}}, but got {sweep!r}.")
    values["sweep"] = {name: _as_list(axis) for name, axis in sweep.items()}
    own_problem = problem if isinstance(problem, Problem) else None
    return Study(validated(StudySpec, values), store, own_problem, estimators)
