"""The charts and tables of a table's page."""

import math
from collections.abc import Callable

from ...forecasting.answer import Answer
from ..numbers import percent
from ..svg import Axis, Series, chart, count, in_groups, plain, rate
from .series import axis_titles, measured, of_the_answer
from .spelling import spelt, title_of, with_range
from .wording import INTERVALS, Wording, forecast_table

_MOST_CLASSES = 30


def _tick_speller(answer: Answer) -> Callable[[float], str]:
    return rate if answer.score.units == "percent" else count if answer.constant >= 1000 else plain


def chart_of(answer: Answer, series: list[Series]) -> object:
    across, up = axis_titles(answer)
    height = Axis(up, _tick_speller(answer), is_log=False, from_zero=answer.score.units == "percent")
    return chart("", Axis(across, count), height, series)


def _curve_chart(answer: Answer, places: list[int]) -> object:
    rules, (across, up) = [answer.rules[at] for at in places], axis_titles(answer)
    series = [
        one for style, rule in enumerate(rules) for one in measured(rule.curve, style, title_of(rule.name))
    ]
    # A perfect score has no logarithm.
    is_log = not answer.score.is_higher_better and all(
        own.score.value > 1e-6 for rule in rules for own in rule.curve
    )
    return chart("", Axis(across, count), Axis(up, _tick_speller(answer), is_log), series)


def _class_table(answer: Answer) -> list[dict[str, str]]:
    """The worst first."""
    tested = sorted((own for own in answer.classes if not math.isnan(own.error)), key=lambda own: -own.error)
    return [
        {"class": own.name, "rows": f"{own.n_rows:,}", "missed": percent(own.error)}
        for own in tested[:_MOST_CLASSES]
    ]


def contents(answer: Answer) -> dict[str, object]:
    score, wording = answer.score, Wording(answer)
    return {
        "answer": answer,
        "wording": wording,
        "intervals": INTERVALS,
        "headline": wording.headline,
        "answer_charts": [one for one in [chart_of(answer, of_the_answer(answer))] if one],
        "curve_charts": [
            one for rules in in_groups(len(answer.rules)) if (one := _curve_chart(answer, rules))
        ],
        "families": [
            {
                "model": title_of(own.name),
                "setting": own.setting,
                score.title: with_range(score, own.score),
            }
            for own in answer.families
        ],
        "class_errors": _class_table(answer),
        "back_tests": [
            {
                "rule": rule.name,
                "forecast": with_range(score, rule.back_test.forecast),
                "measured": spelt(score, rule.score.value),
                "interval": "held" if rule.back_test.has_held else "missed",
            }
            for rule in answer.rules
            if rule.back_test
        ],
        "forecast": forecast_table(answer),
    }
