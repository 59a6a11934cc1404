"""The scores that an answer can be judged by. A new one is a file here, and an entry in SCORES."""

from ...interface import setting
from .base import Score
from .decisions import F1, Balanced, Error
from .likelihood import LogLoss
from .ranking import Auc, AveragePrecision
from .residuals import Mae, Rmse

SCORES: dict[str, type[Score]] = {
    score.name: score for score in (Error, Balanced, Auc, AveragePrecision, F1, LogLoss, Rmse, Mae)
}


def score_named(name: str) -> type[Score]:
    if name not in SCORES:
        raise ValueError(f"Unknown score {name!r}. Give {setting('score')} one of {', '.join(SCORES)}.")
    return SCORES[name]
