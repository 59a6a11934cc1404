"""Learning curves as figures, in a style that journals accept."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import cycle
from typing import BinaryIO, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from ..forecasting.network import CALIBRATED_LEVEL
from ..forecasting.stored import as_current, score_of
from ..kernels.runtime.jit import Floats
from ..law.extrapolation import by_law, has_own_law
from ..law.given_curve import UNKNOWN_DIMENSION
from ..law.measurements import FitSettings, is_percentage, limit_of, scalar
from ..law.power_law import is_fit, up_to_date
from ..law.sweeps import each_row, labelled, sweep_as_rules
from .svg import COLOURS, signed

COLUMN_INCHES = 3.25  # ICML's column, which is among the narrowest.
_PANEL_INCHES = 2.6  # High, without its legend.
_DPI = 300
_OVERHANG_INCHES = 0.3  # By which a legend may be wider than its axes.
_LEGEND_POINTS_AN_INCH, _SMALLEST_POINTS = 2.2, 6.5  # A narrow panel then has room for two columns.
_MOST_PANELS = 40
_MOST_PIXELS = 8000  # A figure of many panels is saved more coarsely.
_MARKERS = "osD^vP*Xph<"
_AHEAD = 10  # Times its largest size, to which a fit's law is drawn.
_FORECAST = f"forecast, {CALIBRATED_LEVEL:.0%} interval"
_KEYS = {
    "fit": partial(Line2D, lw=1.1),
    "exact": partial(Line2D, lw=3, alpha=0.25),
    "theoretical slope": partial(Line2D, ls=":", lw=1),
    "limit": partial(Line2D, ls="-.", lw=0.8),
    _FORECAST: partial(Line2D, ls="--", lw=1.1),
}


class _Look(NamedTuple):
    label: str
    colour: str
    marker: str


def _truetype() -> AbstractContextManager[None]:
    """Matplotlib's default is Type 3, which publishers refuse."""
    return mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42})


@contextmanager
def journal_style() -> Iterator[None]:
    """A context in which figures get text for a column of `COLUMN_INCHES`, and are saved with TrueType fonts."""
    with _truetype(), mpl.rc_context({"font.size": 8, "axes.titlesize": "medium", "savefig.dpi": _DPI}):
        yield


def _save_with_truetype(figure: Figure, fname: object, **options: object) -> None:
    # PdfPages embeds its fonts when it is closed, and the pages must have been drawn for the same type.
    with nullcontext() if isinstance(fname, PdfPages) else _truetype():
        type(figure).savefig(figure, fname, **options)  # type: ignore[arg-type]


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes, or new ones a column wide. Their figure's `savefig` then embeds TrueType fonts."""
    if ax is None:
        from matplotlib import pyplot

        with journal_style():
            ax = pyplot.subplots(figsize=(COLUMN_INCHES, _PANEL_INCHES), dpi=150, layout="constrained")[1]
    figure = _figure_of(ax)
    # Matplotlib reads the type from its global settings at the time of saving, and those are the user's.
    figure.savefig = partial(_save_with_truetype, figure)  # type: ignore[method-assign]
    return ax


def _figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def _each_curve(dataset: xr.Dataset) -> Iterator[tuple[xr.Dataset, _Look]]:
    has_rules, has_dimensions = (dataset.sizes.get(dim, 1) > 1 for dim in ("rule", "n_features"))
    for (_, row), colour, marker in zip(each_row(dataset), cycle(COLOURS), cycle(_MARKERS), strict=False):
        parts = [str(row.rule.item())] if has_rules or not has_dimensions else []
        if has_dimensions and row.n_features != UNKNOWN_DIMENSION:
            parts.append(f"n = {row.n_features.item()}")
        label = ", ".join(parts).replace("$", r"\$").lstrip("_")
        yield row, _Look(label + signed(_finding(row)), colour, marker)


def _finding(row: xr.Dataset) -> str:
    if np.isfinite(exponent := scalar(row, "exponent", np.nan)):
        is_tested = np.isfinite(
            scalar(row, "exponent_theory", np.nan if row.n_features == UNKNOWN_DIMENSION else 0)
        )
        doubt = " (law not confirmed)" if is_tested and not row.follows_law else ""
        return f": exponent {exponent:.2f}{doubt}"
    slope = scalar(row, "slope", np.nan)
    return f": last slope {slope:.2f}" if np.isfinite(slope) else ""


def _held_limit(row: xr.Dataset) -> float:
    """The limit that was known or given; NaN if it was fitted, or there is none."""
    limit = limit_of(row, FitSettings.of(row))
    return np.nan if limit is None else limit


def _add_line(ax: Axes, key: str, sizes: Floats, values: Floats, colour: str) -> None:
    if np.isfinite(values).any():
        ax.add_line(_KEYS[key](sizes, values, color=colour, gid=key))


def _draw_measured(ax: Axes, row: xr.Dataset, look: _Look, base: float | None) -> None:
    sizes, values = row.n_samples.values, row.error.values - (base or 0)
    is_excess = "excess_se" in row and base == scalar(row, "error_limit", np.nan)
    errors = 2 * (row.excess_se if is_excess else row.error_se).values
    bars = partial(ax.errorbar, color=look.colour, marker=look.marker, markersize=3, lw=1, capsize=2)
    joined = "none" if "error_fit" in row and row.error_fit.notnull().any() else "-"
    if base is None:
        bars(sizes, values, errors, ls=joined, label=look.label)
        return
    bars(sizes, np.where(values > 0, values, np.nan), errors, ls=joined, label=look.label)
    if (values < 0).any():
        bars(sizes, np.where(values < 0, -values, np.nan), errors, ls="none", mfc="white")


def _forecast_of(row: xr.Dataset, *, is_excess: bool) -> tuple[Floats, Floats] | None:
    """Sizes, and the band at them. An excess is drawn ahead only over the sizes that its fit did not see."""
    if not is_fit(row):
        if "forecast_error" not in row:
            return None
        band = [row[f"forecast_error{end}"].values for end in ("", "_low", "_high")]
        return row.forecast_samples.values, np.array(band)
    if not has_own_law(row):
        return None
    measured = row.n_samples.values[row.error.notnull().values].astype(float)
    first = measured[measured <= FitSettings.of(row).largest][-1]
    last = measured[-1] if is_excess else max(measured[-1], _AHEAD * first)
    if last == first:
        return None
    sizes = np.geomspace(first, last, 30)
    return sizes, by_law(row, sizes, CALIBRATED_LEVEL)


def _draw(ax: Axes, row: xr.Dataset, look: _Look, base: float | None) -> None:
    """It draws the distance from `base`, or without one the error itself."""

    def height(errors: Floats) -> Floats:
        return errors if base is None else abs(errors - base)

    sizes, colour = row.n_samples.values, look.colour
    _draw_measured(ax, row, look, base)
    for name, key in (("error_fit", "fit"), ("error_exact", "exact")):
        if name in row:
            _add_line(ax, key, sizes, height(row[name].values), colour)
    reach = sizes[-1]
    if ahead := _forecast_of(row, is_excess=base is not None):
        later, (centre, low, high) = ahead[0], height(ahead[1])
        _add_line(ax, _FORECAST, later, centre, colour)
        ax.fill_between(later, low, high, color=colour, alpha=0.15, lw=0)
        reach = later[-1]
    measured = np.flatnonzero(row.error.notnull())
    if base is None:
        limit = scalar(row, "fitted_limit", np.nan)
        limit = _held_limit(row) if np.isnan(limit) else limit
        if abs(limit) > abs(row.error).min() / _AHEAD:  # One far below would squash a logarithmic axis.
            _add_line(ax, "limit", np.array([sizes[0], reach]), np.full(2, limit), colour)
    elif "exponent_theory" in row and measured.size:
        last = measured[-1]
        near = sizes[(sizes >= sizes[last] / 1000) & (sizes <= sizes[last])]
        guide = height(row.error.values[last]) * (near / sizes[last]) ** row.exponent_theory.item()
        _add_line(ax, "theoretical slope", near, guide, colour)


def _label_heights(ax: Axes, curve: xr.Dataset, *, shows_excess: bool) -> None:
    has_size = any(np.any(np.asarray(line.get_ydata(), float) > 0) for line in ax.lines)
    is_log = has_size and (shows_excess or not (curve.error < 0).any())
    name = (
        "Mean squared error"
        if curve.attrs.get("task") == "numbers" and curve.attrs.get("kind") == "study"
        else "Error"
    )
    ax.set(yscale="log" if is_log else "linear", ylabel=f"{name} above its limit" if shows_excess else name)
    if is_log and not shows_excess:
        low, high = ax.get_ylim()
        if low > 0.4 * high:  # Too short a range for ticks at round multiples.
            ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        else:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if low > 0.03 * high else (1,)))
        spell = "{:.4g}%" if is_percentage(curve) else "{:.4g}"
        scale = 100 if is_percentage(curve) else 1
        ax.yaxis.set_major_formatter(lambda value, _: spell.format(scale * value))
        ax.yaxis.set_minor_formatter("")


def legend_below(ax: Axes, handles: list[Artist]) -> float:
    """Put a legend under the label of the x axis, in as many columns as fit. It returns its height in inches."""
    figure = _figure_of(ax)
    labels, panel = ax.xaxis.get_tightbbox(), ax.get_window_extent()
    # A fixed distance, since a layout that shrinks the axes does not shrink their labels.
    drop = (panel.y0 - labels.y0) / figure.dpi if labels else 0
    points = 0.85 * ax.xaxis.label.get_fontproperties().get_size_in_points()
    points = min(points, max(_LEGEND_POINTS_AN_INCH * panel.width / figure.dpi, _SMALLEST_POINTS))
    for n_columns in (3, 2, 1):
        legend = ax.legend(
            handles=handles,
            fontsize=points,
            frameon=False,
            ncols=n_columns,
            columnspacing=0.8,
            handlelength=1.5,
            handletextpad=0.4,
            borderpad=0,
            labelspacing=0.3,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans),
        )
        if legend.get_window_extent().width <= panel.width + _OVERHANG_INCHES * figure.dpi:
            break
    return legend.get_window_extent().height / figure.dpi


def _plot(curve: xr.Dataset, ax: Axes) -> float:
    """It returns the legend's height in inches."""
    score = score_of(curve) if "forecast_error" in curve and not is_fit(curve) else None
    if score and "score_value" in (curve := as_current(curve)):  # The loss is drawn, as its forecast is.
        curve = curve.assign(error=1 - curve.score_value if score.is_higher_better else curve.score_value)
        curve = curve.assign(error_se=curve.score_value_se)
    rows = list(_each_curve(labelled(sweep_as_rules(curve))))
    shows_excess = all(np.isfinite(_held_limit(row)) for row, _ in rows)
    ax.set(xscale="log")
    for row, look in rows:
        _draw(ax, row, look, _held_limit(row) if shows_excess else None)
    smallest, largest = ax.dataLim.intervalx
    if np.isclose(smallest, largest):  # Matplotlib cannot put margins around one size on a log axis.
        ax.update_datalim([(smallest / 2, 1), (largest * 2, 1)], updatey=False)
    ax.autoscale_view()
    _label_heights(ax, curve, shows_excess=shows_excess)
    if score:
        ax.set(
            ylabel=f"1 - {score.title}"
            if score.is_higher_better
            else score.title[0].upper() + score.title[1:]
        )
    ax.set(xlabel="Training groups" if curve.attrs.get("left_out") == "groups" else "Reference samples, M")
    ax.grid(alpha=0.25)
    drawn = {line.get_gid() for line in ax.lines}
    keys = [line([], [], color="grey", label=key) for key, line in _KEYS.items() if key in drawn]
    return legend_below(ax, [*ax.get_legend_handles_labels()[0], *keys])


def plot_curve(curve: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw every curve on log-log axes, with bars of two standard errors, fits and theory.

    Where the limit is known it shows the excess over it, as the paper's Figure 2 does; a hollow
    marker is a negative excess. Any other fit is drawn with its limit, and its forecast.
    Without `ax`, the figure is as wide as a journal's column. Its `savefig` embeds TrueType fonts.

    Parameters
    ----------
    curve : xarray.Dataset
        A result of `simulate`, `learning_curve` or `fit_power_law`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> sizes = [10, 30, 100, 300, 1000, 3000]
    >>> law = nn.fit_power_law(n_samples=sizes, error=[0.1 + 0.8 * size**-0.5 for size in sizes])
    >>> nn.plot_curve(law).get_xscale()
    'log'
    """
    curve, is_new = up_to_date(curve), ax is None
    ax = axes_or_new(ax)
    legend_inches = _plot(curve, ax)
    if is_new:
        _figure_of(ax).set_size_inches(COLUMN_INCHES, _PANEL_INCHES + legend_inches)
    return ax


def save_curves(curve: xr.Dataset, file: BinaryIO, kind: str) -> None:
    """One panel per rule, each a column wide, and two to a row. `kind` is a format of Matplotlib's."""
    curve = up_to_date(curve)
    if curve.sizes["n_features"] > 1:  # Otherwise the sweep's curves share a panel.
        curve = sweep_as_rules(curve)
    panels = [curve.isel(rule=[index]) for index in range(min(curve.sizes["rule"], _MOST_PANELS))]
    n_columns = min(len(panels), 2)
    n_rows = -(-len(panels) // n_columns)
    with journal_style():
        figure = Figure((COLUMN_INCHES * n_columns, _PANEL_INCHES * n_rows), layout="constrained")
        legend_inches = 0.0
        for index, panel in enumerate(panels):
            ax = figure.add_subplot(n_rows, n_columns, index + 1)
            legend_inches = max(legend_inches, _plot(panel, ax))
            if panel.sizes["rule"] == 1:
                ax.set_title(str(panel.rule.item()), parse_math=False)
        figure.set_figheight((_PANEL_INCHES + legend_inches) * n_rows)
        dpi = min(_DPI, _MOST_PIXELS / figure.get_figheight())
        figure.savefig(file, dpi=dpi, format=kind)
