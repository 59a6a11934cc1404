"""Other libraries' exact neighbour searches. Each imports its own, so a fresh process pays for one only."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np

POWERS = {"manhattan": 1, "chebyshev": np.inf}


def searchers(reference, k, metric, threads):
    """Each peer as build(), which returns query(queries). FAISS gives squared distances, in float32."""
    p, n_features = POWERS.get(metric, 2), reference.shape[1]

    def prepared(points):
        points = points if points.dtype.kind == "f" else points.astype(float)  # intelex refuses integers.
        return points / np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else points

    def scipy_tree():
        from scipy.spatial import cKDTree

        tree = cKDTree(prepared(reference), 32, False, balanced_tree=False)
        return lambda queries: tree.query(prepared(queries), k, p=p, workers=threads)

    def pykdtree():
        from pykdtree.kdtree import KDTree

        tree = KDTree(prepared(reference))
        return lambda queries: tree.query(prepared(queries), k)

    def sklearn_brute():
        from sklearn.neighbors import NearestNeighbors

        options = {"metric": "minkowski", "p": p, "algorithm": "brute", "n_jobs": threads}
        model = NearestNeighbors(n_neighbors=k, **options).fit(prepared(reference))
        return lambda queries: model.kneighbors(prepared(queries))

    def faiss_flat():
        import faiss

        kinds = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
        points = prepared(reference).astype(np.float32, copy=False)
        return lambda queries: faiss.knn(
            prepared(queries).astype(np.float32, copy=False), points, k, kinds[p], p
        )

    def faiss_in_parts():
        """With many queries, FAISS gains more from a thread for each part of them than from its own threads."""
        import faiss

        query = faiss_flat()

        def query_part(queries):
            faiss.omp_set_num_threads(1)  # For this thread alone.
            return query(queries)

        def query_all(queries):
            with ThreadPoolExecutor(threads) as pool:
                parts = list(pool.map(query_part, np.array_split(queries, threads)))
            return tuple(map(np.concatenate, zip(*parts, strict=True)))

        return query_all

    def intelex(algorithm):
        from sklearnex.neighbors import NearestNeighbors

        model = NearestNeighbors(n_neighbors=k, p=p, algorithm=algorithm, n_jobs=threads).fit(
            prepared(reference)
        )
        return lambda queries: model.kneighbors(prepared(queries))

    def nanoflann():
        from pynanoflann import KDTree

        tree = KDTree(n_neighbors=k, metric="l2" if p == 2 else "l1", leaf_size=20)
        tree.fit(prepared(reference))
        return lambda queries: tree.kneighbors(prepared(queries), n_jobs=threads)

    is_narrow = n_features < 64
    has_intelex = find_spec("sklearnex")
    offered = {
        "cKDTree": is_narrow and scipy_tree,
        "pykdtree": is_narrow and p == 2 and find_spec("pykdtree") and pykdtree,
        "nanoflann": is_narrow and p <= 2 and find_spec("pynanoflann") and nanoflann,
        "scikit-learn": n_features > 3 and sklearn_brute,
        "FAISS": n_features > 3 and find_spec("faiss") and faiss_flat,
        "FAISS in parts": n_features > 3 and threads > 1 and find_spec("faiss") and faiss_in_parts,
        "intelex tree": is_narrow and p == 2 and has_intelex and partial(intelex, "kd_tree"),
        "intelex": n_features > 3 and has_intelex and partial(intelex, "brute"),
    }
    return {name: build for name, build in offered.items() if build}
