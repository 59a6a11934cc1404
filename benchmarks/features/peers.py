"""Each job done without this package, as peer(case, inputs, threads) -> a dict of arrays.

Where a few lines around a fast library beat the ready-made class, they race too.
"""

import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec

import numpy as np

from ..search.searchers import searchers
from . import model_peers
from .cases import PROBLEM
from .files import readers, table_path

OPTIONAL = {
    "FAISS": "faiss",
    "cleanlab": "cleanlab",
    "statsmodels": "statsmodels",
    "imbalanced-learn": "imblearn",
}
N_FOLDS = 5


def _search(name, points, queries, k, threads):
    distances, rows = searchers(points, k, "euclidean", threads)[name]()(queries)
    distances = np.sqrt(distances) if name.startswith("FAISS") else distances
    return distances.reshape(-1, k), rows.reshape(-1, k)


def _majority(votes):
    n_classes = votes.max() + 1
    cells = (votes + n_classes * np.arange(len(votes))[:, None]).ravel()
    return np.bincount(cells, minlength=len(votes) * n_classes).reshape(-1, n_classes).argmax(axis=1)


def neighbors(name, case, inputs, threads):
    own = inputs.queries is None
    found = _search(name, inputs.points, inputs.points if own else inputs.queries, case.k + own, threads)
    return {"distance": found[0][:, own:], "row": found[1][:, own:]}


def vote(name, case, inputs, threads):
    return {"label": _majority(inputs.labels[neighbors(name, case, inputs, threads)["row"]])}


def mean(name, case, inputs, threads):
    return {"prediction": inputs.labels[neighbors(name, case, inputs, threads)["row"]].mean(axis=1)}


def ball(name, case, inputs, threads):
    radii, n = neighbors(name, case, inputs, threads)["distance"][:, -1], case.n_features
    log_volumes = n * np.log(math.pi**0.5 * radii) - math.lgamma(1 + n / 2)
    return {"log_density": math.log((case.k - 1) / case.n_rows) - log_volumes}


def curve(name, case, inputs, threads, folds=range(N_FOLDS)):
    """The work of scikit-learn's learning_curve (5 folds, 8 sizes), on any search. The rows are in random order."""
    fold_of = np.arange(case.n_rows) % N_FOLDS
    sizes = (np.geomspace(1 / 32, 1, 8) * np.sum(fold_of > 0)).astype(int)
    errors = []
    for fold in folds:
        (points, labels), (queries, truth) = (
            (inputs.points[rows], inputs.labels[rows]) for rows in (fold_of != fold, fold_of == fold)
        )
        nearest = (_search(name, points[:size], queries, 1, threads)[1][:, 0] for size in sizes)
        errors.append([model_peers.loss(case, labels[rows], truth) for rows in nearest])
    return {"n_samples": np.tile(sizes, (len(errors), 1)), "error": np.array(errors)}


@cache
def _libraries():
    """Finding them takes milliseconds, which would swamp a small job."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _on_threads(function, items, threads):
    if threads == 1 or len(items) < 2:
        return np.concatenate(list(map(function, items)))
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(function, items)))


def _blocks(count, size):
    return [slice(start, start + size) for start in range(0, count, size)]


def _exponents(points, queries):
    """Factors whose product is minus half the squared distances."""
    halves = [-0.5 * np.einsum("ij,ij->i", x, x) for x in (points, queries)]
    return (
        np.column_stack([queries, halves[1], np.ones(len(queries))]),
        np.column_stack([points, np.ones(len(points)), halves[0]]),
    )


def _numpy_density(points, queries, width, threads):
    """Matrix products and NumPy's vector exponential, on tiles that fit in the cache."""
    left, right = _exponents(points / width, queries / width)
    tiles = [np.ascontiguousarray(right[rows].T) for rows in _blocks(len(right), 512)]

    def sums(rows):
        total = 0
        for tile in tiles:
            product = left[rows] @ tile
            total += np.exp(product, out=product).sum(axis=1)
        return total

    volume = np.log(np.broadcast_to(width, points.shape[1]) * (2 * np.pi) ** 0.5).sum()
    return np.log(_on_threads(sums, _blocks(len(left), 192), threads) / len(points)) - volume


def _scipy_density(points, queries, width, threads):
    from scipy.stats import gaussian_kde

    # Its constructor would fit a window to the covariance, so a stand-in is built and given ours.
    kde = gaussian_kde(np.vstack([np.eye(points.shape[1]), np.zeros(points.shape[1])]).T)
    kde.dataset, kde.cho_cov = points.T, width * np.eye(points.shape[1])
    kde.n, kde._weights = len(points), np.full(len(points), 1 / len(points))
    return np.log(_on_threads(lambda part: kde.pdf(part.T), np.array_split(queries, threads), threads))


def _sklearn_density(points, queries, width, threads):
    from sklearn.neighbors import KernelDensity

    return KernelDensity(bandwidth=width, breadth_first=False, rtol=1e-9).fit(points).score_samples(queries)


DENSITIES = {"NumPy": _numpy_density, "SciPy": _scipy_density, "scikit-learn": _sklearn_density}


def density(name, case, inputs, threads):
    return {"log_density": DENSITIES[name](inputs.points, inputs.queries, case.bandwidth, threads)}


def window_vote(name, case, inputs, threads):
    points, queries = (
        x / np.linalg.norm(x, axis=1, keepdims=True) if case.job == "pnn" else x
        for x in (inputs.points, inputs.queries)
    )
    classes, counts = np.unique(inputs.labels, return_counts=True)
    groups = np.split(points[np.argsort(inputs.labels)], np.cumsum(counts)[:-1])
    shared = len(groups) >= 4 * threads  # Many small classes are better shared out whole.

    def one(group):
        return DENSITIES[name](group, queries, case.bandwidth, 1 if shared else threads)[None]

    logs = _on_threads(one, groups, threads if shared else 1)
    return {"label": classes[(logs + np.log(counts)[:, None]).argmax(axis=0)]}


def _numpy_bandwidth(points, threads):
    """The same search as ours: 2,000 rows left out in turn, at 17 multiples of Scott's width."""
    scott, factors = (
        points.std(axis=0) * len(points) ** (-1 / (points.shape[1] + 4)),
        2 ** np.arange(2, -6.1, -0.5),
    )
    left, right = _exponents(points / scott / factors[0], points[:2000] / scott / factors[0])

    def likelihoods(rows):
        exponents = left[rows] @ right.T
        np.fill_diagonal(exponents[:, rows.start :], -np.inf)
        nearest = exponents.max(axis=1, keepdims=True)
        windows, logs = np.exp(exponents - nearest), []
        for step in range(len(factors)):
            logs.append(np.log(windows.sum(axis=1)) + nearest[:, 0] * 2**step)
            windows *= windows  # Each width is the last over the root of two.
        return np.transpose(logs)

    scores = _on_threads(likelihoods, _blocks(len(left), max(1, 100_000 // len(points))), threads).mean(
        axis=0
    )
    return scott * factors[np.argmax(scores - points.shape[1] * np.log(factors))]


def bandwidth(name, case, inputs, threads):
    if name == "statsmodels":
        from statsmodels.nonparametric.kernel_density import KDEMultivariate

        with warnings.catch_warnings(action="ignore"):
            widths = KDEMultivariate(inputs.points, "c" * case.n_features, "cv_ml").bw
    else:
        widths = _numpy_bandwidth(inputs.points, threads)
    return {
        "bandwidth": widths,
        "log_density": _numpy_density(inputs.points, inputs.queries, widths, threads),
    }


def _classified_by(points, labels, inputs):
    if len(points) < 2000:
        left, right = _exponents(points, inputs.queries)
        nearest = (left @ right.T).argmax(axis=1)
    else:
        nearest = _search("pykdtree" if find_spec("pykdtree") else "cKDTree", points, inputs.queries, 1, 1)[
            1
        ][:, 0]
    return {"kept": points, "kept_label": labels, "label": labels[nearest]}


def edit(name, case, inputs, threads):
    points, labels = inputs.points, inputs.labels
    if name == "imbalanced-learn":
        from imblearn.under_sampling import EditedNearestNeighbours

        sampler = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode", n_jobs=threads)
        return _classified_by(*sampler.fit_resample(points, labels), inputs)
    kept = _majority(labels[_search(name, points, points, 4, threads)[1][:, 1:]]) == labels
    return _classified_by(points[kept], labels[kept], inputs)


def condense(name, case, inputs, threads):
    """Hart's rule. imbalanced-learn stops after one pass and keeps a class whole, and is still far slower."""
    points, labels = inputs.points, inputs.labels
    left, right = _exponents(points, points)
    right, closest, is_wrong = (
        np.ascontiguousarray(right.T),
        np.full(len(points), -np.inf),
        np.ones(len(points), bool),
    )
    kept, row = [], 0
    while is_wrong[row := row + is_wrong[row:].argmax()] or is_wrong[row := is_wrong.argmax()]:
        kept.append(row)
        closeness = left[row] @ right
        nearer = np.flatnonzero(closeness > closest)
        closest[nearer], is_wrong[nearer] = closeness[nearer], labels[nearer] != labels[row]
    return _classified_by(points[kept], labels[kept], inputs)


def quantize(name, case, inputs, threads):
    """k-means on all of each class, then 30 epochs of batch LVQ1 with the same library's search."""
    points, (classes, numbers) = inputs.points, np.unique(inputs.labels, return_inverse=True)
    if name == "FAISS":
        import faiss

        points = points.astype(np.float32)

        def centres_of(rows):
            model = faiss.Kmeans(
                case.n_features, 20, min_points_per_centroid=1, max_points_per_centroid=len(rows)
            )
            model.train(rows)
            return model.centroids

        def nearest_of(prototypes):
            return faiss.knn(points, prototypes.astype(np.float32), 1)[1][:, 0]
    else:
        from sklearn.cluster import KMeans
        from sklearn.metrics import pairwise_distances_argmin

        def centres_of(rows):
            return KMeans(20, max_iter=25, random_state=0).fit(rows).cluster_centers_

        nearest_of = partial(pairwise_distances_argmin, points)
    from scipy import sparse

    prototypes = np.concatenate([centres_of(points[numbers == number]) for number in range(len(classes))])
    owners, starts, best = np.arange(len(classes)).repeat(20), np.arange(len(points) + 1), (-np.inf, None)
    for epoch in range(31):
        nearest = nearest_of(prototypes)
        signs = np.where(owners[nearest] == numbers, 1, -1).astype(points.dtype)
        best = max(best, (signs.sum(), prototypes), key=lambda pair: pair[0])
        net, total = (np.bincount(nearest, values, len(owners))[:, None] for values in (signs, None))
        towards = sparse.csc_array((signs, nearest, starts), (len(owners), len(points))) @ points
        prototypes = prototypes + 0.5 * (1 - epoch / 31) * (towards - net * prototypes) / total.clip(1)
    return _classified_by(best[1].astype(float), classes[owners], inputs)


def study(name, case, inputs, threads):
    """A short run for each size. Its `cost`, variance times CPU seconds, gives the time to any precision."""
    from ..studies.costs import baseline_cost

    start = time.perf_counter()
    # Long enough for some 30 reference sets, without which the variance is a guess.
    cells = [
        baseline_cost(*PROBLEM.values(), case.n_features, size, 0.05 + size * 7e-5)
        for size in case.study_sizes
    ]
    cost, error, error_se = np.transpose(cells)
    return {"cost": cost, "error": error, "error_se": error_se, "sampling": time.perf_counter() - start}


def read(name, case, inputs, threads):
    points, labels = readers(case)[name](case, table_path(case, inputs))
    return {"points": points, "labels": labels}


def peers(case, threads):
    """The installed peers for a case, the likely winner first, since it sets the others' time limit."""
    trees = ["pykdtree", "nanoflann", "intelex tree", "cKDTree"]
    scans = ["FAISS", "FAISS in parts", "intelex", "scikit-learn"]
    order = scans + trees if case.n_features > 12 else trees + scans
    offered = searchers(np.empty((0, case.n_features)), 1, "euclidean", threads)
    searching = [name for name in order if name in offered]
    function, names = {
        "neighbors": (neighbors, searching),
        "vote": (vote, searching),
        "mean": (mean, searching),
        "answer": (model_peers.answer, ["scikit-learn"]),
        "picks": (model_peers.picks, ["scikit-learn"]),
        "suspects": (model_peers.suspects, ["cleanlab"]),
        "ball": (ball, searching),
        "curve": (curve, searching),
        "density": (density, DENSITIES),
        "window_vote": (window_vote, DENSITIES),
        "pnn": (window_vote, DENSITIES),
        "bandwidth": (bandwidth, ["NumPy", "statsmodels"]),
        "edit": (edit, [*searching, "imbalanced-learn"]),
        "condense": (condense, ["NumPy"]),
        "quantize": (quantize, ["FAISS", "scikit-learn"]),
        "study": (study, ["cKDTree"]),
        "read": (read, readers(case)),
    }[case.job]
    return {
        name: partial(function, name) for name in names if name not in OPTIONAL or find_spec(OPTIONAL[name])
    }


def on_cluster(peer, case, inputs):
    """One task for each chunk of queries, or each fold, over the same Dask arrays as ours."""
    import dask

    def task(points, queries, **options):
        # intelex refuses an array that has been unpickled.
        points, queries = (own if own is None else own.astype(own.dtype.name) for own in (points, queries))
        return peer(case, inputs._replace(points=points, queries=queries), 1, **options)

    points = dask.delayed(np.concatenate)(list(inputs.points.to_delayed().ravel()))
    blocks = [None] if inputs.queries is None else inputs.queries.to_delayed().ravel()
    inputs = inputs._replace(points=None, queries=None)
    parts = [{"folds": [fold]} for fold in range(N_FOLDS)] if case.job == "curve" else [{}]
    found = dask.compute(*(dask.delayed(task)(points, block, **part) for block in blocks for part in parts))
    return {name: np.concatenate([part[name] for part in found]) for name in found[0]}
