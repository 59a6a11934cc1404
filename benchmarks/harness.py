"""What the benchmarks share: data, a slow and sure density, timing and tables."""

import time
from pathlib import Path

import numpy as np


def make_points(kind, n_rows, n_features, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((n_rows, n_features), dtype=np.float32).astype(dtype)
    if kind == "clustered":
        points += rng.uniform(-10, 10, (40, n_features)).astype(dtype)[rng.integers(40, size=n_rows)]
    elif kind == "embedded":  # Unit rows with a decaying spectrum, in overlapping clusters.
        points += 0.7 * rng.standard_normal((300, n_features)).astype(dtype)[rng.integers(300, size=n_rows)]
        points *= (np.arange(n_features) + 5) ** -0.5
        points = points @ np.linalg.qr(rng.normal(size=(n_features, n_features)))[0].astype(dtype)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points


def real_tables(folder):
    """(name, features, labels) of each NAME.csv.gz with a header row and the label last."""
    import pandas as pd

    for path in sorted(Path(folder).glob("*.csv.gz")) if folder else ():
        frame = pd.read_csv(path)
        yield (
            path.name.split(".")[0],
            np.ascontiguousarray(frame.iloc[:, :-1], float),
            frame.iloc[:, -1].to_numpy(),
        )


def plain_log_density(reference, queries, bandwidth):
    """The Gaussian Parzen estimate, term by term. `bandwidth` is one width, or one per feature."""
    from scipy.spatial.distance import cdist
    from scipy.special import logsumexp

    widths = np.broadcast_to(bandwidth, reference.shape[1])
    exponents = -0.5 * cdist(queries / widths, reference / widths, "sqeuclidean")
    return logsumexp(exponents, axis=1) - np.log(len(reference)) - np.log(widths * (2 * np.pi) ** 0.5).sum()


def best_time(function, budget=1.0, repeats=5):
    """The best wall time of up to `repeats` calls, stopping once `budget` seconds are spent, and the result."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def print_header(*names):
    print_row(*names)
    print("|" + "---|" * len(names))


def print_summary(ratios):
    print(
        f"\nLowest ratio {min(ratios):.2f}, geometric mean {np.exp(np.mean(np.log(ratios))):.2f}.\n",
        flush=True,
    )
