"""A user's optional methods against what `sample` draws. The low-variance estimators trust them all."""

import numpy as np

from .base import Floats, Labels, Problem, knows_target

_N_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 2**20, 2**11, 2**17
_MOST_FEATURES = 32  # That are tested one by one.
_SURE = 5.5  # Standard errors. Of a few hundred tests on a right problem, one fails in 100,000 problems.
_FEWEST_HITS = 30
_MOST_KURTOSIS = 20  # Normal noise has 3, and exponential noise 9.
_ROUNDING = 1e-4  # Of the targets' spread. Residuals far below it may come from single precision.


def _is_off(terms: Floats, variances: Floats) -> bool:
    """Each column should sum to zero."""
    return bool((abs(terms.sum(axis=0)) > _SURE * np.sqrt(variances.sum(axis=0)) + 1e-6).any())


def _probes(points: Floats, guide: Floats, period: float | None) -> Floats:
    """Bounded functions of the points, odd and even in each feature, as (point, function)."""
    points, guide = points[:, :_MOST_FEATURES], guide[:, :_MOST_FEATURES]
    if period:
        angles = 2 * np.pi / period * points
        return np.hstack([np.sin(angles), np.cos(angles), np.cos(2 * angles)])
    spreads = np.diff(np.quantile(guide, [0.16, 0.84], axis=0), axis=0)[0]
    odd = np.tanh((points - np.median(guide, axis=0)) / np.where(spreads > 0, spreads, 1))
    return np.column_stack([odd, odd**2, (odd**2).mean(axis=1)])


def _check_posterior(problem: Problem, points: Floats, classes: Labels) -> None:
    posterior = np.asarray(problem.posterior(points), float)
    is_off = classes.max() >= posterior.shape[1] or posterior.min() < -1e-12
    is_off = is_off or (posterior[np.arange(len(classes)), classes] <= 0).any()
    probes = _probes(points, points, problem.period)
    for label, chances in enumerate(() if is_off else posterior.T):
        # With too few cases expected, a sum is far from normal.
        if min(chances.sum(), (1 - chances).sum()) > _FEWEST_HITS:
            weights = np.column_stack(
                [np.ones(len(points)), chances - chances.mean(), probes - probes.mean(axis=0)]
            )
            variances = (chances * (1 - chances))[:, None] * weights**2 + _SURE / len(points)
            is_off |= _is_off(((classes == label) - chances)[:, None] * weights, variances)
    if is_off:
        name = type(problem).__name__
        raise ValueError(
            f"{name}.posterior disagrees with the classes that {name}.sample draws. "
            "Column c must be the chance of class c at each point, label noise included."
        )


def _check_moments(problem: Problem, points: Floats, targets: Floats) -> None:
    name, means, variances = (
        type(problem).__name__,
        problem.target_mean(points),
        problem.target_variance(points),
    )
    # With the mean variance added, a few points that claim almost none cannot drown the rest.
    units = np.sqrt(variances + np.mean(variances) + (_ROUNDING * targets.std()) ** 2).clip(1e-150)
    residuals = (targets - means) / units
    levels = np.reshape(means, (-1, 1))
    probes = np.hstack([_probes(points, points, problem.period), _probes(levels, levels, None)])
    terms = residuals[:, None] * np.column_stack([np.ones(len(points)), probes])
    # A little more variance lets the rounding of targets without noise pass.
    if not np.isfinite(terms).all() or _is_off(terms, terms**2 + 0.01):
        raise ValueError(
            f"{name}.target_mean disagrees with the targets that {name}.sample draws. "
            "It must be their mean at each point."
        )
    surplus = (residuals**2 - variances / units**2)[:, None] * np.hstack([1 + probes, 1 - probes])
    scores = surplus.sum(axis=0) / np.sqrt((surplus**2 + 0.01).sum(axis=0))
    # Under heavy tails a sample's variance is usually too low, so only one that is too high is evidence.
    is_light_tailed = np.mean(residuals**4) <= _MOST_KURTOSIS * np.mean(residuals**2) ** 2
    if scores.max() > _SURE or (is_light_tailed and scores.min() < -_SURE):
        raise ValueError(
            f"{name}.target_variance disagrees with the targets that {name}.sample draws. "
            "It must be their variance about target_mean at each point, and not their standard deviation."
        )


def _keeps_its_law(problem: Problem, points: Floats, rng: np.random.Generator) -> bool:
    """A Metropolis step under `density` leaves the sample's law unchanged only if that is its density."""
    here, period = np.asarray(problem.density(points), float), problem.period
    if not (here > 0).all():
        return False
    before = _probes(points, points, period)
    for length in (1, 0.3):
        # Differences of other points are symmetric, and lie in any plane that the points do.
        first, second = (points[rng.permutation(len(points))] for _ in range(2))
        moved = points + length / np.sqrt(points.shape[1]) * (first - second)
        moved = moved % period if period else moved
        there = np.asarray(problem.density(moved), float)
        if not (there >= 0).all():
            return False
        changes = np.column_stack([_probes(moved, points, period) - before, np.tanh(np.log(there / here))])
        changes *= np.minimum(there / here, 1)[:, None]
        if _is_off(changes, changes**2):
            return False
    return True


def _integral(problem: Problem, points: Floats, rng: np.random.Generator) -> float:
    """Of `density`, if it is surely not one. With q a known density, E_q[p / (p + q)] over E_p[q / (p + q)] is that."""
    from scipy import stats

    count, width = points.shape
    if problem.period:
        others = rng.uniform(0, problem.period, points.shape)
        log_known = np.full((2, count), -width * np.log(problem.period))
    else:
        guide, points = np.split(points, 2)
        known = stats.multivariate_normal(guide.mean(axis=0), np.cov(guide.T), allow_singular=True)
        others = known.rvs(len(points), rng).reshape(points.shape)
        log_known = np.array([known.logpdf(points), known.logpdf(others)])
    log_ratios = np.log([problem.density(points), problem.density(others)]) - log_known
    own, other = 1 / (1 + np.exp(log_ratios[0])), 1 / (1 + np.exp(-log_ratios[1]))
    gap = abs(own.sum() - other.sum())
    is_sure = gap > _SURE * np.sqrt(len(own) * (own.var() + other.var()) + _SURE) + 1e-3 * own.sum()
    return float(other.sum() / own.sum()) if is_sure else 1.0


@np.errstate(all="ignore")  # The methods are asked outside the support.
def check_agreement(problem: Problem, n_features: int) -> None:
    """Built-in problems are checked by the tests instead."""
    inner = getattr(problem, "problem", None)
    if type(problem).__module__.startswith(f"{__package__}."):
        if inner is not None:
            check_agreement(inner, getattr(problem, "n_inner", n_features))
        return
    if not (knows_target(problem) or problem.provides("density")):
        return
    rng, name = np.random.default_rng(0), type(problem).__name__
    count = 2 ** int(np.log2(np.clip(_N_VALUES / n_features, _FEWEST_DRAWS, _MOST_DRAWS)))
    points, targets = problem.sample(rng, count, n_features)
    points = np.asarray(points, float)
    if problem.is_regression and knows_target(problem):
        _check_moments(problem, points, np.asarray(targets, float))
    elif knows_target(problem):
        _check_posterior(problem, points, np.asarray(targets, np.int64))
    if not problem.provides("density"):
        return
    if not _keeps_its_law(problem, points, rng):
        raise ValueError(
            f"{name}.density disagrees with the points that {name}.sample draws. It must be their density in all "
            "the features, and zero wherever they cannot lie. Fix it, or remove it."
        )
    if (
        problem.intrinsic_dimension(n_features) == n_features
        and (total := _integral(problem, points, rng)) != 1
    ):
        raise ValueError(
            f"{name}.density integrates to about {total:.3g}, and not to 1. Normalise it, or remove it."
        )
