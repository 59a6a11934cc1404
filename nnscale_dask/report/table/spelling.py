"""How a score's figures and a model's name are written."""

import math

from ...curves.learners import FAMILIES
from ...curves.scores.base import Score
from ...forecasting.answer import Answer, Range
from ..numbers import percent, points, significant


def spelt(score: type[Score], value: float) -> str:
    if score.units == "percent":
        return percent(value)
    return f"{value:.3f}" if score.units == "fraction" else significant(value)


def with_range(score: type[Score], figure: Range) -> str:
    value, low, high = (spelt(score, own) for own in figure)
    return value if math.isnan(figure.low) else f"{value} ({low} to {high})"


def change(score: type[Score], difference: float) -> str:
    return points(difference) if score.units == "percent" else spelt(score, difference)


def with_unit(score: type[Score], difference: float) -> str:
    return f"{points(difference)} points" if score.units == "percent" else spelt(score, difference)


def an(score: type[Score]) -> str:
    """RMSE, MAE and F1 are read letter by letter."""
    return f"{'an' if score.title[0] in 'aeiouAFMR' else 'a'} {score.title}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def title_of(name: str, setting: str = "") -> str:
    """A vote or a user's model goes by its own name."""
    title = next((own.title for own in FAMILIES if own.name == name), name)
    return f"{title} ({setting})" if setting.startswith("k = ") and title != name else title


def unit_of(answer: Answer) -> str:
    return "group" if answer.left_out == "groups" else "row"
