"""Trials of fitted models: the measurements of a task's samples, and what its models score with more rows."""

import itertools
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import xarray as xr
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from nnscale_dask.curves.arrays import measurement_of_arrays
from nnscale_dask.curves.learners import families_for
from nnscale_dask.curves.learners.base import Features, Lesson
from nnscale_dask.curves.learners.boosting import BoostedClasses
from nnscale_dask.curves.scores import SCORES
from nnscale_dask.curves.target import Classes, Numbers
from nnscale_dask.specs.curve import AssessSpec

from . import corpus, intents, model_tasks, truths
from .model_tasks import Task

BEST, OWN = "best", "own:model"
_MOST_TRAINED, _MOST_HELD_OUT, _HELD_OUT_SHARE = 12_000, 5000, 0.3
_FEWEST_ROWS, _FEWEST_GROUPS, _FEWEST_RARE, _MOST_SAMPLED = 80, 20, 6, 4000
_OTHER_SCORES = ("balanced", "log-loss", "f1", "average-precision")
_N_GENERATED, _N_WEAKER, _N_TWINS = 25, 7, 24
# To save time. Most have very many classes or features.
_LEFT_OUT = ["MplsStops", "countymurders", "hiva", "mnist5k", "fashion_pca50", "photo_pixels", "tate_medium"]
_MADE_RARE = (
    "letter",
    "diamonds",
    "bikeshare",
    "storms",
    "adult",
    "grid_stability",
    "casp",
    "pendigits",
    "nlswork",
    "TV16",
    "NOxEmissions",
)


class Sample(NamedTuple):
    """As the measurement gives it, so that the forecast's inputs can change without new fits."""

    growth: float
    curve: xr.Dataset
    smaller: xr.Dataset | None


class Record(NamedTuple):
    source: str  # "real", "derived" or "generated".
    table: str
    is_embedding: bool
    rarest_share: float
    tail_share: float  # Of the best model's squared error, on the worst 1% of the held-out rows.
    sizes: np.ndarray  # Of the truths, the whole first.
    truths: dict[tuple[str, str], np.ndarray]  # By model and score.
    samples: list[Sample]
    key: tuple[str, str, int] | None = None


def _scores(rng, task):
    """The plain error, the default score, and one or two others."""
    if task.has_numbers:
        return ["rmse", "mae"]
    target = Classes(task.labels, np.arange(task.labels.max() + 1))
    others = ["auc", rng.choice(_OTHER_SCORES)] if target.n_strata == 2 else [rng.choice(_OTHER_SCORES[:2])]
    return list(dict.fromkeys(["error", target.default_score, *map(str, others)]))


def _measured(task, spec, own_model, fitted):
    """`fitted` keeps the receipts of a sample's fits, which serve every score but the MAE."""
    measurement = measurement_of_arrays(task.points, task.labels, task.groups, spec, {OWN: own_model})
    n_exact = len(measurement.plan.tasks)
    receipts = [own.measure(*own.inputs) for own in measurement.plan.tasks]
    for own in measurement.tasks[n_exact:]:
        packed_learner, fit = own.measure.args
        learner = pickle.loads(packed_learner)
        key = learner.title, learner.settings, fit, learner.title == "boosted trees" and spec.score == "mae"
        if key not in fitted:
            fitted[key] = own.measure(*own.inputs)
        receipts.append(fitted[key])
    curve, smaller = measurement.measured(receipts)
    return curve.assign_attrs(spec=spec.model_dump_json()), smaller


def _samples(task, growth, scores, own_model):
    """For the best family by each score, and for a user's model by the first and last, if there is one."""
    n_owners = len(np.unique(task.groups)) if task.groups is not None else len(task.labels)
    counts = np.bincount(task.labels) if not task.has_numbers else np.full(2, n_owners)
    if (
        len(task.labels) < _FEWEST_ROWS
        or n_owners < _FEWEST_GROUPS
        or np.sort(counts)[-2:].min() < _FEWEST_RARE
    ):
        return
    if len(counts) < 2 or (not task.has_numbers and np.count_nonzero(counts) > n_owners / 2):
        return
    wanted = [(None, score) for score in scores]
    if own_model is not None:
        wanted += [(OWN, scores[0]), (OWN, scores[-1])]
    fitted = {}
    for model, score in wanted:
        positive = 1 if SCORES[score].has_positive else None
        spec = AssessSpec(model=model, score=score, positive=positive, n_samples=[n_owners - 1])
        yield Sample(growth, *_measured(task, spec, own_model, fitted))


def _outputs(trained, tested, own_model, is_real):
    """Each model's predictions for the held-out rows. A named family is its own truth."""
    n_classes = None if trained.has_numbers else max(trained.labels.max(), tested.labels.max()) + 1
    target = Numbers(trained.labels) if n_classes is None else Classes(trained.labels, np.arange(n_classes))
    features = Features(np.vstack([trained.points, tested.points]))
    rows = np.split(np.arange(len(features.points)), [len(trained.points)])
    job = trained.points, trained.labels, tested.points, n_classes
    outputs = {}
    for name, learner in families_for(target).items():
        scores = ["rmse", "mae"] if n_classes is None and name == "boosting" else [target.default_score]
        lessons = [Lesson(features, *rows, target, SCORES[score](), 0) for score in scores]
        outputs[name] = [own.values for lesson in lessons for own in learner.predict(lesson)]
    if is_real:
        models = truths.ordinary_models(n_classes, with_trees=not trained.is_embedding)
        outputs[BEST] = [*truths.by_neighbors(*job), *(truths.predicted(own, *job) for own in models)]
    if n_classes is None:
        outputs["1-NN"] = truths.by_neighbors(*job, ks=[1])
    if own_model is not None:
        outputs[OWN] = [truths.predicted(clone(own_model), *job)]
    return outputs


def _truths(outputs, labels, scores):
    """Only real tables pay for ordinary models. Elsewhere the best of the families stands in."""
    found = {}
    for score in scores:
        losses = {name: truths.by_half(score, labels, own) for name, own in outputs.items()}
        losses.setdefault(BEST, np.hstack([own for name, own in losses.items() if name != OWN]))
        found |= {(name, score): truths.least_loss(score, own) for name, own in losses.items()}
    return found


def _tail_share(outputs, labels):
    squares = np.sort(min(((own - labels) ** 2 for own in itertools.chain(*outputs.values())), key=np.sum))
    return squares[-len(squares) // 100 :].sum() / squares.sum()


def _tidied(task):
    """Neighbours get standardised columns, and of two classes the rarer is 1."""
    if not task.is_embedding:
        task = task._replace(points=corpus.standardised(task.points))
    if task.has_numbers:
        return task
    _, labels, counts = np.unique(task.labels, return_inverse=True, return_counts=True)
    return task._replace(labels=np.argsort(np.argsort(-counts))[labels])


def record_of(rng, source, table, task, growths):
    """Samples are disjoint while the rows last, and lie within the rows that train the truth."""
    task, is_real = _tidied(task), source == "real"
    owners = (
        np.arange(len(task.labels)) if task.groups is None else np.unique(task.groups, return_inverse=True)[1]
    )
    ranks = rng.permutation(owners.max() + 1)[owners]
    rows_each = len(owners) / (owners.max() + 1)
    n_held_out = int(min(_HELD_OUT_SHARE * len(owners), _MOST_HELD_OUT) / rows_each)
    whole = min(owners.max() + 1 - n_held_out, int(_MOST_TRAINED / rows_each))
    tested, scores = task.take(ranks > owners.max() - n_held_out), _scores(rng, task)
    own_models = truths.OWN_REGRESSORS if task.has_numbers else truths.OWN_CLASSIFIERS
    own_model = own_models["pipeline" if task.is_embedding else rng.choice(list(own_models))]
    is_many = not task.has_numbers and task.labels.max() > 10
    if is_many or (not is_real and rng.random() < 0.6):
        own_model = None
    samples, start = [], 0
    for growth in growths:
        size = int(min(whole / growth, _MOST_SAMPLED / rows_each))
        sample = task.take(((ranks - start) % whole < size) & (ranks < whole))
        samples += _samples(sample, growth, scores, own_model if not start else None)
        start += size
    if not samples:
        return None
    sizes = whole // np.array([1, 4, 8] if is_real else [1, 3])
    outputs = [_outputs(task.take(ranks < size), tested, own_model, is_real) for size in sizes]
    found = [_truths(own, tested.labels, scores) for own in outputs]
    return Record(
        source,
        table,
        task.is_embedding,
        np.nan if task.has_numbers else np.bincount(task.labels).min() / len(task.labels),
        _tail_share(outputs[0], tested.labels) if task.has_numbers else np.nan,
        sizes,
        {key: np.array([own.get(key, np.nan) for own in found]) for key in found[0]},
        samples,
    )


def all_keys():
    """Of every task that trains or scores the forecast."""
    return [
        *(("classes", name, 0) for name in corpus.RECIPES.index if name not in _LEFT_OUT),
        *(("numbers", name, 0) for name in corpus.NUMBER_RECIPES.index),
        *(("rare", name, 0) for name in _MADE_RARE),
        *(("intents", name, number) for name in intents.NAMES for number in range(4)),
        *(("weaker", "clinc150", number) for number in range(_N_WEAKER)),
        *(("twins", f"twins {number}", 0) for number in range(_N_TWINS)),
        *(("generated", "", number) for number in range(_N_GENERATED)),
        *(("generated-numbers", "", number) for number in range(_N_GENERATED // 2)),
    ]


def _task(rng, kind, name, number, intents_folder):
    """Its source, and itself."""
    if kind.startswith("generated"):
        return "generated", model_tasks.generated(rng, kind == "generated-numbers")
    if kind == "twins":
        return "generated", model_tasks.clusters(rng, rng.uniform(0.05, 0.45))
    if kind == "numbers":
        return "real", Task(*corpus.load_numbers(name))
    if kind in ("intents", "weaker"):
        task = Task(*intents.load(name, intents_folder), is_embedding=True)
        if kind == "weaker":
            return "derived", model_tasks.weaker_embedding(rng, task)
        return "real", model_tasks.with_some_classes(rng, task, 25 + 10 * number) if number else task
    task = Task(*corpus.load(name))
    return "real", model_tasks.with_a_rare_class(rng, task) if kind == "rare" else task


def of_key(key, intents_folder=None):
    """A key is a kind of task, a table's name and a number. None if the task has too little to learn from."""
    kind, name, number = key
    rng = np.random.default_rng([3, number, *f"{kind} {name}".encode()])
    source, task = _task(rng, kind, name, number, intents_folder)
    if not np.ptp(task.labels):
        return None
    if source != "real":
        growths = np.exp([rng.uniform(1.8, 3.6), rng.uniform(0.7, 2.2)])
    elif name and not corpus.fold_of(name):
        growths = [8, 8, 8]
    else:
        growths = [8, 8, 32]
    # Among embeddings of many classes trees are far behind, and they would take nearly all the time.
    treeless = mock.patch.object(BoostedClasses, "suits", return_value=False)
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
        treeless if task.is_embedding else nullcontext(),
    ):
        return record_of(rng, source, name, task, growths)


def _kept(folder, intents_folder, key):
    path = folder / f"{'_'.join(map(str, key))}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(of_key(key, intents_folder)))
    record = pickle.loads(path.read_bytes())
    return record and record._replace(key=key)


def gather(keys, folder, intents_folder):
    """Each task's record is kept in `folder`, so that an interrupted run goes on."""
    folder.mkdir(exist_ok=True)
    with ProcessPoolExecutor() as pool:
        return [record for record in pool.map(partial(_kept, folder, intents_folder), keys) if record]
