"""nn.kneighbors, build plus query, against the fastest peer."""

import importlib
import multiprocessing
import os
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from llvmlite.binding import get_host_cpu_features
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import nnscale_dask as nn

from ..harness import best_time, make_points, print_header, print_row, real_tables
from .searchers import searchers

RESULTS = Path(__file__).parents[2] / "docs/speed-search.csv"


class Case(NamedTuple):
    kind: str
    n_rows: int
    n_queries: int
    n_features: int
    k: int
    metric: str = "euclidean"


CASES = [
    Case("gaussian", 1_000_000, 200_000, 2, 1),
    Case("clustered", 200_000, 50_000, 2, 100),
    Case("gaussian", 500_000, 100_000, 3, 10),
    Case("gaussian", 200_000, 10_000, 8, 10),
    Case("gaussian", 100_000, 2048, 16, 1),
    Case("clustered", 100_000, 2048, 32, 100),
    Case("embedded", 77_000, 2048, 64, 10),
    Case("gaussian", 50_000, 2048, 128, 10),
    Case("embedded", 47_500, 2048, 384, 10),
    Case("embedded", 47_500, 2048, 384, 100),
    Case("gaussian", 30_000, 2048, 768, 1),
    Case("gaussian", 30_000, 2048, 768, 100),
    Case("clustered", 30_000, 2048, 768, 100),
    Case("embedded", 22_000, 2048, 1024, 50),
    Case("embedded", 20_000, 500, 256, 10, "cosine"),
    Case("embedded", 20_000, 500, 256, 10, "manhattan"),
    Case("gaussian", 20_000, 500, 256, 10, "manhattan"),
    Case("gaussian", 200_000, 50_000, 3, 10, "chebyshev"),
]


def fastest_peer(reference, queries, k, metric, threads):
    """Only peers that a trial on a few queries puts within 3x of the best are timed in full."""
    builders, guesses = searchers(reference, k, metric, threads), {}
    trial = queries[: max(64, len(queries) // 32)]
    for name, build in builders.items():
        building, query = best_time(build, repeats=1)
        guesses[name] = building + best_time(lambda q=query: q(trial), 0.05, 2)[0] * len(queries) / len(trial)
    close = [name for name, guess in guesses.items() if guess < 3 * min(guesses.values()) or name == "FAISS"]
    return min((best_time(lambda name=name: builders[name]()(queries), 0.5)[0], name) for name in close)


def compare(kind, points, n_queries, k, metric, threads):
    reference, queries = points[n_queries:], points[:n_queries]
    nn.kneighbors(reference, queries, k, metric, n_jobs=threads)
    ours, (distances, _) = best_time(
        lambda: nn.kneighbors(reference, queries, k, metric, n_jobs=threads), 0.5
    )
    truth = cdist(queries[:4], reference, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(distances[:4], np.sort(truth)[:, :k], rtol=1e-9, atol=1e-14)
    with threadpool_limits(threads):
        theirs, peer = fastest_peer(reference, queries, k, metric, threads)
    row = {
        "data": kind,
        "references": len(reference),
        "features": points.shape[1],
        "queries": n_queries,
        "k": k,
    }
    row |= {"metric": metric, "dtype": points.dtype.name, "threads": threads, "peer": peer}
    row |= {"peer_seconds": theirs, "seconds": ours, "ratio": theirs / ours}
    print_row(*row.values())
    return row


def _inputs(tables, embeddings):
    for kind, n_rows, n_queries, n_features, k, metric in CASES:
        dtype = np.float64 if kind == "gaussian" and k <= 10 else np.float32
        yield kind, make_points(kind, n_rows + n_queries, n_features, dtype), n_queries, k, metric
    for k, metric in ((10, "euclidean"), (100, "euclidean"), (10, "cosine")) if embeddings else ():
        yield "MiniLM", np.load(embeddings), 2048, k, metric
    for at, (name, points, _) in enumerate(real_tables(tables)):
        yield (
            name,
            np.random.default_rng(0).permutation(points),
            len(points) // 3,
            (10, 100, 1)[at % 3],
            "euclidean",
        )


def _measure(processor, tables, embeddings, only, out):
    for name in (
        "faiss",
        "pykdtree.kdtree",
        "sklearn.neighbors",
    ):  # threadpool_limits reaches only loaded libraries.
        importlib.import_module(name)
    rows = [
        {"processor": processor} | compare(*case, threads)
        for case in _inputs(tables, embeddings)
        if re.search(only, f"{case[0]} {case[1].shape[1]} {case[3]} {case[4]}")
        and (processor == "native" or case[1].shape[1] >= 64)
        for threads in (1, 2)
    ]
    frame = pd.DataFrame(rows)
    print()
    print_header("metric", "cases of 10 ms or more", "lowest ratio", "geometric mean")
    for metric, own in frame[frame.seconds >= 0.01].groupby("metric"):
        print_row(metric, len(own), own.ratio.min(), geometric_mean(own.ratio))
    if not only:
        kept = [pd.read_csv(out).query("processor != @processor")] if out.exists() else []
        pd.concat([*kept, frame]).to_csv(out, index=False, float_format="%.3g")


def _settings(processor):
    """Left to itself, the peers' OpenBLAS may pick a slow kernel."""
    features = get_host_cpu_features().flatten().split(",")
    if processor == "native":
        return {"OPENBLAS_CORETYPE": "SkylakeX"} if "+avx512f" in features else {}
    allowed = (f"-{own[1:]}" if re.match("avx512|avx10|evex|avxvnni", own[1:]) else own for own in features)
    ours = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ",".join(allowed)}
    return ours | {
        "OPENBLAS_CORETYPE": "Haswell",
        "FAISS_OPT_LEVEL": "avx2",
        "FAISS_SIMD_LEVEL": "AVX2",
        "HELD_TO_AVX2": "1",
    }


def main(
    processor: Literal["native", "avx2"] = "native",
    tables: str | None = None,
    embeddings: Path | None = None,
    only: str = "",
    out: Path = RESULTS,
):
    """Each on one thread and on two.

    Parameters
    ----------
    processor
        avx2 holds both sides to AVX2, on the cases of 64 features and more.
    tables
        A folder of NAME.csv.gz, each with its label last.
    embeddings
        The file that the part `embed` wrote.
    only
        A regular expression for "DATA FEATURES K METRIC". With it, nothing is saved.
    """
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ |= _settings(processor)
    given = processor, tables, embeddings, only, out
    child = multiprocessing.get_context("spawn").Process(target=_measure, args=given)
    child.start()
    child.join()
    return child.exitcode
