"""What the answer's picture shows, for the page and for the figure beside it."""

import math
from collections.abc import Sequence

import numpy as np

from ...forecasting.answer import Answer, Point
from ..svg import Series
from .spelling import capitalised, spelt, title_of, unit_of

_SPAN = 9  # The measured curves go back by this factor in size. Smaller sizes would flatten the forecast.


def axis_titles(answer: Answer) -> tuple[str, str]:
    better = "higher" if answer.score.is_higher_better else "lower"
    return f"Labelled {unit_of(answer)}s", f"{capitalised(answer.score.title)} ({better} is better)"


def measured(points: Sequence[Point], style: int, label: str, *, has_bars: bool = True) -> list[Series]:
    sizes, (values, low, high) = (
        [own.n_samples for own in points],
        np.reshape([own.score for own in points], (-1, 3)).T,
    )
    bars = (low, high) if has_bars else ()
    return [Series("solid", sizes, values, style), Series("filled", sizes, values, style, label, *bars)]


def near_today(answer: Answer, points: Sequence[Point]) -> list[Point]:
    return [point for point in points if point.n_samples * _SPAN >= answer.n_trained]


def of_the_answer(answer: Answer) -> list[Series]:
    """The measured curves, the forecast and the target."""
    lead, series = answer.lead, []
    for style, own in enumerate(answer.tried):
        series += measured(near_today(answer, own.curve), style, title_of(own.name), has_bars=own is lead)
    if answer.has_forecast:
        sizes, (values, low, high) = (
            [own.n_samples for own in lead.forecast],
            np.transpose([own.score for own in lead.forecast]),
        )
        series += [
            Series("band", sizes, math.nan, 0, "forecast's range", low, high),
            Series("dashed", sizes, values, 0, "forecast"),
        ]
    if answer.need:
        all_sizes = np.concatenate([np.ravel(own.x) for own in series])
        series.append(
            Series(
                "dotted",
                [all_sizes.min(), all_sizes.max()],
                answer.need.target,
                None,
                f"target, {spelt(answer.score, answer.need.target)}",
            )
        )
    return series
