"""The planner's cost constants, by least squares on timed searches of one thread."""

from functools import partial

import numpy as np
from scipy import optimize

from nnscale_dask.kernels.runtime.jit import frozen
from nnscale_dask.kernels.search.cells import find_cells
from nnscale_dask.kernels.search.screens import usable_screens
from nnscale_dask.kernels.search.topk import NO_BOUNDS, NO_ROWS
from nnscale_dask.kernels.search.tree_search import make_metric
from nnscale_dask.pairwise import costs
from nnscale_dask.pairwise.routes import DirectScan, Request, ScreenedScan, TreeSearch

from ..harness import best_time, make_points, print_header, print_row

N_QUERIES = 480


def _nanoseconds(call):
    call()
    return 1e9 * best_time(call, 0.1)[0]


def _query_time(route, queries, k):
    return _nanoseconds(partial(route.answer, Request.new(queries, NO_ROWS, NO_BOUNDS, k), 1, 0)) / len(
        queries
    )


def _line(samples):
    """From (features, nanoseconds), by relative error."""
    widths, times = np.transpose(samples)
    return costs.Linear(*optimize.nnls(np.column_stack([1 / times, widths / times]), np.ones(len(times)))[0])


def main():
    samples = {name: [] for name in ("PAIR", "TREE_BUILD", "SCREEN_BUILD", "SCREENING", "LISTED")}
    for n_features in (2, 4, 8, 16, 32, 64, 128, 384, 768):
        n_rows = min(200_000, 8_000_000 // n_features)
        points = frozen(make_points("gaussian", n_rows + N_QUERIES, n_features))
        reference, queries, metric = points[N_QUERIES:], points[:N_QUERIES], make_metric(2, None, n_features)
        samples["PAIR"].append(
            (n_features, _query_time(DirectScan(reference, metric), queries[:96], 1) / n_rows)
        )
        samples["TREE_BUILD"].append(
            (n_features, _nanoseconds(partial(TreeSearch, reference, metric)) / n_rows)
        )
        if n_features >= 16:
            screen = usable_screens(n_features)[0]
            build = partial(ScreenedScan, reference, metric, screen, find_cells(reference, N_QUERIES))
            samples["SCREEN_BUILD"].append((n_features, _nanoseconds(build) / n_rows))
            few, many = (_query_time(build(), queries, k) for k in (1, 51))
            samples["SCREENING"].append((screen.n_words(n_features), few / n_rows))
            samples["LISTED"].append((n_features, (many - few) / 50))
    print_header("constant of pairwise/costs.py", "in use", "fitted here")
    for name, own in samples.items():
        print_row(
            name,
            *(f"{line.fixed:.3g} + {line.per_feature:.3g} n" for line in (getattr(costs, name), _line(own))),
        )
