"""The geometry of the page's charts, which parts.html turns into SVG.

Positions are percentages of the plot, so a chart fills any width while its text and markers keep
their size. A Matplotlib picture would shrink its labels on a phone, and take far longer to draw.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The Okabe-Ito colours, less yellow; markers differ too, for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_GREY = "#5b6470"
_MARGIN = 0.05
_TICK_GAP = 11  # Percent. Labels this far apart clear each other on a phone.
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
Kind = Literal["band", "wide", "solid", "dashed", "dotted", "filled", "hollow"]


def signed(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")


def plain(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return signed(f"{value:.4g}")
    digits, _, power = f"{value:.2e}".partition("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}·"
    return signed(factor) + "10" + str(int(power)).translate(_SUPERSCRIPTS)


def count(value: float) -> str:
    """Millions are powers of ten, since M is the name of the axis."""
    return f"{value:g}" if value < 1e3 else f"{value / 1e3:g}k" if value < 1e6 else plain(value)


def rate(value: float) -> str:
    return f"{100 * value:.4g}%"


class Series(NamedTuple):
    """Markers have bars from `low` to `high`, and a band fills that range. `style` None is grey."""

    kind: Kind
    x: ArrayLike
    y: ArrayLike
    style: int | None = None
    label: str = ""
    low: ArrayLike = np.nan
    high: ArrayLike = np.nan
    sets_range: bool = True
    shift: float = 0  # Percent to the right, to part markers that share an x.

    def columns(self) -> np.ndarray:
        return np.array(np.broadcast_arrays(self.x, self.y, self.low, self.high), float).reshape(4, -1)


@dataclass(frozen=True)
class Axis:
    title: str
    spell: Callable[[float], str] = plain
    is_log: bool = True
    ticks: Sequence[float] = ()
    from_zero: bool = False


class _Scale:
    def __init__(self, axis: Axis, values: np.ndarray) -> None:
        self._axis = axis
        values = values[np.isfinite(values) & (values > 0 if axis.is_log else True)]
        self.is_empty = not values.size
        values = self._straight(np.append(values, axis.ticks) if values.size else np.ones(1))
        low, high = 0.0 if axis.from_zero else values.min(), values.max()
        least = 0.4 if axis.is_log else 0.2 * abs(high) or 0.01
        margin = max(_MARGIN * (high - low), (least - (high - low)) / 2)
        self._low, self._high = low - margin * (not axis.from_zero), high + margin

    def _straight(self, values: np.ndarray) -> np.ndarray:
        return np.log10(np.maximum(values, 1e-300)) if self._axis.is_log else values

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.clip(100 * (self._straight(values) - self._low) / (self._high - self._low), -1e3, 1e3)

    def _round_values(self) -> np.ndarray:
        span = self._high - self._low
        if self._axis.is_log and span > 0.6:
            powers = np.arange(np.floor(self._low), self._high)
            factors = (1,) if span > 2.4 else (1, 2, 5) if span > 1 else (1, 1.5, 2, 3, 5, 7)
            return np.outer(10 ** powers[powers % np.ceil(span / 8) == 0], factors).ravel()
        low, high = (10**end if self._axis.is_log else end for end in (self._low, self._high))
        least = (high - low) / 7
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        step = steps[steps >= least][0]
        return step * np.arange(np.ceil(low / step), high / step) + 0.0

    def ticks(self) -> Iterator[tuple[float, str]]:
        values = np.array(self._axis.ticks, float) if len(self._axis.ticks) else self._round_values()
        last = -np.inf
        for value, position in zip(values.tolist(), self(values).tolist(), strict=True):
            if 0 <= position <= 100 and position - last >= _TICK_GAP:
                last = position
                yield round(position, 2), self._axis.spell(float(f"{value:.12g}"))


def _path(x: np.ndarray, y: np.ndarray) -> str:
    known = np.isfinite(x + y)
    x, y = x[known], y[known]
    if len(x) == 1:  # A line through one point would not be drawn.
        x, y = x + np.array([-3, 3]), np.repeat(y, 2)
    return "M" * bool(len(x)) + " ".join(f"{a:.2f},{b:.2f}" for a, b in zip(x, y, strict=True))


def _look(kind: Kind, style: int | None) -> dict[str, Any]:
    number = (style or 0) % len(COLOURS)
    return {"kind": kind, "colour": _GREY if style is None else COLOURS[number], "marker": number}


def _shape(series: Series, across: _Scale, up: _Scale) -> dict[str, Any]:
    values = series.columns()
    x, (y, low, high) = across(values[0]) + series.shift, 100 - up(values[1:])
    shape = _look(series.kind, series.style) | {"path": "", "points": []}
    if series.kind == "band":
        return shape | {"path": _path(np.append(x, x[::-1]), np.append(low, high[::-1]))}
    if series.kind not in ("filled", "hollow"):
        return shape | {"path": _path(x, y)}
    shown = (y >= 0) & (y <= 100)
    bars = np.array([x, low, high])[:, shown & np.isfinite(low + high)].T
    return shape | {
        "path": "".join(f"M{a - 0.6:.2f},{b:.2f}h1.2m-.6,0V{c:.2f}m-.6,0h1.2" for a, b, c in bars),
        "points": np.array([x, y])[:, shown].T.round(2).tolist(),
    }


def markers(
    x: ArrayLike,
    values: ArrayLike,
    is_filled: ArrayLike,
    style: int,
    label: str,
    otherwise: str,
    shift: float = 0,
) -> list[Series]:
    """`values` holds estimates, lows and highs. `otherwise` says what a hollow marker means."""
    (y, *bars), (other, *other_bars) = (
        np.where(is_filled, values, np.nan),
        np.where(is_filled, np.nan, values),
    )
    if not np.isfinite(y).any():
        otherwise = f"{label}, {otherwise}"
    return [
        Series("hollow", x, other, style, otherwise, *other_bars)._replace(shift=shift),
        Series("filled", x, y, style, label, *bars)._replace(shift=shift),
    ]


def _legend(drawn: Sequence[Series]) -> list[dict[str, Any]]:
    """A label that several colours share is keyed in grey, after the others."""
    styles: dict[tuple[str, Kind], set[int | None]] = {}
    for series in drawn:
        if series.label:
            styles.setdefault((series.label, series.kind), set()).add(series.style)
    keys = [
        _look(kind, next(iter(used)) if len(used) == 1 else None) | {"label": label}
        for (label, kind), used in styles.items()
    ]
    return sorted(keys, key=lambda key: (key["kind"] != "filled", key["colour"] == _GREY))


def chart(title: str, x: Axis, y: Axis, series: Sequence[Series]) -> dict[str, Any] | None:
    """None if there is no marker to draw."""
    drawn = [one for one in series if np.isfinite(one.columns()[1:]).any()]
    if not any(one.kind in ("filled", "hollow") for one in drawn):
        return None
    values = np.hstack([one.columns() for one in drawn if one.sets_range])
    values = values[:, np.isfinite(values[1:]).any(axis=0)]
    # A very long bar runs off the chart, so that it does not flatten everything else.
    if y.is_log:
        values[2] = np.maximum(values[2], values[1] / 10)
    elif not y.from_zero:
        reach = np.fmax.reduce(abs(values[1]))
        values[2:] = np.clip(values[2:], values[1] - reach, values[1] + reach)
    across, up = _Scale(x, values[0]), _Scale(y, values[1:].ravel())
    if up.is_empty:
        return None
    return {
        "title": title,
        "x_title": x.title,
        "y_title": y.title,
        "x_ticks": list(across.ticks()),
        "y_ticks": [(round(100 - position, 2), text) for position, text in up.ticks()],
        "shapes": [_shape(one, across, up) for one in drawn],
        "legend": _legend(drawn),
    }


def in_groups(n_series: int) -> list[list[int]]:
    """Even groups, each small enough that no colour repeats in a chart."""
    return [part.tolist() for part in np.array_split(np.arange(n_series), -(-n_series // len(COLOURS)))]
