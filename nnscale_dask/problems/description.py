"""Problems as plain data, for specs and stores."""

import dataclasses
import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from .. import problems
from .base import Problem

_BUILT_IN = {
    name: kind for name in problems.__all__ if dataclasses.is_dataclass(kind := getattr(problems, name))
}
_PROBE_SIZE = 64


def build_problem(description: Mapping[str, Any]) -> Problem:
    """The problem that `name` (built in, or `module:Class`) and its parameters describe."""
    parameters = {
        key: build_problem(value) if key == "problem" and isinstance(value, Mapping) else value
        for key, value in description.items()
    }
    name = str(parameters.pop("name", ""))
    if ":" in name:
        try:
            kind = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"Cannot import the problem {name}: {error}. Put its module beside the spec."
            ) from None
    elif not (kind := _BUILT_IN.get(name)):
        raise ValueError(
            f"Unknown problem name {name!r}. Use one of {', '.join(_BUILT_IN)}, or module:Class."
        )
    if not (isinstance(kind, type) and issubclass(kind, Problem)):
        raise ValueError(f"{name} is not a subclass of nnscale_dask.problems.Problem.")
    try:
        return kind(**parameters)
    except TypeError:
        known = ", ".join(inspect.signature(kind).parameters) or "none"
        raise ValueError(
            f"{name} cannot take {parameters}; check their names and types. Its parameters are: {known}."
        ) from None


def describe_problem(problem: Problem) -> dict[str, Any]:
    """The inverse of `build_problem`. Parameters are known for dataclasses only."""
    kind = type(problem)
    name = kind.__name__ if kind in _BUILT_IN.values() else f"{kind.__module__}:{kind.__qualname__}"
    fields: tuple[dataclasses.Field[Any], ...] = (
        dataclasses.fields(problem) if dataclasses.is_dataclass(problem) else ()
    )
    return {"name": name} | {field.name: _plain(getattr(problem, field.name)) for field in fields}


def _plain(value: Any) -> Any:
    if isinstance(value, Problem):
        return describe_problem(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value if isinstance(value, int | float | str | None) else type(value).__name__


def is_users_own(kind: object) -> bool:
    """Whether a class or function comes from a module that is neither installed nor part of Python."""
    name = getattr(kind, "__module__", None) or ""
    package, path = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None) or ""
    return package not in (__name__.partition(".")[0], *sys.stdlib_module_names) and "-packages" not in path


def send_by_value(kind: object) -> None:
    """A user's module then travels with its class or function, so workers need not have the file."""
    if is_users_own(kind) and (module := sys.modules.get(kind.__module__)):
        cloudpickle.register_pickle_by_value(module)


def pack_problem(problem: Problem) -> bytes:
    inner: Any = problem
    while inner is not None:
        for kind in type(inner).__mro__:
            if issubclass(kind, Problem):
                send_by_value(kind)
        inner = getattr(inner, "problem", None)
    return cloudpickle.dumps(problem)


@lru_cache(maxsize=8)
def unpack_problem(packed: bytes) -> Problem:
    return cloudpickle.loads(packed)


def fingerprint(problem: Problem, n_features: int) -> str:
    """Check a problem's methods on a seeded sample, and hash their answers to notice edited code."""
    name = type(problem).__name__
    points, classes = problem.sample(np.random.default_rng(0), _PROBE_SIZE, n_features)
    if np.shape(points) != (_PROBE_SIZE, n_features) or np.shape(classes) != (_PROBE_SIZE,):
        raise ValueError(
            f"{name}.sample must return points (n_samples, n_features) and classes (n_samples,)."
        )
    if not np.array_equal(points, problem.sample(np.random.default_rng(0), _PROBE_SIZE, n_features)[0]):
        raise ValueError(f"{name}.sample must take all its randomness from the rng it is given.")
    if not np.isfinite(points).all():
        raise ValueError(f"{name}.sample returned NaN or infinity.")
    if np.asarray(classes).dtype.kind not in "biu" or np.min(classes) < 0:
        raise ValueError(f"{name}.sample must return classes as integers 0, 1, ...")
    if problem.period and not 0 <= np.min(points) <= np.max(points) <= problem.period:
        raise ValueError(f"{name}.sample must stay within [0, period].")
    answers: list[Any] = [points, classes, problem.period or 0]
    if problem.provides("posterior"):
        answers.append(posterior := problem.posterior(points))
        if (
            np.ndim(posterior) != 2
            or len(posterior) != _PROBE_SIZE
            or not np.allclose(np.sum(posterior, 1), 1)
        ):
            raise ValueError(f"{name}.posterior must return (n_points, n_classes) with rows that sum to 1.")
    if problem.provides("density"):
        answers.append(density := problem.density(points))
        if np.shape(density) != (_PROBE_SIZE,) or not np.min(density) >= 0:
            raise ValueError(f"{name}.density must return one value of 0 or more per point.")
    # Half precision hides the last-digit differences between processors.
    rounded = (np.frexp(np.asarray(answer, float))[0].astype(np.float16) for answer in answers)
    return hashlib.sha256(b"".join(answer.tobytes() for answer in rounded)).hexdigest()[:16]
