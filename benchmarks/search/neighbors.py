"""nn.kneighbors, build plus query, against the fastest of pykdtree, cKDTree, scikit-learn and FAISS flat.

FAISS's OpenBLAS may pick a slow kernel: where AVX-512 exists, set OPENBLAS_CORETYPE=SkylakeX.
"""

# Loaded early, because threadpool_limits reaches only the libraries that are there.
import faiss  # noqa: F401
import numpy as np
import pykdtree.kdtree  # noqa: F401
import sklearn.neighbors  # noqa: F401
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import nnscale_dask as nn

from ..harness import best_time, make_points, print_header, print_row, print_summary, real_tables
from .searchers import METRICS, searchers

# references, queries, features, k
EUCLIDEAN = [
    (1_000_000, 200_000, 2, 1),
    (200_000, 50_000, 2, 100),
    (500_000, 100_000, 3, 10),
    (200_000, 10_000, 8, 10),
    (100_000, 2048, 16, 1),
    (100_000, 2048, 32, 100),
    (50_000, 2048, 128, 10),
    (30_000, 2048, 768, 1),
    (30_000, 2048, 768, 100),
]
OTHER = [(200_000, 50_000, 3, 10), (50_000, 1000, 16, 10), (20_000, 500, 256, 10)]


def fastest_peer(reference, queries, k, metric, threads):
    """Only peers that a trial on a few queries puts within 3x of the best are timed in full."""
    builders, trial, guesses = (
        searchers(reference, k, metric, threads),
        queries[: max(64, len(queries) // 32)],
        {},
    )
    for name, build in builders.items():
        seconds, query = best_time(build, repeats=1)
        guesses[name] = seconds + best_time(lambda q=query: q(trial), repeats=1)[0] * len(queries) / len(
            trial
        )
    close = [name for name, guess in guesses.items() if guess < 3 * min(guesses.values()) or name == "FAISS"]
    return min((best_time(lambda name=name: builders[name]()(queries))[0], name) for name in close)


def compare(name, reference, queries, k, metric, threads):
    options = {"metric": metric, "p": 3 if metric == "minkowski" else None, "n_jobs": threads}
    if metric == "periodic":
        reference, queries, options = (
            reference % 1,
            queries % 1,
            options | {"metric": "euclidean", "period": 1},
        )
    nn.kneighbors(reference, queries, k, **options)
    ours, (distances, _) = best_time(lambda: nn.kneighbors(reference, queries, k, **options))
    if metric == "periodic":
        truth = np.linalg.norm((reference - queries[:4, None] + 0.5) % 1 - 0.5, axis=2)
    else:
        truth = cdist(
            queries[:4],
            reference,
            metric.replace("manhattan", "cityblock"),
            **{"p": 3} if options["p"] else {},
        )
    np.testing.assert_allclose(distances[:4], np.sort(truth)[:, :k], rtol=1e-9, atol=1e-14)
    with threadpool_limits(threads):
        theirs, peer = fastest_peer(reference, queries, k, metric, threads)
    shape = f"{len(reference):,} x {reference.shape[1]}"
    print_row(
        name, shape, f"{len(queries):,}", k, reference.dtype, threads, peer, theirs, ours, theirs / ours
    )
    return theirs / ours


def split(points, n_queries):
    return points[n_queries:], points[:n_queries]


def main(tables=None, threads=(1, 2), shrink=1, parts=("euclidean", "other")):
    header = (
        "data",
        "references",
        "queries",
        "k",
        "dtype",
        "threads",
        "fastest peer",
        "peer, s",
        "ours, s",
        "ratio",
    )
    if "euclidean" in parts:
        print_header(*header)
        ratios, dtypes = [], (np.float32, np.float64)
        for turn, kind in enumerate(("gaussian", "clustered")):
            for index, (n_rows, n_queries, n_features, k) in enumerate(EUCLIDEAN):
                for count in threads:
                    points = make_points(
                        kind, (n_rows + n_queries) // shrink, n_features, dtypes[(index + turn + count) % 2]
                    )
                    ratios.append(compare(kind, *split(points, n_queries // shrink), k, "euclidean", count))
        for index, (name, points, _) in enumerate(real_tables(tables)):
            for count in threads:
                shuffled = np.random.default_rng(0).permutation(points).astype(dtypes[count % 2])
                k = (1, 10, 100)[(index + count) % 3]
                ratios.append(compare(name, *split(shuffled, len(points) // 3), k, "euclidean", count))
        print_summary(ratios)
    if "other" in parts:
        print_header(*header)
        ratios = []
        for metric in METRICS:
            for n_rows, n_queries, n_features, k in OTHER[: 2 if metric == "periodic" else None]:
                points = make_points("gaussian", (n_rows + n_queries) // shrink, n_features)
                ratios.append(compare(metric, *split(points, n_queries // shrink), k, metric, threads[-1]))
        print_summary(ratios)
