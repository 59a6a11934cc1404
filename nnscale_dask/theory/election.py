"""H(eta): the chance that k independent labels with law eta elect each class, ties split evenly."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..kernels.losses.expected_votes import can_enumerate, expected_wins
from ..problems.base import Floats

_BATCH_VALUES = 2**18


def elect(shares: Floats, k: int) -> Floats:
    """H for `shares` of shape (n_points, n_classes)."""
    if k == 1:
        return shares
    if shares.shape[1] == 2:
        # An even vote with its ties split is the odd vote below it.
        half = (k + 1) // 2
        return special.betainc(half, half, shares.clip(0, 1))
    return _in_batches(shares, shares, k)


def _slope_of_two(shares: Floats, k: int) -> Floats:
    half = (k + 1) // 2
    log_slope = special.xlogy(half - 1, abs(shares[:, 0] * shares[:, 1])) - special.betaln(half, half)
    return np.exp(log_slope)[:, None]


def elect_with_one_other(shares: Floats, other: Floats, k: int) -> Floats:
    """H when one of the k labels has the law `other`. It is linear in `other`."""
    if k == 1:
        return other
    if shares.shape[1] == 2:
        return elect(shares, k) + _slope_of_two(shares, k) * (other - shares) / k
    return _in_batches(shares, other, k)


def elect_slope(shares: Floats, direction: Floats, k: int) -> Floats:
    """The derivative of H along `direction`, whose rows sum to zero."""
    if k == 1:
        return direction
    if shares.shape[1] == 2:
        return _slope_of_two(shares, k) * direction
    # It is linear, and a direction from the far tails would be lost in the sum.
    sizes = np.maximum(abs(direction).max(axis=1, keepdims=True), np.finfo(float).tiny)
    return k * sizes * (elect_with_one_other(shares, shares + direction / sizes, k) - elect(shares, k))


def _in_batches(shares: Floats, other: Floats, k: int) -> Floats:
    if can_enumerate(k, shares.shape[1]):
        size = max(1, _BATCH_VALUES // (k * shares.shape[1]))
        parts = (slice(start, start + size) for start in range(0, len(shares), size))
        return np.concatenate(
            [expected_wins(np.stack([other[at], *[shares[at]] * (k - 1)], 1)) for at in parts]
        )
    n_frequencies = min(shares.shape[1] * k, int(10 * k**0.5) + 20) + 1
    size = max(1, _BATCH_VALUES // (shares.shape[1] * n_frequencies))
    starts = range(0, len(shares), size)
    return np.concatenate(
        [_many_classes(shares[i : i + size], other[i : i + size], k, n_frequencies) for i in starts]
    )


def _many_classes(shares: Floats, other: Floats, k: int, n_frequencies: int) -> Floats:
    """Count votes as independent Poisson variables, then condition on their total by a Fourier sum.

    A winner with m votes needs the rest at m or fewer. A tie with t others is worth
    1 / (t + 1), the integral of u^t, so each tied class carries a factor u. The label with the
    law `other` is a first-order perturbation, carried as the second part of a dual number.
    """
    n_classes = shares.shape[1]
    roots = np.exp(2j * np.pi * np.arange(n_frequencies // 2 + 1) / n_frequencies)
    folded = np.where((abs(roots.imag) < 1e-12), 1, 2) * roots**-k
    rates, nudges = (k * shares).T[..., None] * roots, other.T[..., None] * roots
    nodes, weights = special.roots_sh_legendre((n_classes + 1) // 2)
    term = np.exp(-k * shares).T[..., None] * np.ones_like(roots)
    exactly = np.array([term, np.zeros_like(term)])
    fewer, wins = np.zeros_like(exactly), np.zeros_like(term)
    for votes in range(1, k + 1):
        fewer += exactly
        exactly = np.array([exactly[0] * rates / votes, exactly[0] * nudges])
        if votes * n_classes < k:
            continue
        for node, weight in zip(nodes, weights, strict=True):
            wins += weight * _dual_products_of_others(fewer + node * exactly, exactly)
    total = np.exp(special.xlogy(k - 1, k) - k - special.gammaln(k))
    return (wins * folded).real.sum(axis=-1).T / (n_frequencies * total)


def _dual_products_of_others(
    factors: NDArray[np.complex128], own: NDArray[np.complex128]
) -> NDArray[np.complex128]:
    """For each class, the first-order part of own * (the product of the other classes' factors)."""
    product = own.copy()
    n_classes = factors.shape[1]
    for order in (range(n_classes), range(n_classes - 1, -1, -1)):
        value, change = 1.0, 0.0
        for label in order:
            product[1, label] = product[1, label] * value + product[0, label] * change
            product[0, label] *= value
            value, change = value * factors[0, label], value * factors[1, label] + change * factors[0, label]
    return product[1]
