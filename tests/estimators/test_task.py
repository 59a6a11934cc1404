import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits

from nnscale_dask.estimators.task import holds_quantities

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(2000, 4))
SIGNAL = POINTS[:, 0] + RNG.normal(scale=0.5, size=2000)
DIGITS = load_digits(return_X_y=True)
BY_FREQUENCY = np.array([30, 16, 27, 24, 26, 13, 9, 6, 2.5, 1.5, 0.4, 8, 3, 0.3, 2, 0.2])

CLASSES = {
    "two values": (POINTS, (SIGNAL > 0) * 0.5),
    "ratings": (POINTS, (3 + SIGNAL).round().clip(1, 5)),
    "seven grades": (POINTS, (6 + SIGNAL).round().clip(3, 9)),
    "fractional codes": (POINTS, (2 + SIGNAL).round().clip(1, 3) / 2),
    "digits": DIGITS,
    "regions in no order": (POINTS, 101 * RNG.permutation(26)[(13 + 4 * SIGNAL).astype(int).clip(0, 25)]),
    "codes in order of appearance": (POINTS, RNG.choice(16, 2000, p=BY_FREQUENCY / BY_FREQUENCY.sum())),
    "a tiny table": (POINTS[:4], np.array([0, 1, 2, 2])),
    "a constant": (POINTS, np.ones(2000)),
}
QUANTITIES = {
    "fractions": (POINTS, SIGNAL.round(1)),
    "a few fractions that never recur": (POINTS[:5], SIGNAL[:5]),
    "prices": (POINTS, (2000 * np.exp(SIGNAL / 3)).round(-1)),
    "prices that no feature explains": (POINTS[:200], RNG.integers(10**5, size=200)),
    "counts": (POINTS, RNG.poisson(np.exp(SIGNAL / 2))),
    "counts that no feature explains": (POINTS, RNG.poisson(4, 2000)),
    "even steps": (POINTS, SIGNAL.argsort().argsort() // 100),
    "diabetes": load_diabetes(return_X_y=True),
}


@pytest.mark.parametrize("name", [*CLASSES, *QUANTITIES])
def test_quantities_are_told_from_codes_in_any_row_order(name):
    points, labels = (CLASSES | QUANTITIES)[name]
    for order in (slice(None), np.argsort(labels), RNG.permutation(len(labels))):
        assert holds_quantities(points[order], labels[order]) is (name in QUANTITIES)


def test_gaps_and_useless_columns_are_passed_over():
    points, labels = QUANTITIES["even steps"]
    points = np.column_stack([points * 1e200, np.zeros(2000), np.full(2000, np.nan)])
    assert holds_quantities(points, np.where(np.arange(2000) % 3, labels, np.nan))
    assert not holds_quantities(points, np.full(2000, np.nan))


def test_the_guess_does_not_import_scikit_learn():
    code = "import sys, nnscale_dask.estimators.task; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
