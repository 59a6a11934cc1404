"""Gradient-boosted trees. docs/methods.md says why they are LightGBM's."""

import itertools
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy import special

from ...kernels.runtime.jit import Floats
from ..target import Output, Target
from .base import Learner, Lesson, for_all_classes, has_very_many_classes

_STAGES = (0.25, 0.5, 1)  # Of the rounds. Noisy tables do best with fewer.
_MOST_TREES, _FEWEST_ROUNDS, _MOST_ROUNDS = 600, 16, 80  # Each round grows a tree for each class.
_TOTAL_RATE, _HIGHEST_RATE = 12, 0.35  # Rate times rounds is a little above LightGBM's default of 10.
_ROWS_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES = 100, 12, 63
_SHARE_OF_FEATURES, _MOST_FEATURES_A_TREE = 0.7, 64
_BINS = 127


class Shape(NamedTuple):
    rounds: int
    rate: float
    leaves: int
    smallest_leaf: int
    share_of_features: float

    @classmethod
    def of(cls, n_rows: int, n_features: int, n_outputs: int) -> "Shape":
        rounds = int(np.clip(_MOST_TREES // n_outputs, _FEWEST_ROUNDS, _MOST_ROUNDS))
        share = min(_SHARE_OF_FEATURES, _MOST_FEATURES_A_TREE / n_features)
        return cls(
            rounds,
            min(_TOTAL_RATE / rounds, _HIGHEST_RATE),
            int(np.clip(n_rows // _ROWS_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES)),
            int(np.clip(n_rows // 50, 2, 10)),
            1.0
            if n_features <= 8
            else share,  # With few features, a tree that lacks one cannot make up for it.
        )

    @property
    def stops(self) -> list[int]:
        return [round(stage * self.rounds) for stage in _STAGES]


@cache
def _lightgbm() -> ModuleType | None:
    """On macOS it loads only if OpenMP is installed, which scikit-learn brings for itself."""
    try:
        import lightgbm
    except OSError:
        return None
    return lightgbm


def _by_lightgbm(
    lightgbm: ModuleType,
    points: Floats,
    values: Floats,
    queries: Floats,
    objective: str,
    shape: Shape,
    seed: int,
) -> Iterator[Floats]:
    settings = {
        "objective": objective,
        "num_class": int(values.max()) + 1 if objective == "multiclass" else 1,
        "learning_rate": shape.rate,
        "num_leaves": shape.leaves,
        "min_data_in_leaf": shape.smallest_leaf,
        "feature_fraction": shape.share_of_features,
        "lambda_l2": 1,
        "max_bin": _BINS,
        "bin_construct_sample_cnt": 20_000,
        "feature_pre_filter": False,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,  # Units already fill the cores.
        "verbosity": -1,
    }
    dataset = lightgbm.Dataset(points, values, params=settings)
    model = lightgbm.train(settings, dataset, shape.rounds, keep_training_booster=True)
    total = 0
    for start, stop in itertools.pairwise([0, *shape.stops]):
        if start < model.current_iteration():  # It stops early once no split is left.
            total = total + model.predict(queries, start, stop - start, raw_score=True, num_threads=1)
        yield np.asarray(total)


def _by_scikit_learn(
    points: Floats, values: Floats, queries: Floats, objective: str, shape: Shape, seed: int
) -> Iterator[Floats]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    settings = {
        "learning_rate": shape.rate,
        "max_iter": shape.rounds,
        "max_leaf_nodes": shape.leaves,
        "min_samples_leaf": shape.smallest_leaf,
        "max_features": shape.share_of_features,
        "l2_regularization": 1,
        "max_bins": _BINS,
        "early_stopping": False,
        "random_state": seed % 2**31,
    }
    with threadpool_limits(1, "openmp"):
        if loss := {"l1": "absolute_error", "l2": "squared_error"}.get(objective):
            stages = (
                HistGradientBoostingRegressor(loss, **settings).fit(points, values).staged_predict(queries)
            )
        else:
            stages = (
                HistGradientBoostingClassifier(**settings)
                .fit(points, values)
                .staged_decision_function(queries)
            )
        kept = [stage for count, stage in enumerate(stages, 1) if count in shape.stops]
    return (stage.ravel() if objective == "binary" else stage for stage in kept)


class Boosting(Learner):
    name = "boosting"
    title = "boosted trees"

    @property
    def settings(self) -> tuple[str, ...]:
        return ("stopped early", "stopped halfway", "in full")

    def fingerprint(self) -> str:
        return library.__version__ if (library := _lightgbm()) else "scikit-learn"

    def stages(self, lesson: Lesson, values: Floats, objective: str, n_outputs: int) -> Iterator[Floats]:
        """The trees' sums for the tested rows, after each stage."""
        points, queries = lesson.with_narrow_prose()
        job = (
            points,
            values,
            queries,
            objective,
            Shape.of(len(points), points.shape[1], n_outputs),
            lesson.seed,
        )
        return _by_lightgbm(library, *job) if (library := _lightgbm()) else _by_scikit_learn(*job)


class BoostedClasses(Boosting):
    task = "classes"

    def suits(self, target: Target) -> bool:
        return not has_very_many_classes(target)

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        present, classes = np.unique(lesson.target.values, return_inverse=True)
        objective, n_outputs = ("binary", 1) if len(present) == 2 else ("multiclass", len(present))
        for sums in self.stages(lesson, classes.astype(np.float64), objective, n_outputs):
            logits = np.column_stack([np.zeros(len(sums)), sums]) if objective == "binary" else sums
            yield Output(for_all_classes(special.softmax(logits, axis=1), present, lesson.target))


class BoostedNumbers(Boosting):
    task = "numbers"

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        """LightGBM keeps its targets in single precision, so they are standardised first."""
        values = lesson.target.values
        mean, spread = values.mean(), values.std()
        for sums in self.stages(lesson, (values - mean) / spread, ("l2", "l1")[lesson.score.exact_loss], 1):
            yield Output(mean + spread * sums)
