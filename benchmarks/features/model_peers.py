"""The jobs that fit models, done with scikit-learn, LightGBM and cleanlab."""

import warnings

import numpy as np


def models(case):
    """A vote, a linear model and boosted trees; for prose, TF-IDF and the linear model."""
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    if case.kind == "prose":
        terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        return [make_pipeline(FunctionTransformer(np.ravel), terms, LogisticRegression(C=10))]
    if case.kind == "numbers":
        vote, linear, trees = KNeighborsRegressor, Ridge, LGBMRegressor
    else:
        vote, linear, trees = KNeighborsClassifier, LogisticRegression, LGBMClassifier
    scaled = (make_pipeline(StandardScaler(), model) for model in (vote(15), linear()))
    return [*scaled, trees(n_jobs=1, verbosity=-1)]


def loss(case, predicted, truth):
    return np.mean((predicted - truth) ** 2) ** 0.5 if case.kind == "numbers" else np.mean(predicted != truth)


def _smallest_margins(model, case, inputs):
    chances = np.sort(model.fit(inputs.points, inputs.labels).predict_proba(inputs.queries))
    return np.argsort(chances[:, -1] - chances[:, -2])[: case.n_picks]


def _losses(case, inputs, threads, shares):
    """(model, size): over five folds. Unlike learning_curve, it spends no time on scoring the trained rows."""
    from joblib import Parallel, delayed
    from sklearn.base import clone
    from threadpoolctl import threadpool_limits

    fold_of, candidates = np.arange(case.n_rows) % 5, models(case)

    def measure(model, share, fold):
        rows = np.flatnonzero(fold_of != fold)
        rows, tested = rows[: int(share * len(rows))], fold_of == fold
        fitted = clone(model).fit(inputs.points[rows], inputs.labels[rows])
        return loss(case, fitted.predict(inputs.points[tested]), inputs.labels[tested])

    fits = [delayed(measure)(own, share, fold) for own in candidates for share in shares for fold in range(5)]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        losses = Parallel(threads, prefer="threads")(fits)
    return np.reshape(losses, (len(candidates), len(shares), 5)).mean(axis=2)


def answer(name, case, inputs, threads):
    """Each model's curve at learning_curve's five sizes. It has no checks, interval, forecast or report."""
    at_full_size = _losses(case, inputs, threads, np.linspace(0.1, 1, 5))[:, -1]
    found = {"loss": at_full_size.min()}
    if case.n_picks:
        found["picked"] = _smallest_margins(models(case)[at_full_size.argmin()], case, inputs)
    return found


def picks(name, case, inputs, threads):
    """Margin sampling, by the best of the models."""
    best = _losses(case, inputs, threads, [1]).argmin()
    return {"picked": _smallest_margins(models(case)[best], case, inputs)}


def suspects(name, case, inputs, threads):
    from cleanlab.rank import get_label_quality_scores
    from sklearn.model_selection import cross_val_predict

    chances = cross_val_predict(models(case)[1], inputs.points, inputs.labels, method="predict_proba")
    return {"suspicion": -get_label_quality_scores(inputs.labels, chances)}
