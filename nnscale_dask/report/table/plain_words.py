"""What a score's value means, for a reader who has never heard of the score."""

import math

from ...forecasting.answer import Answer
from ..numbers import significant

_CASES = {"rows": "new cases", "groups": "cases from a new group", "periods": "later cases"}
_SCALES = (100, 1000, 10_000, 100_000)


def _so_many(rate: float) -> str:
    """Out of the smallest round number that makes it more than one."""
    scale = next((scale for scale in _SCALES if rate * scale >= 1.5), _SCALES[-1])
    count = round(rate * scale)
    return f"about {count} in {scale:,}" if count else "almost no"


def in_plain_words(answer: Answer, value: float) -> str:
    """It follows the model's name in a sentence."""
    cases, positive = _CASES[answer.left_out], f'"{answer.positive}"'.replace("\n", " ")
    match answer.score_name:
        case "error":
            return f"is wrong on {_so_many(value)} {cases}"
        case "balanced":
            return f"is wrong on {_so_many(value)} {cases}, counting each class equally"
        case "auc":
            return f"ranks {_so_many(1 - value)} pairs of {cases}, one of each class, the wrong way round"
        case "average-precision":
            return (
                f"is wrong on {_so_many(1 - value)} {cases} that it flags as {positive}, "
                "averaged over short and long lists"
            )
        case "f1":
            return (
                f"earns about {100 * value:.0f} marks of 100 for finding {positive} among {cases} "
                "without false alarms"
            )
        case "log-loss":
            return f"typically gives the true class of {cases} a chance of about {math.exp(-value):.0%}"
        case "rmse":
            return f"is typically off by about {significant(value, 2)} on {cases}, counting large misses more"
        case "mae":
            return f"is off by about {significant(value, 2)} on average on {cases}"
    raise TypeError(f"The score {answer.score_name} has no words in report/table/plain_words.py.")
