"""A table's answer as a figure."""

import textwrap
from collections.abc import Sequence
from typing import BinaryIO

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from ...forecasting.answer import Answer
from ..figures import COLUMN_INCHES, journal_style
from ..svg import COLOURS, Series, count
from .series import axis_titles, of_the_answer
from .wording import INTERVALS, Wording

_HEIGHT_INCHES, _TITLE_LETTERS = 3.2, 42
_NOTE_POINTS, _NOTE_LETTERS, _NOTE_INCHES = 6, 70, 0.105  # The last is the height of a line.
_LINES = {"solid": "-", "dashed": "--", "dotted": ":"}


def _figure(answer: Answer, drawn: Sequence[Series], title: str, notes: Sequence[str]) -> Figure:
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_LETTERS)]
    heights = _HEIGHT_INCHES, _NOTE_INCHES * (len(lines) + 1)
    figure = Figure((COLUMN_INCHES, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    panel, foot = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    foot.text(0.03, 0.5, "\n".join(lines), size=_NOTE_POINTS, va="center", parse_math=False)
    ax = panel.add_subplot()
    for series in drawn:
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
    ax.set(xscale="log", xlabel=across, ylabel=up)
    ax.set_title(textwrap.fill(title, _TITLE_LETTERS), parse_math=False)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(lambda value, _: count(value))
    ax.xaxis.set_minor_formatter("")
    if answer.score.units == "percent":
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    panel.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


def save_series(
    answer: Answer, drawn: Sequence[Series], title: str, notes: Sequence[str], file: BinaryIO, kind: str
) -> None:
    """`answer` gives the axes, and `kind` is a format of Matplotlib's."""
    with journal_style():
        _figure(answer, drawn, title, notes).savefig(file, format=kind)


def save_answer(answer: Answer, file: BinaryIO, kind: str) -> None:
    wording = Wording(answer)
    notes = [wording.today(answer.lead), *wording.naive(), wording.trust(), INTERVALS]
    save_series(answer, of_the_answer(answer), wording.headline, notes, file, kind)
