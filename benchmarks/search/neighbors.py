"""nn.kneighbors, build plus query, against FAISS and the fastest peer, with everyone's answers checked."""

import importlib
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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
OWN = 0  # As a number of queries: each row leaves itself out.
N_CHECKED = 24  # Queries.
PEER_TOLERANCE = (
    1e-3  # Of the k-th distance. Peers that expand the square in float32 swap closer rows than this.
)


class Case(NamedTuple):
    kind: str  # One of `make_points`, or in capitals a file that the part `embed` wrote.
    n_rows: int
    n_queries: int
    n_features: int
    k: int
    metric: str = "euclidean"


CASES = [
    Case("embedded", 20_000, OWN, 64, 30),
    Case("gaussian", 40_000, OWN, 64, 10),
    Case("gaussian", 20_000, OWN, 128, 1),
    Case("embedded", 30_000, OWN, 256, 10),
    Case("embedded", 20_000, OWN, 1024, 10),
    Case("MiniLM", 22_048, OWN, 384, 1),
    Case("MiniLM", 22_048, OWN, 384, 30),
    Case("E5", 22_048, OWN, 384, 10),
    Case("Fashion-MNIST", 22_048, OWN, 784, 10),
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
    Case("MiniLM", 20_000, 2048, 384, 10),
    Case("MiniLM", 20_000, 2048, 384, 100),
    Case("E5", 20_000, 2048, 384, 10, "cosine"),
    Case("Fashion-MNIST", 20_000, 2048, 784, 40),
]

SUMMARIES = {
    "Leaving one out, over FAISS": ("queries == 0", "faiss_ratio"),
    "Leaving one out, over the fastest peer": ("queries == 0", "ratio"),
    "Separate queries": ("queries > 0", "ratio"),
    "Of those, under 64 features": ("queries > 0 and features < 64", "ratio"),
    "64 to 1,024 features, k up to 10": ("queries > 0 and features >= 64 and k <= 10", "ratio"),
    "The same, k of 40 to 100": ("queries > 0 and features >= 64 and k > 10", "ratio"),
}


class Truth:
    """Some queries' distances to every row, by SciPy."""

    def __init__(self, reference, queries, metric):
        self.chosen = np.linspace(0, len(queries) - 1, N_CHECKED).astype(int)
        self.distances = cdist(queries[self.chosen], reference, metric.replace("manhattan", "cityblock"))
        self.ranked = np.sort(self.distances)

    def check_ours(self, distances, rows, n_skipped):
        expected = self.ranked[:, n_skipped : n_skipped + rows.shape[1]]
        for found in (distances[self.chosen], np.take_along_axis(self.distances, rows[self.chosen], axis=1)):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)

    def accepts(self, rows, k):
        """Whether a peer's rows are k different ones, and as near as the true ones."""
        rows = np.sort(rows.reshape(-1, k)[self.chosen].astype(int))
        excess = np.sort(np.take_along_axis(self.distances, rows, axis=1)) - self.ranked[:, :k]
        return (np.diff(rows) > 0).all() and (excess <= PEER_TOLERANCE * self.ranked[:, [k - 1]]).all()


def peer_times(reference, queries, k, metric, threads, truth):
    """Of FAISS, and of the others that a trial shows could win. A peer with wrong answers is left out."""
    builders, guesses, times = searchers(reference, k, metric, threads), {}, {}
    if "HELD_TO_AVX2" in os.environ:  # intelex cannot be held, and scikit-learn is slower than FAISS.
        builders = {name: build for name, build in builders.items() if "FAISS" in name}
    trial = queries[: max(256, len(queries) // 32)]
    for name, build in builders.items():
        building, query = best_time(build, repeats=1)
        guesses[name] = building + best_time(lambda q=query: q(trial), 0.05, 2)[0] * len(queries) / len(trial)
    for name in sorted(guesses, key=guesses.get):
        is_likely = guesses[name] < 1.5 * min((guesses[timed] for timed in times), default=np.inf)
        if is_likely or ("FAISS" in name and reference.shape[1] >= 16):
            seconds, (_, rows) = best_time(lambda name=name: builders[name]()(queries), 0.25)
            if truth.accepts(rows, k):
                times[name] = seconds
            else:
                print(f"{name} gave wrong neighbours, and is left out.")
    return times


def compare(case, points):
    reference = points[case.n_queries :]
    queries = reference if case.n_queries == OWN else points[: case.n_queries]
    truth = Truth(reference, queries, case.metric)
    return [_race(case, reference, queries, truth, threads) for threads in (1, 2)]


def _race(case, reference, queries, truth, threads):
    is_own = case.n_queries == OWN
    search = partial(
        nn.kneighbors, reference, None if is_own else queries, case.k, case.metric, n_jobs=threads
    )
    truth.check_ours(*search(), is_own)
    ours, _ = best_time(search, 0.25)
    with threadpool_limits(threads):
        times = peer_times(reference, queries, case.k + is_own, case.metric, threads, truth)
    peer = min(times, key=times.get)
    row = {
        "data": case.kind,
        "references": case.n_rows,
        "features": case.n_features,
        "queries": case.n_queries,
    }
    row |= {
        "k": case.k,
        "metric": case.metric,
        "dtype": reference.dtype.name,
        "threads": threads,
        "peer": peer,
    }
    row |= {"peer_seconds": times[peer], "seconds": ours, "ratio": times[peer] / ours}
    row |= {"faiss_ratio": min((times[name] for name in times if "FAISS" in name), default=np.nan) / ours}
    print_row(*row.values())
    return row


def _points(case, inputs):
    if case.kind[0].isupper():
        return np.load(inputs / f"{case.kind}.npy")[: case.n_rows + case.n_queries]
    is_double = case.kind == "gaussian" and case.k <= 10 and case.n_queries != OWN
    size = case.n_rows + case.n_queries
    return make_points(case.kind, size, case.n_features, np.float64 if is_double else np.float32)


def _cases(tables, inputs):
    """Each with a function that gives its rows, the queries first."""
    for case in CASES:
        if inputs or not case.kind[0].isupper():
            yield case, partial(_points, case, inputs)
    for at, (name, points, _) in enumerate(real_tables(tables)):
        n_queries = len(points) // 3
        case = Case(name, len(points) - n_queries, n_queries, points.shape[1], (10, 100, 1)[at % 3])
        yield case, partial(np.random.default_rng(0).permutation, points)


def _measure(processor, tables, inputs, only):
    # threadpool_limits reaches only loaded libraries.
    for name in ("faiss", "pykdtree.kdtree", "sklearn.neighbors"):
        importlib.import_module(name)
    rows = []
    for case, load in _cases(tables, inputs):
        label = f"{'own' if case.n_queries == OWN else 'separate'} {case.kind} {case.n_features} {case.k} {case.metric}"
        if re.search(only, label) and (processor == "native" or case.n_queries == OWN):
            rows += [{"processor": processor} | row for row in compare(case, load())]
    return rows


def _summary(ratios):
    return f"{geometric_mean(ratios):.1f} ({min(ratios):.1f})" if len(ratios) else "Not run"


def _print_summaries(frame):
    print()
    print_header("Cases", "Native", "Both sides held to AVX2, against FAISS")
    for title, (condition, column) in SUMMARIES.items():
        own = frame[frame.seconds >= 0.01].query(condition).dropna(subset=column)
        print_row(title, *(_summary(own[column][own.processor == name]) for name in ("native", "avx2")))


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
    processor: Literal["both", "native", "avx2"] = "both",
    tables: str | None = None,
    inputs: Path | None = None,
    only: str = "",
    out: Path = RESULTS,
):
    """Each on one thread and on two.

    Parameters
    ----------
    processor
        avx2 holds both sides to AVX2, on the cases that leave one out.
    tables
        A folder of NAME.csv.gz, each with its label last.
    inputs
        The folder that the part `embed` wrote.
    only
        A regular expression for "own DATA FEATURES K METRIC", or "separate ...". With it, nothing is saved.
    """
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    names, rows = ("native", "avx2") if processor == "both" else (processor,), []
    for name in names:  # In a fresh process, since libraries read these settings as they load.
        os.environ |= _settings(name)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows += pool.submit(_measure, name, tables, inputs, only).result()
    frame = pd.DataFrame(rows)
    _print_summaries(frame)
    if not only:
        kept = [pd.read_csv(out).query("processor not in @names")] if out.exists() else []
        pd.concat([*kept, frame]).to_csv(out, index=False, float_format="%.3g")
