"""What models really score on held-out rows, by plain scikit-learn and LightGBM. It shares no code with the scores."""

import lightgbm
import numpy as np
from sklearn import ensemble, linear_model, metrics, naive_bayes, tree
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_KS = (1, 5, 15, 31)
_LIGHTGBM = {"verbose": -1, "n_jobs": 1}
OWN_CLASSIFIERS = {
    "forest": ensemble.RandomForestClassifier(12, min_samples_leaf=2, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    "tree": tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    "bayes": naive_bayes.GaussianNB(var_smoothing=1e-3),
    "stumps": lightgbm.LGBMClassifier(n_estimators=25, max_depth=3, learning_rate=0.2, **_LIGHTGBM),
}
OWN_REGRESSORS = {
    "forest": ensemble.RandomForestRegressor(12, min_samples_leaf=2, max_features=0.5, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), linear_model.Ridge()),
    "tree": tree.DecisionTreeRegressor(min_samples_leaf=5, random_state=0),
    "stumps": lightgbm.LGBMRegressor(n_estimators=25, max_depth=3, learning_rate=0.2, **_LIGHTGBM),
}


def predicted(model, points, labels, queries, n_classes):
    """A chance for each class, or numbers if `n_classes` is None."""
    model.fit(points, labels)
    if n_classes is None:
        return model.predict(queries)
    chances = np.zeros((len(queries), n_classes))
    chances[:, model.classes_] = model.predict_proba(queries)
    return chances


def by_neighbors(points, labels, queries, n_classes, ks=_KS):
    nearest = labels[NearestNeighbors(n_neighbors=max(ks)).fit(points).kneighbors(queries)[1]]
    if n_classes is None:
        return [nearest[:, :k].mean(axis=1) for k in ks]
    shares = np.bincount(labels, minlength=n_classes) / len(labels)
    return [(np.eye(n_classes)[nearest[:, :k].T].sum(axis=0) + shares / 2) / (k + 0.5) for k in ks]


def ordinary_models(n_classes, *, with_trees):
    """With k-NN, the best of these is the truth for the best family."""
    if n_classes is None:
        return [
            make_pipeline(StandardScaler(), linear_model.RidgeCV()),
            ensemble.ExtraTreesRegressor(50, max_features=0.5, random_state=0),
            lightgbm.LGBMRegressor(**_LIGHTGBM),
            lightgbm.LGBMRegressor(objective="l1", **_LIGHTGBM),
        ]
    trees = [ensemble.ExtraTreesClassifier(random_state=0), lightgbm.LGBMClassifier(**_LIGHTGBM)]
    return [make_pipeline(StandardScaler(), linear_model.LogisticRegression()), *(trees if with_trees else ())]


def _at_thresholds(score, is_positive, chances, thresholds):
    is_named = chances >= thresholds[:, None]
    if score == "f1":
        return (is_named != is_positive).sum(axis=1) / (is_named.sum(axis=1) + is_positive.sum())
    return ((~is_named[:, is_positive]).mean(axis=1) + is_named[:, ~is_positive].mean(axis=1)) / 2


def _balanced_error(labels, guesses):
    counts = np.bincount(labels)
    return np.mean(np.bincount(labels, guesses != labels)[counts > 0] / counts[counts > 0])


def _losses(score, labels, output, rows):
    """On these rows: one loss, or one for each way to turn chances into a class. Of two classes, 1 is positive."""
    truth, own = labels[rows], output[rows]
    match score:
        case "rmse":
            return [np.mean((own - truth) ** 2)]
        case "mae":
            return [np.mean(abs(own - truth))]
        case "error":
            return [np.mean(own.argmax(axis=1) != truth)]
        case "log-loss":
            return [-np.mean(np.log(own[np.arange(len(own)), truth].clip(np.finfo(float).eps)))]
        case "auc":
            return [1 - metrics.roc_auc_score(truth, own[:, 1])]
        case "average-precision":
            return [1 - metrics.average_precision_score(truth, own[:, 1])]
    if output.shape[1] == 2:
        thresholds = np.quantile(output[labels == 1, 1], np.linspace(0, 0.95, 39) ** 1.5)
        return _at_thresholds(score, truth == 1, own[:, 1], thresholds)
    shares = np.bincount(labels, minlength=output.shape[1]).clip(1)
    return [_balanced_error(truth, np.argmax(own / shares**power, axis=1)) for power in (0, 0.5, 1)]


def by_half(score, labels, outputs):
    """The losses of every model and threshold on each half of the held-out rows, as (half, candidate)."""
    order = np.argsort(labels, kind="stable") if labels.dtype.kind == "i" else np.arange(len(labels))
    halves = order[::2], order[1::2]
    return np.array([np.concatenate([_losses(score, labels, own, rows) for own in outputs]) for rows in halves])


def least_loss(score, losses):
    """Each half is scored with the other's choice, so that choosing flatters nothing."""
    loss = losses[[0, 1], losses.argmin(axis=1)[::-1]].mean()
    return np.sqrt(loss) if score == "rmse" else loss
