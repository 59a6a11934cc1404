"""Learning curves as figures."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, BinaryIO

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from ..law.sweeps import sweep_as_rules, tidied
from ..schema import CURVE
from .svg import COLOURS, signed

_MOST_PANELS = 40
_MARKERS = "osD^vP*Xph<"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def each_curve(dataset: xr.Dataset) -> Iterator[tuple[str, xr.Dataset, dict[str, Any]]]:
    """The label, data and plot style of every rule and dimension."""
    dataset = dataset.expand_dims([dim for dim in CURVE if dim not in dataset.dims])
    styles = zip(cycle(COLOURS), cycle(_MARKERS))
    for rule, n_features in np.ndindex(*(dataset.sizes[dim] for dim in CURVE)):
        row = dataset.isel(rule=rule, n_features=n_features)
        parts = [row.rule.item()] * (dataset.sizes["rule"] > 1 or dataset.sizes["n_features"] == 1)
        parts += [f"n = {row.n_features.item()}"] * (dataset.sizes["n_features"] > 1)
        colour, marker = next(styles)
        yield (
            ", ".join(parts).replace("$", r"\$").lstrip("_"),
            row,
            {"color": colour, "marker": marker, "markersize": 4.5},
        )


def _draw(ax: Axes, label: str, row: xr.Dataset, style: dict[str, Any], shows_excess: bool) -> None:
    sizes, limit = row.n_samples.values, row.error_limit.item() if shows_excess else 0.0
    values = row.error.values - limit
    errors = (row.excess_se if shows_excess and "excess_se" in row else row.error_se).values
    if "exponent" in row and np.isfinite(row.exponent):
        label += signed(f": exponent {row.exponent.item():.2f}")
        label += "" if row.follows_law else " (law not confirmed)"
    elif "slope" in row and np.isfinite(row.slope):
        label += signed(f": last slope {row.slope.item():.2f}")
    joined = "none" if "error_fit" in row else "-"
    ax.errorbar(
        sizes, np.where(values > 0, values, np.nan), 2 * errors, ls=joined, capsize=3, label=label, **style
    )
    if (values < 0).any():
        ax.errorbar(sizes, np.where(values < 0, -values, np.nan), 2 * errors, ls="none", mfc="white", **style)
    colour = style["color"]
    if "error_fit" in row:
        ax.plot(sizes, abs(row.error_fit.values - limit), color=colour, lw=1.4)
    if "error_exact" in row:
        ax.plot(sizes, abs(row.error_exact.values - limit), color=colour, lw=3.5, alpha=0.2)
    if "forecast_error" in row:
        ax.plot(row.forecast_samples, row.forecast_error, "--", color=colour, lw=1.4)
        ax.fill_between(
            row.forecast_samples,
            row.forecast_error_low,
            row.forecast_error_high,
            color=colour,
            alpha=0.15,
            lw=0,
        )
    if shows_excess and "exponent_theory" in row and np.isfinite(values).any():
        last = np.flatnonzero(np.isfinite(values))[-1]
        near = sizes[(sizes >= sizes[last] / 1000) & (sizes <= sizes[last])]
        ax.plot(
            near,
            abs(values[last]) * (near / sizes[last]) ** row.exponent_theory.item(),
            ":",
            color=colour,
            lw=1.2,
        )


def plot_curve(curve: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw every curve on log-log axes, with bars of two standard errors, fits and theory.

    Where the limit is known it shows the excess over it, as the paper's Figure 2 does; a hollow
    marker is a negative excess.
    """
    ax, curve = axes_or_new(ax), sweep_as_rules(tidied(curve.compute()))
    is_balanced = curve.attrs.get("score") == "balanced" and "balanced_error" in curve
    if is_balanced:  # As its forecast is.
        curve = curve.assign(error=curve.balanced_error, error_se=curve.balanced_error_se)
    shows_excess = "error_limit" in curve and bool(curve.error_limit.notnull().all())
    for label, row, style in each_curve(curve):
        _draw(ax, label, row, style, shows_excess)
    has_size = any(np.any(np.asarray(line.get_ydata(), float) > 0) for line in ax.lines)
    ax.set(
        xscale="log",
        xlabel="Training groups" if curve.attrs.get("left_out") == "groups" else "Reference samples, M",
    )
    ax.set(
        yscale="log" if has_size else "linear", ylabel="Error above its limit" if shows_excess else "Error"
    )
    if is_balanced:
        ax.set(ylabel="Balanced error")
    if has_size and not shows_excess:
        ax.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 3, 5, 7) if np.divide(*ax.get_ylim()) > 0.03 else (1,))
        )
        ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
        ax.yaxis.set_minor_formatter("")
    ax.grid(alpha=0.25)
    keys = {
        "error_fit": Line2D([], [], color="grey", lw=1.4, label="fit"),
        "error_exact": Line2D([], [], color="grey", lw=3.5, alpha=0.3, label="exact"),
        "exponent_theory": Line2D([], [], color="grey", ls=":", label="theoretical slope"),
        "forecast_error": Line2D([], [], color="grey", ls="--", label="forecast, with its 90% interval"),
    }
    shown = [line for name, line in keys.items() if name in curve and curve[name].notnull().any()]
    handles = ax.get_legend_handles_labels()[0] + shown
    # Below the axes, where it covers no data.
    ax.legend(
        handles=handles,
        fontsize="small",
        frameon=False,
        ncols=2,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
    )
    return ax


def save_curves(curve: xr.Dataset, file: BinaryIO, kind: str) -> None:
    """One panel per rule. `kind` is a format of Matplotlib's."""
    if curve.sizes["n_features"] > 1:  # Otherwise the sweep's curves share a panel.
        curve = sweep_as_rules(curve)
    if "times_the_rows" in curve:  # Sets of features share a panel.
        figure = Figure((7, 6), layout="constrained")
        plot_curve(curve, figure.add_subplot())
        figure.savefig(file, dpi=120, format=kind)
        return
    n_rules = min(curve.sizes["rule"], _MOST_PANELS)
    n_columns = min(n_rules, 2)
    n_rows = -(-n_rules // n_columns)
    figure = Figure((7 * n_columns, 6 * n_rows), layout="constrained")
    for index, rule in enumerate(curve.rule.values[:n_rules]):
        plot_curve(curve.isel(rule=[index]), figure.add_subplot(n_rows, n_columns, index + 1)).set_title(rule)
    figure.savefig(file, dpi=120, format=kind)
