"""Redraw the pictures of the paper and the lecture. Usage: python docs/lecture_figures.py OUTPUT.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

import nnscale_dask as nn

NORMAL, MIXTURE = nn.problems.GaussianPair(mu=0), nn.problems.UniformTriangle((-2.5, -2), (0, 2), 0.25)
SIZES, WIDTHS = (16, 256, 4096), (1.0, 0.5, 0.1)


def draw(problem, size, n_features):
    return problem.sample(np.random.default_rng(1), size, n_features)


def density_panel(ax, estimator, problem, size, n_features, title):
    points, limits = draw(problem, size, n_features)[0], [(-3, 3)] * n_features
    nn.plot_density(estimator.fit(points), points, ax, limits=limits, resolution=1200 // n_features**3)
    if n_features == 1:
        line = np.linspace(-3, 3, 1200)[:, None]
        ax.plot(line, problem.density(line), "k--", lw=0.8)
    ax.set_title(title, fontsize=9)


def main(path):
    figure = Figure((13, 13), layout="constrained")
    panels = figure.subfigures(3, 2, height_ratios=(3, 3, 1.4)).ravel()
    cases = (
        ("a normal", NORMAL, 1),
        ("a normal in two dimensions", NORMAL, 2),
        ("uniform plus triangle", MIXTURE, 1),
    )
    for panel, (name, problem, n_features) in zip(panels, cases, strict=False):
        panel.suptitle(f"Parzen windows: {name}")
        for (row, column), ax in np.ndenumerate(panel.subplots(3, 3)):
            size, h1 = SIZES[row], WIDTHS[column]
            estimator = nn.ParzenDensity(h1 * size ** (-0.5 / n_features))
            density_panel(ax, estimator, problem, size, n_features, f"M = {size}, h1 = {h1}")
    panels[3].suptitle("k-NN densities, k = sqrt(M)")
    for (row, column), ax in np.ndenumerate(panels[3].subplots(3, 2)):
        density_panel(
            ax,
            nn.KNeighborsDensity(unbiased=False),
            (NORMAL, MIXTURE)[column],
            SIZES[row],
            1,
            f"M = {SIZES[row]}",
        )
    panels[4].suptitle("Parzen decision regions")
    X, y = draw(nn.problems.GaussianPair(), 60, 2)
    for ax, width in zip(panels[4].subplots(1, 2), (0.15, 1.5), strict=True):
        nn.plot_decision_regions(nn.ParzenClassifier(width).fit(X, y), X, y, ax).set_title(
            f"h = {width}", fontsize=9
        )
    panels[5].suptitle("The paper's Figure 1: 1-NN with seven references")
    X, y = draw(nn.problems.GaussianPair(mu=0.3), 7, 2)
    nn.plot_decision_regions(nn.KNeighborsClassifier(1).fit(X, y), X, y, panels[5].subplots()).set_aspect(
        "equal"
    )
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])
