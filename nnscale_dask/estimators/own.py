"""A user's estimator as a rule: loaded, seeded and fitted, and fingerprinted so that an edit is noticed."""

import hashlib
import inspect
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Protocol, Self, TypeVar

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier

from ..kernels.runtime.jit import Floats
from ..problems.description import is_users_own, send_by_value
from ..rules import OwnRule
from .own_code import code_digest

_LONGEST_DESCRIPTION = 200


Label = TypeVar("Label", bound=np.generic)


class Model(Protocol):
    """A classifier or a regressor."""

    def fit(self, X: Floats, y: np.ndarray) -> Self: ...

    def predict(self, X: Floats) -> np.ndarray: ...


Classifier = Model


def description(source: object) -> str:
    """What a spec says of an object that was passed in Python."""
    text = getattr(source, "__qualname__", None) or repr(source).partition(" at 0x")[0]
    return f"<{' '.join(text.split())[:_LONGEST_DESCRIPTION]}>"


def _is_estimator(source: object) -> bool:
    return hasattr(source, "fit") and hasattr(source, "predict") and not isinstance(source, type)


def load(rule: OwnRule, given: object = None) -> OwnRule:
    """With its source: the `given` object, or else what its name imports."""
    if given is None and rule.name.startswith("<"):
        raise ValueError(f"The rule {rule.name} was an object in Python. Pass it again, or as module:name.")
    try:
        source = pkgutil.resolve_name(rule.name) if given is None else given
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"Cannot import the rule {rule.name}: {error}. Put its module beside the spec, or in the working folder."
        ) from None
    if not (_is_estimator(source) or callable(source)):
        raise ValueError(
            f"The rule {rule.name} must be a model with fit and predict, or a function of "
            "(n_samples, n_features) that makes one."
        )
    send_by_value(source if inspect.isfunction(source) or isinstance(source, type) else type(source))
    return OwnRule(rule.name, source)


def unfitted(rule: OwnRule, n_samples: int, n_features: int) -> Model:
    source = rule.source
    try:
        if isinstance(source, type):
            source = source()
        elif callable(source) and not _is_estimator(source):
            source = source(n_samples, n_features)
    except TypeError as error:
        raise ValueError(
            f"The rule {rule.name} cannot make a model: {error}. "
            "A function must take (n_samples, n_features), and a class nothing."
        ) from error
    if not _is_estimator(source):
        raise ValueError(f"The rule {rule.name} must make a model with fit and predict, not {source!r:.60}.")
    return clone(source, safe=False)


def seeded(estimator: Model, seed: int) -> Model:
    """Each `random_state` that is unset gets a seed of its own. Our estimators keep to one thread."""
    inner = estimator.get_params().values() if isinstance(estimator, BaseEstimator) else ()
    for number, part in enumerate([estimator, *inner]):
        if hasattr(part, "random_state") and part.random_state is None:
            part.random_state = (seed + number) % 2**32
        if type(part).__module__.startswith("nnscale_dask.") and hasattr(part, "n_jobs"):
            part.n_jobs = 1
    return estimator


def _answers(estimator: Model, points: Floats, targets: np.ndarray, queries: Floats, name: str) -> np.ndarray:
    try:
        with sklearn.config_context(assume_finite=True):
            estimator.fit(points, targets)
            return np.asarray(estimator.predict(queries))
    except Exception as error:
        raise ValueError(
            f"The rule {name} failed on {len(points):,} rows of {points.shape[1]} features: "
            f"{str(error).rstrip('.')}. Change its settings, or the sizes."
        ) from error


def fit_and_predict(
    estimator: Model, points: Floats, labels: NDArray[Label], queries: Floats, name: str
) -> NDArray[Label]:
    """A class for each query. Many estimators refuse a set of one class, and there it is the only answer."""
    if (labels == labels[0]).all():
        return np.full(len(queries), labels[0])
    answers = _answers(estimator, points, labels, queries, name)
    if answers.size != len(queries) or not np.isin(answers, np.unique(labels)).all():
        raise ValueError(f"The rule {name} must predict one of the classes that it was given, for each row.")
    return answers.astype(labels.dtype).ravel()


def fit_and_predict_numbers(
    estimator: Model, points: Floats, targets: Floats, queries: Floats, name: str
) -> Floats:
    """A number for each query."""
    if isinstance(estimator, BaseEstimator) and is_classifier(estimator):
        raise ValueError(f"The rule {name} is a classifier, and the target is a number. Use a regressor.")
    answers = _answers(estimator, points, targets, queries, name)
    if answers.size != len(queries) or answers.dtype.kind not in "biuf" or not np.isfinite(answers).all():
        raise ValueError(f"The rule {name} must predict one finite number for each row.")
    return answers.astype(float).ravel()


def _code_of(kind: object) -> Iterator[str]:
    yield f"{getattr(kind, '__qualname__', '')}"
    if is_users_own(kind):
        send_by_value(kind)
        with suppress(OSError, TypeError):  # As at a prompt, which keeps no source.
            yield inspect.getsource(kind)  # type: ignore[arg-type]


def _settings_of(value: object) -> Iterator[str]:
    if isinstance(value, type) or inspect.isroutine(value):
        yield from _code_of(value)
    elif isinstance(value, Mapping):
        yield from _settings_of(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple | np.ndarray):
        for entry in value.tolist() if isinstance(value, np.ndarray) and value.ndim else value:
            yield from _settings_of(entry)
    elif isinstance(value, set):  # As its repr, whose order would differ between processes.
        yield "{" + ", ".join(sorted(map(repr, value))) + "}"
    elif hasattr(value, "get_params"):
        yield from _code_of(type(value))
        defaults = inspect.signature(type(value).__init__).parameters
        for key, setting in value.get_params(deep=False).items():
            # Without defaults, a release that adds a parameter changes nothing.
            if key not in defaults or repr(setting) != repr(defaults[key].default):
                yield from _settings_of((key, setting))
    elif hasattr(value, "fit"):
        yield from _code_of(type(value))
        yield from _settings_of(vars(value))
    else:
        yield repr(value).partition(" at 0x")[0]


def settings_fingerprint(rule: OwnRule, shapes: Iterable[tuple[int, int]]) -> str:
    """A hash of the classes and settings of the model that the rule makes at each (n_samples, n_features)."""
    made = [unfitted(rule, *shape) for shape in shapes]
    return hashlib.sha256("\n".join(_settings_of(made)).encode()).hexdigest()[:16]


def code_fingerprint(rule: OwnRule) -> str:
    """A hash of all the user's own code that the rule can reach; empty if there is none."""
    return code_digest(clone(rule.source, safe=False) if _is_estimator(rule.source) else rule.source)


def fingerprint(rule: OwnRule, shapes: Iterable[tuple[int, int]]) -> str:
    """Both hashes in one. Take it before any fit, which may fill caches in the user's code."""
    return code_fingerprint(rule) + settings_fingerprint(rule, shapes)
