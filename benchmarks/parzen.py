"""nn.parzen_log_density against the faster of SciPy's gaussian_kde and scikit-learn's KernelDensity, on one thread."""

import numpy as np
from harness import best_time, make_points, plain_log_density, print_header, print_row, print_summary
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

import nnscale_dask as nn


def compare(kind, n_rows, n_queries, n_features, narrowing):
    points = make_points(kind, n_rows + n_queries, n_features)
    reference, queries = points[n_queries:], points[:n_queries]
    factor = n_rows ** (-1 / (n_features + 4)) / narrowing
    bandwidth = factor * reference.std()
    nn.parzen_log_density(reference, queries[:1], bandwidth)
    ours, logs = best_time(lambda: nn.parzen_log_density(reference, queries, bandwidth, n_jobs=1))
    truth = plain_log_density(reference, queries[:3], bandwidth)
    np.testing.assert_allclose(logs[:3], truth, rtol=1e-12, atol=1e-9)
    peers = {
        # pdf is SciPy's faster method, though it underflows in the tails.
        "SciPy": lambda: gaussian_kde(reference.T, factor).pdf(queries.T),
        "scikit-learn": lambda: (
            KernelDensity(bandwidth=bandwidth, breadth_first=False, rtol=1e-9)
            .fit(reference)
            .score_samples(queries)
        ),
    }
    with threadpool_limits(1):
        theirs, peer = min((best_time(run, 0.3)[0], name) for name, run in peers.items())
    print_row(kind, f"{n_rows:,} x {n_features}", f"Scott / {narrowing}", peer, theirs, ours, theirs / ours)
    return theirs / ours


def main(n_rows=20_000, n_queries=1000, widths=(1, 2, 4, 8, 20, 50)):
    print_header("data", "references", "bandwidth", "fastest peer", "peer, s", "ours, s", "ratio")
    cases = [("gaussian", 1), ("clustered", 4)]
    print_summary(
        [compare(kind, n_rows, n_queries, width, narrowing) for kind, narrowing in cases for width in widths]
    )


if __name__ == "__main__":
    main()
