"""Pictures of fitted estimators with one or two features."""

import warnings
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike, NDArray

from ..kernels.runtime.jit import Floats
from .figures import COLOURS, axes_or_new


class Density(Protocol):
    def score_samples(self, X: Floats, /) -> Floats: ...


class Classifier(Protocol):
    @property
    def classes_(self) -> NDArray[np.generic]: ...

    def predict_proba(self, X: Floats, /) -> Floats: ...


def _on_grid(
    evaluate: Callable[[Floats], ArrayLike], limits: Floats, resolution: int
) -> tuple[list[Floats], Floats]:
    axes = [np.linspace(low, high, resolution) for low, high in limits]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        values = evaluate(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes)))
    return axes, np.reshape(values, [resolution] * len(axes))


def _limits(X: ArrayLike, limits: ArrayLike | None, widths: Sequence[int]) -> tuple[Floats, Floats]:
    points = np.asarray(X, float)
    points = points.reshape(len(points), -1)
    if points.shape[1] not in widths:
        raise ValueError(
            f"This picture needs {' or '.join(map(str, widths))} features, but X has {points.shape[1]}."
        )
    margins = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 10)
    around = np.column_stack([points.min(axis=0) - margins, points.max(axis=0) + margins])
    return points, around if limits is None else np.reshape(limits, (-1, 2))


def plot_density(
    estimator: Density,
    X: ArrayLike,
    ax: Axes | None = None,
    *,
    limits: ArrayLike | None = None,
    resolution: int = 300,
) -> Axes:
    """Draw a fitted density: a line for one feature, and filled contours for two.

    Parameters
    ----------
    estimator : estimator
        A fitted density whose `score_samples` gives log densities, such as `ParzenDensity`.
    X : (n_rows, n_features) array
        The points around which to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    limits : (n_features, 2) array, optional
        The (low, high) ends of each axis. By default, a little beyond X.
    resolution : int
        The number of grid points along each axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> X = [[0.0], [1.0], [1.5], [4.0]]
    >>> len(nn.plot_density(nn.ParzenDensity(0.5).fit(X), X).lines)
    1
    """
    ax, (_, limits) = axes_or_new(ax), _limits(X, limits, (1, 2))
    axes, logs = _on_grid(estimator.score_samples, limits, resolution)
    if len(axes) == 1:
        ax.plot(axes[0], np.exp(logs), color=COLOURS[0], lw=1.2)
    else:
        ax.contourf(*axes, np.exp(logs), 12, cmap="Blues")
    return ax


def plot_decision_regions(
    classifier: Classifier,
    X: ArrayLike,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    limits: ArrayLike | None = None,
    resolution: int = 400,
) -> Axes:
    """Draw a fitted classifier's regions in the plane, under the points X with their labels.

    Parameters
    ----------
    classifier : estimator
        A fitted classifier with `predict_proba` and `classes_`.
    X : (n_rows, 2) array
        The points to show.
    y : (n_rows,) array
        Their labels.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    limits : (n_features, 2) array, optional
        The (low, high) ends of each axis. By default, a little beyond X.
    resolution : int
        The number of grid points along each axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> X, y = [[0, 0], [1, 0], [3, 2], [4, 3]], ["low", "low", "high", "high"]
    >>> ax = nn.plot_decision_regions(nn.KNeighborsClassifier(1).fit(X, y), X, y, resolution=50)
    >>> ax.get_legend_handles_labels()[1]
    ['high', 'low']
    """
    ax, (points, limits) = axes_or_new(ax), _limits(X, limits, (2,))
    axes, winners = _on_grid(lambda grid: classifier.predict_proba(grid).argmax(axis=1), limits, resolution)
    colours = [COLOURS[number % len(COLOURS)] for number in range(len(classifier.classes_))]
    ax.pcolormesh(
        *axes,
        winners,
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        alpha=0.25,
        rasterized=True,
    )
    for label, colour in zip(classifier.classes_, colours, strict=True):
        members = points[np.asarray(y) == label]
        ax.scatter(members[:, 0], members[:, 1], s=14, color=colour, label=str(label).replace("$", r"\$"))
    return ax
