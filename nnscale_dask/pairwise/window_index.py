"""Reference rows arranged for window sums: a tree per group, in units of the bandwidth."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..kernels.search.distance import all_finite
from ..kernels.search.topk import NO_ROWS
from ..kernels.search.tree import build_tree
from ..kernels.search.tree_search import leaf_order, make_metric
from ..kernels.search.window_sums import EPANECHNIKOV, GAUSSIAN, HYPERCUBE, Window, sum_windows
from .arrays import Array, Points
from .checks import positive_per_feature
from .own_window import OwnWindowIndex, WindowFunction

WINDOWS = {"gaussian": GAUSSIAN, "epanechnikov": EPANECHNIKOV, "hypercube": HYPERCUBE}
OWN = -1
_LEAF_SIZE = 512
_FEWEST_MULTIPLIED = 16  # Features. With fewer, the exponential takes most of the time.
_PRODUCT_ERROR = 2e-10  # In a term's base-2 logarithm, at worst.


@dataclass(frozen=True, eq=False)
class WindowShape:
    kind: int
    bandwidth: Floats  # A scalar, or one per feature.
    scales: Floats  # Each multiplies the bandwidth, and gives a sum of its own.
    n_features: int
    function: WindowFunction | None = None  # Of the kind OWN.

    @classmethod
    def named(
        cls, window: str | WindowFunction, bandwidth: ArrayLike, scales: ArrayLike | None, n_features: int
    ) -> "WindowShape":
        if not (callable(window) or (isinstance(window, str) and window in WINDOWS)):
            raise ValueError(f"Unknown window {window!r}. Use one of {', '.join(WINDOWS)}, or a function.")
        factors = np.atleast_1d(1.0 if scales is None else scales)
        factors = positive_per_feature(factors, "scales", len(factors))
        if not (factors.size and factors.min() > 1e-100 and factors.max() < 1e100):
            raise ValueError("scales must hold at least one factor, each between 1e-100 and 1e100.")
        widths = positive_per_feature(bandwidth, "bandwidth", n_features)
        if isinstance(window, str):
            return cls(WINDOWS[window], widths, factors, n_features)
        return cls(OWN, widths, factors, n_features, window)

    def log_volumes(self) -> Floats:
        """The integral of the window at each scale: with a peak of one, unless it is the user's own."""
        n = self.n_features
        unit = {
            GAUSSIAN: n / 2 * math.log(2 * math.pi),
            EPANECHNIKOV: n / 2 * math.log(math.pi) - math.lgamma(n / 2 + 2),
            HYPERCUBE: 0.0,
            OWN: 0.0,
        }[self.kind]
        return unit + np.log(np.broadcast_to(self.bandwidth, n)).sum() + n * np.log(self.scales)

    def draw(self, rng: np.random.Generator | np.random.RandomState, count: int) -> Floats:
        """Offsets whose density is the window."""
        if self.function:
            raise ValueError(f"Nothing can be drawn from a window function. Use one of {', '.join(WINDOWS)}.")
        shape = count, self.n_features
        offsets = rng.uniform(-0.5, 0.5, shape) if self.kind == HYPERCUBE else rng.standard_normal(shape)
        if self.kind == EPANECHNIKOV:  # The shadow of a uniform sphere in four more dimensions.
            offsets /= np.sqrt((offsets**2).sum(axis=1) + rng.chisquare(4, count))[:, None]
        return offsets * self.bandwidth


def _for_products(values: Floats, widths: Floats, bits_per_key: float) -> tuple[Floats, float]:
    """The points' norms, and the largest that a query may have. Far from the origin, products lose digits."""
    with np.errstate(over="ignore"):
        norms = (
            np.einsum("ij,ij,i->j", values, values, widths**-2.0)
            if widths.size
            else np.einsum("ij,ij->j", values, values)
        )
    # A key is a sum of n + 2 terms, whose magnitudes add up to at most twice both norms.
    allowed = _PRODUCT_ERROR / (4 * (len(values) + 2) * 2.0**-53 * bits_per_key) - norms.max()
    return (norms, float(allowed)) if allowed > 0 else (np.zeros(0), 0.0)


class WindowIndex:
    """`groups` numbers each row's sum, from 0 to n_groups - 1. A period needs a scalar bandwidth."""

    def __init__(
        self,
        reference: Array,
        shape: WindowShape,
        groups: Integers | None = None,
        n_groups: int = 1,
        weights: Floats | None = None,
        period: float | None = None,
        n_threads: int = 1,
    ) -> None:
        n_rows, n_features = reference.shape
        self.n_groups, self._shape = n_groups, shape
        # Powers of two bring the bandwidth near one without rounding any coordinate.
        widths, self._exponents = np.frexp(shape.bandwidth)
        groups = np.zeros(n_rows, np.int64) if groups is None else groups
        kept = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        kept = kept[np.argsort(groups[kept].astype(np.min_scalar_type(n_groups)), kind="stable")]
        sizes = np.bincount(groups[kept], minlength=n_groups)
        self._present = np.flatnonzero(sizes)
        if not len(kept):
            return
        points = self._in_units(
            reference if len(self._present) == 1 and len(kept) == n_rows else reference[kept]
        )
        bounds = np.append(0, np.cumsum(sizes[self._present])) if len(self._present) > 1 else None
        tree = build_tree(points, _LEAF_SIZE, bounds, n_threads)
        rows = tree.points.rows
        rows[:] = kept[rows]

        reach = shape.scales * (1 if widths.ndim else widths)
        edges = {GAUSSIAN: 0.5 / math.log(2) / reach**2, EPANECHNIKOV: reach**2, HYPERCUBE: reach / 2}[
            shape.kind
        ]
        self._offsets = -np.log(edges) if shape.kind == EPANECHNIKOV else np.zeros(len(edges))
        if widths.ndim:
            tree.boxes[..., :n_features] /= widths
            tree.boxes[:] += abs(tree.boxes) * np.array(
                [[-1e-15], [1e-15]]
            )  # Room for that division's rounding.
        widths = widths if widths.ndim else np.zeros(0)
        tree_weights = np.zeros(0)
        if weights is not None:
            self._offsets += np.log(weights.max())
            tree_weights = weights[rows] / weights.max()
            if shape.kind == GAUSSIAN:
                tree_weights = np.log2(weights[rows]) - np.log2(weights.max())
        box = None if period is None else np.ldexp(period, -self._exponents)
        metric = make_metric(np.inf if shape.kind == HYPERCUBE else 2, box, n_features)
        self._tree = tree
        may_multiply = shape.kind == GAUSSIAN and period is None and n_features >= _FEWEST_MULTIPLIED
        products = (
            _for_products(tree.points.values, widths, edges.max()) if may_multiply else (np.zeros(0), 0.0)
        )
        self._window = Window(
            shape.kind, edges, widths, 1 / widths, metric, tree_weights, math.log2(len(kept)), *products
        )

    def _in_units(self, points: Array) -> Floats:
        with np.errstate(over="ignore"):
            scaled = frozen(points * np.ldexp(1.0, -self._exponents, dtype=float).reshape(-1))
        if not all_finite(scaled):
            raise ValueError("The bandwidth is too small for these values: their ratio overflows. Raise it.")
        return scaled

    def log_sums(self, queries: Array, excluded: Integers = NO_ROWS, n_threads: int = 1) -> Floats:
        """log sum(weight * window with a peak of one), as (query, scale, group)."""
        logs = np.full((len(queries), len(self._shape.scales), self.n_groups), -np.inf)
        if not self._present.size:
            return logs
        queries = self._in_units(queries)
        order = leaf_order(self._tree, queries, n_threads)

        def add(start: int, stop: int) -> None:
            tasks = np.array([(root, start, stop, group) for root, group in enumerate(self._present)])
            sum_windows(self._tree, self._window, queries, order, excluded, tasks, logs)

        seconds = 5e-11 * len(queries) * len(self._tree.points.rows) * (queries.shape[1] + 8 * logs.shape[1])
        in_parts(add, len(queries), n_threads, min(seconds, len(queries) / 96))
        return logs + self._offsets[:, None]

    def log_sums_by_set(self, queries: Floats, excluded: Integers, n_sets: int) -> Floats:
        """Where queries and groups fall into `n_sets` equal runs, each run's sums over its own groups only."""
        per_set, n_columns = len(queries) // n_sets, self.n_groups // n_sets
        sets, columns = np.divmod(self._present, n_columns)
        tasks = np.column_stack([np.arange(len(sets)), sets * per_set, (sets + 1) * per_set, columns])
        logs = np.full((len(queries), len(self._shape.scales), n_columns), -np.inf)
        sum_windows(
            self._tree, self._window, self._in_units(queries), np.arange(len(queries)), excluded, tasks, logs
        )
        return logs + self._offsets[:, None]


class WindowSums(Protocol):
    def log_sums(self, queries: Points, excluded: Integers = NO_ROWS, n_threads: int = 1) -> Floats: ...


def index_windows(
    reference: Array,
    shape: WindowShape,
    groups: Integers | None,
    n_groups: int,
    weights: Floats | None,
    period: float | None = None,
    n_threads: int = 1,
) -> WindowSums:
    if shape.function is None:
        return WindowIndex(reference, shape, groups, n_groups, weights, period, n_threads)
    from scipy import sparse

    rows = np.arange(len(reference))
    entries = (
        np.ones(len(rows)) if weights is None else weights,
        (rows, 0 * rows if groups is None else groups),
    )
    widths = [shape.bandwidth * scale for scale in shape.scales]
    return OwnWindowIndex(reference, shape.function, widths, sparse.csr_array(entries, (len(rows), n_groups)))
