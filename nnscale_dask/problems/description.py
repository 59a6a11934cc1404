"""Problems as plain data, for specs and stores."""

import dataclasses
import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from functools import lru_cache

import cloudpickle
import numpy as np

from .. import problems
from .base import Floats, Problem, Targets

_BUILT_IN = {
    name: kind for name in problems.__all__ if dataclasses.is_dataclass(kind := getattr(problems, name))
}
_PROBE_SIZE = 64


def build_problem(description: Mapping[str, object]) -> Problem:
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


def describe_problem(problem: Problem) -> dict[str, object]:
    """The inverse of `build_problem`. Parameters are known for dataclasses only."""
    kind = type(problem)
    name = kind.__name__ if kind in _BUILT_IN.values() else f"{kind.__module__}:{kind.__qualname__}"
    description: dict[str, object] = {"name": name}
    if dataclasses.is_dataclass(problem):
        description |= {
            field.name: _plain(getattr(problem, field.name)) for field in dataclasses.fields(problem)
        }
    return description


def _plain(value: object) -> object:
    if isinstance(value, Problem):
        return describe_problem(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value if isinstance(value, int | float | str | None) else type(value).__name__


def is_users_module(name: str, path: str | None = None) -> bool:
    """Whether a module is neither installed nor part of Python. One that is not yet imported needs its `path`."""
    module = sys.modules.get(name)
    path = path or str(getattr(module, "__file__", None) or getattr(module, "__path__", ""))
    is_known = name.partition(".")[0] in (__name__.partition(".")[0], *sys.stdlib_module_names)
    return not is_known and "-packages" not in path


def is_users_own(kind: object) -> bool:
    """Whether a class or function comes from one of the user's modules."""
    return is_users_module(getattr(kind, "__module__", None) or "")


def send_by_value(kind: object) -> None:
    """A user's module then travels with its class or function, so workers need not have the file."""
    if is_users_own(kind) and (module := sys.modules.get(kind.__module__)):
        cloudpickle.register_pickle_by_value(module)


def pack_problem(problem: Problem) -> bytes:
    inner: object = problem
    while inner is not None:
        for kind in type(inner).__mro__:
            if issubclass(kind, Problem):
                send_by_value(kind)
        inner = getattr(inner, "problem", None)
    return cloudpickle.dumps(problem)


@lru_cache(maxsize=8)
def unpack_problem(packed: bytes) -> Problem:
    return cloudpickle.loads(packed)


def _checked_sample(problem: Problem, n_features: int) -> tuple[Floats, Targets]:
    name, noun = type(problem).__name__, "targets" if problem.is_regression else "classes"
    points, targets = problem.sample(np.random.default_rng(0), _PROBE_SIZE, n_features)
    if np.shape(points) != (_PROBE_SIZE, n_features) or np.shape(targets) != (_PROBE_SIZE,):
        raise ValueError(f"{name}.sample must return points (n_samples, n_features) and {noun} (n_samples,).")
    if not np.isfinite(points).all():
        raise ValueError(f"{name}.sample returned NaN or infinity.")
    if problem.is_regression:
        if np.asarray(targets).dtype.kind not in "biuf" or not np.isfinite(targets).all():
            raise ValueError(f"{name}.sample must return targets as finite numbers.")
    elif np.asarray(targets).dtype.kind not in "biu" or np.min(targets) < 0:
        raise ValueError(
            f"{name}.sample must return classes as integers 0, 1, ... For numbers, subclass RegressionProblem."
        )
    again = problem.sample(np.random.default_rng(0), _PROBE_SIZE, n_features)
    if not np.array_equal(points, again[0]) or (
        problem.is_regression and not np.array_equal(targets, again[1])
    ):
        raise ValueError(f"{name}.sample must take all its randomness from the rng it is given.")
    if problem.period and not 0 <= np.min(points) <= np.max(points) <= problem.period:
        raise ValueError(f"{name}.sample must stay within [0, period].")
    return points, targets


def _checked_posterior(problem: Problem, points: Floats) -> list[Floats]:
    name = type(problem).__name__
    if not problem.provides("posterior"):
        return []
    posterior = problem.posterior(points)
    if np.ndim(posterior) != 2 or len(posterior) != _PROBE_SIZE or not np.allclose(np.sum(posterior, 1), 1):
        raise ValueError(f"{name}.posterior must return (n_points, n_classes) with rows that sum to 1.")
    return [posterior]


def _checked_moments(problem: Problem, points: Floats) -> list[Floats]:
    name = type(problem).__name__
    if problem.provides("posterior"):
        raise ValueError(f"{name} has no classes. Replace its posterior by target_mean and target_variance.")
    if problem.provides("target_mean") != problem.provides("target_variance"):
        raise ValueError(f"{name} needs both target_mean and target_variance, or neither.")
    if not problem.provides("target_mean"):
        return []
    means, variances = problem.target_mean(points), problem.target_variance(points)
    if np.shape(means) != (_PROBE_SIZE,) or not np.isfinite(means).all():
        raise ValueError(f"{name}.target_mean must return one finite value per point.")
    if np.shape(variances) != (_PROBE_SIZE,) or not 0 <= np.min(variances) <= np.max(variances) < np.inf:
        raise ValueError(f"{name}.target_variance must return one finite value of 0 or more per point.")
    return [means, variances]


def fingerprint(problem: Problem, n_features: int) -> str:
    """Check a problem's methods on a seeded sample, and hash their answers to notice edited code."""
    points, targets = _checked_sample(problem, n_features)
    answers: list[Targets | float] = [points, targets, problem.period or 0]
    if problem.is_regression:
        # Differences show the noise beside a large offset.
        numbers = [np.diff(np.asarray(targets, float)), *_checked_moments(problem, points)]
        # Only mantissas are hashed, which do not tell a number from its double. Its logarithm's does.
        answers += [*numbers, *(np.log(np.max(np.abs(values)) or 1.0) for values in numbers)]
    else:
        answers += _checked_posterior(problem, points)
    if problem.provides("density"):
        answers.append(density := problem.density(points))
        if np.shape(density) != (_PROBE_SIZE,) or not np.min(density) >= 0:
            raise ValueError(
                f"{type(problem).__name__}.density must return one value of 0 or more per point."
            )
    # Half precision hides the last-digit differences between processors.
    rounded = (np.frexp(np.asarray(answer, float))[0].astype(np.float16) for answer in answers)
    return hashlib.sha256(b"".join(answer.tobytes() for answer in rounded)).hexdigest()[:16]
