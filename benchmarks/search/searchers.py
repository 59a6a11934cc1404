"""Other libraries' exact neighbour searches. Each imports its own, so a fresh process pays for one only."""

import numpy as np

METRICS = {"manhattan": 1, "chebyshev": np.inf, "minkowski": 3, "cosine": None, "periodic": 2}


def searchers(reference, k, metric, threads):
    """Each peer as build(), which returns query(queries). FAISS gives squared distances, in float32."""
    p, period = METRICS.get(metric, 2), 1.0 if metric == "periodic" else None

    def prepared(points):
        return points / np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else points

    def scipy_tree():
        from scipy.spatial import cKDTree

        tree = cKDTree(prepared(reference), 32, False, balanced_tree=False, boxsize=period)
        return lambda queries: tree.query(prepared(queries), k, p=p or 2, workers=threads)

    def pykdtree():
        from pykdtree.kdtree import KDTree

        tree = KDTree(prepared(reference))
        return lambda queries: tree.query(prepared(queries), k)

    def sklearn_brute():
        from sklearn.neighbors import NearestNeighbors

        options = {"metric": "minkowski", "p": p or 2, "algorithm": "brute", "n_jobs": threads}
        model = NearestNeighbors(n_neighbors=k, **options).fit(prepared(reference))
        return lambda queries: model.kneighbors(prepared(queries))

    def faiss_flat():
        import faiss

        kinds = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, 3: faiss.METRIC_Lp, np.inf: faiss.METRIC_Linf}
        points = prepared(reference).astype(np.float32, copy=False)
        return lambda queries: faiss.knn(
            prepared(queries).astype(np.float32, copy=False), points, k, kinds[p or 2], p or 2
        )

    found = {"cKDTree": scipy_tree} if reference.shape[1] <= 128 or period else {}
    if not period and reference.shape[1] > 3:
        found |= {"scikit-learn": sklearn_brute, "FAISS": faiss_flat}
    return found | (
        {"pykdtree": pykdtree} if p in (2, None) and not period and reference.shape[1] < 128 else {}
    )
