"""A table's answer as a figure."""

import textwrap
from typing import BinaryIO

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...forecasting.answer import Answer
from ..figures import COLUMN_INCHES, journal_style
from ..svg import COLOURS, count
from .series import axis_titles, of_the_answer
from .wording import Wording

_HEIGHT_INCHES, _TITLE_LETTERS = 3.2, 42
_LINES = {"solid": "-", "dashed": "--", "dotted": ":"}


def _figure(answer: Answer) -> Figure:
    figure = Figure((COLUMN_INCHES, _HEIGHT_INCHES), layout="constrained")
    ax = figure.add_subplot()
    for series in of_the_answer(answer):
        sizes, values, low, high = series.columns()
        colour = "grey" if series.style is None else COLOURS[series.style % len(COLOURS)]
        label = series.label.replace("$", r"\$").lstrip("_") or None
        if series.kind == "band":
            ax.fill_between(sizes, low, high, color=colour, alpha=0.15, lw=0, label=label)
        elif series.kind in _LINES:
            ax.plot(sizes, values, _LINES[series.kind], color=colour, lw=1.4, label=label)
        else:
            ax.plot(sizes, values, "o", color=colour, markersize=4, label=label)
            ax.vlines(sizes, low, high, color=colour, lw=1)
    across, up = axis_titles(answer)
    ax.set(
        xscale="log", xlabel=across, ylabel=up, title=textwrap.fill(Wording(answer).headline, _TITLE_LETTERS)
    )
    ax.xaxis.set_major_formatter(lambda value, _: count(value))
    ax.xaxis.set_minor_formatter("")
    if answer.score.units == "percent":
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


def save_answer(answer: Answer, file: BinaryIO, kind: str) -> None:
    """`kind` is a format of Matplotlib's."""
    with journal_style():
        _figure(answer).savefig(file, format=kind)
