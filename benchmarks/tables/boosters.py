"""Three libraries of boosted trees with the settings of the built-in model. It needs xgboost-cpu."""

import time

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from nnscale_dask.curves.learners.boosting import Shape

from ..forecasting import corpus
from ..harness import print_header, print_row

TABLES = ("phoneme", "spambase", "mlc_churn", "bikeshare", "casp", "adult")
_BINS = 127


def _models(shape):
    from xgboost import XGBClassifier

    rounds, rate, leaves, smallest_leaf, share = shape
    common = {"n_estimators": rounds, "learning_rate": rate, "colsample_bytree": share, "reg_lambda": 1}
    common |= {"max_bin": _BINS, "n_jobs": 1}
    return {
        "LightGBM": LGBMClassifier(num_leaves=leaves, min_child_samples=smallest_leaf, verbose=-1, **common),
        "xgboost-cpu": XGBClassifier(max_leaves=leaves, max_depth=0, grow_policy="lossguide", **common),
        "scikit-learn": HistGradientBoostingClassifier(
            learning_rate=rate,
            max_iter=rounds,
            max_leaf_nodes=leaves,
            min_samples_leaf=smallest_leaf,
            max_features=share,
            l2_regularization=1,
            max_bins=_BINS,
            early_stopping=False,
            random_state=0,
        ),
    }


def compare(tables=TABLES):
    """A fit and its predictions, on an eighth and on seven tenths of at most 12,000 rows."""
    seconds, errors = {}, {}
    for table in tables:
        points, labels = (own[:12_000] for own in corpus.load(table))
        tested = slice(int(0.7 * len(labels)), None)
        n_outputs = labels.max() + 1 if labels.max() > 1 else 1
        for size in (len(labels) // 8, tested.start):
            for name, model in _models(Shape.of(size, points.shape[1], n_outputs)).items():
                with threadpool_limits(1):
                    start = time.process_time()
                    accuracy = model.fit(points[:size], labels[:size]).score(points[tested], labels[tested])
                seconds.setdefault(name, []).append(time.process_time() - start)
                errors.setdefault(name, []).append(100 * (1 - accuracy))
    print_header("library", "CPU time over LightGBM's", "mean error, %")
    for name, own in seconds.items():
        ratio = np.exp(np.mean(np.log(np.divide(own, seconds["LightGBM"]))))
        print_row(name, ratio, f"{np.mean(errors[name]):.2f}")
    print()
