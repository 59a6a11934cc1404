"""A table's answer as a figure."""

from typing import BinaryIO

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...forecasting.answer import Answer
from ..svg import COLOURS, count
from .series import axis_titles, of_the_answer
from .wording import Wording

_LINES = {"solid": "-", "dashed": "--", "dotted": ":"}


def save_answer(answer: Answer, file: BinaryIO, kind: str) -> None:
    """`kind` is a format of Matplotlib's."""
    figure = Figure((5.5, 4), layout="constrained")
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
    ax.set(xscale="log", xlabel=across, ylabel=up, title=Wording(answer).headline)
    ax.xaxis.set_major_formatter(lambda value, _: count(value))
    ax.xaxis.set_minor_formatter("")
    if answer.score.units == "percent":
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    figure.savefig(file, dpi=150, format=kind)
