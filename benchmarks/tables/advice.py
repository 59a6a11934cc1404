"""Real tables are cut to an eighth, and the first advice is carried out and scored on the other rows."""

import numpy as np
import pandas as pd

import nnscale_dask as nn
from nnscale_dask.curves.fits import named_model
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes, vote_losses

from ..forecasting import corpus
from ..harness import print_header, print_row

MOST_FEATURES = 300


def _score(losses, labels, score):
    return pd.Series(losses).groupby(labels).mean().mean() if score == "balanced" else losses.mean()


def real_gain(action, answer, points, labels, n_own):
    """New rows come from the second eighth, or wherever the class has some. The rest are the test."""
    own, tested = np.arange(n_own), np.arange(2 * n_own, len(labels))
    if answer["data_check"]["scale"] == "standard":
        points = points / np.where(points[own].std(axis=0) > 0, points[own].std(axis=0), 1)

    def error(rows=own, k=1, columns=slice(None), given=labels):
        votes = NeighborVotes(k, Space(), np.arange(labels.max() + 1))
        (shares,) = votes.apply(points[rows][:, columns], [given[rows]], points[tested][:, columns])
        return _score(vote_losses(shares, labels[tested], k), labels[tested], answer["score"])

    match action["kind"]:
        case "more-rows":
            after = error(np.arange(2 * n_own))
        case "more-of-class":
            extra = (n_own + np.flatnonzero(labels[n_own:] == int(action["name"])))[: action["count"]]
            tested = np.setdiff1d(tested, extra)
            after = error(np.append(own, extra))
        case "larger-k":
            after = error(k=action["k"])
        case "fewer-features":
            after = error(columns=[int(name[1:]) for name in action["columns"]])
        case "recheck-labels":
            scores, mended = nn.row_scores(points[own], labels[own], values=False), labels.copy()
            suspects = np.argsort(-scores.suspicion.values)[: action["count"]]
            mended[suspects] = scores.suggested.values[suspects]
            after = error(given=mended)
        case _:
            model = named_model("boosting", answer["score"]).fit(points[own], labels[own])
            after = _score(model.predict(points[tested]) != labels[tested], labels[tested], answer["score"])
    return error() - after


def main(folds: tuple[int, ...] = (0, 3, 4)):
    """On these folds of the forecast's corpus. Folds 1 and 2 chose the allowances."""
    print_header("table", "rows", "first advice", "said", "low", "high", "gained")
    held = []
    for name in (name for name in corpus.RECIPES.index if corpus.fold_of(name) in folds):
        points, labels = corpus.load(name)
        n_own = len(labels) // 8
        if points.shape[1] > MOST_FEATURES:
            continue
        frame = pd.DataFrame(points[:n_own]).add_prefix("x")
        answer = nn.assess(frame.assign(y=labels[:n_own]), "y", independent=True, keep=list(frame)).summary()
        for action in answer["actions"][:1]:
            gain = real_gain(action, answer, points, labels, n_own)
            held.append(action["gain_low"] <= gain <= action["gain_high"])
            said = (100 * action[key] for key in ("gain", "gain_low", "gain_high"))
            print_row(name, n_own, action["kind"], *said, 100 * gain)
    print(f"\nThe gain was within its interval on {sum(held)} of {len(held)} tables.")
