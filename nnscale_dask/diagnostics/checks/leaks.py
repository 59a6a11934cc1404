"""Columns that give the label away, alone or together, where all the others cannot."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...curves.target import Target
from ...findings.checks import Leak
from ...kernels.runtime.jit import Floats, Integers
from ..contrast import Candidate, Contrast
from ..probe import Probe
from ..side_columns import SideColumn
from ..view import View

_MOST_ROWS = 8000
# Of the disagreement that chance gives. A restated label may have slips, where a measurement must be all but exact.
_WITH_SLIPS, _ALL_BUT_EXACT = 0.2, 0.03
# A table is simply easy if, without the columns, it leaves less than this share of the constant answer's loss.
_EASY = 0.2
_WORSE = 3  # Without them the loss is this many times theirs. Otherwise they are just the best features.
_MOST_LEVELS, _MOST_TERMS = 50, 8


class _Giveaway(NamedTuple):
    columns: list[str]
    values: Floats  # Rows that stand together in this order have like labels.
    is_measurement: bool


class _Disagreement:
    """Of rows that are next in a column's order, as a share of that of any two."""

    def __init__(self, target: Target, owners: Integers) -> None:
        self._target, self._owners = target, owners
        # Even the label itself changes along its own order.
        self._least, self._by_chance = self._mean(target.values), self._mean(np.zeros(len(owners)))

    def _mean(self, values: np.ndarray) -> float:
        order = np.argsort(values, kind="stable")  # The rows are shuffled, so ties stand at random.
        is_pair = np.diff(self._owners[order]) != 0
        return float(self._target.mismatch(order[:-1], order[1:]) @ is_pair / max(1, is_pair.sum()))

    def __call__(self, values: Floats) -> float:
        room = self._by_chance - self._least
        return (self._mean(values) - self._least) / room if room > self._by_chance / 2 else 1


def _is_measurement(column: SideColumn, values: Floats, n_strata: int, share: _Disagreement) -> bool:
    """It is none if having its commonest value or a gap tells as much, as with an amount that only one class pays."""
    _, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if column.names is not None or len(sizes) <= 2 * n_strata:
        return False
    return share((levels == sizes.argmax()).astype(np.float64)) > _WITH_SLIPS


def _alone(
    columns: Sequence[SideColumn], rows: Integers, strata: Integers, share: _Disagreement
) -> Iterator[_Giveaway]:
    """Each that gives it away by itself. They are barred together, since one would stand in for another."""
    found = []
    for column in columns:
        if (left := share(column.values[rows])) <= _WITH_SLIPS:
            is_measurement = _is_measurement(column, column.values[rows], strata.max() + 1, share)
            if left <= _ALL_BUT_EXACT or not is_measurement:
                found.append((left, column.name, column.values[rows], is_measurement))
    if found:
        _, names, values, are_measurements = zip(*sorted(found, key=lambda own: own[0]), strict=True)
        yield _Giveaway(list(names), values[0], all(are_measurements))


def _told(values: Floats, strata: Integers) -> Integers:
    """The class that each row's value all but implies, or -1."""
    levels, n_strata = np.unique(values, return_inverse=True)[1], strata.max() + 1
    counts = np.bincount(levels * n_strata + strata, minlength=(levels.max() + 1) * n_strata).reshape(
        -1, n_strata
    )
    leaders, sizes, shares = counts.argmax(axis=1), counts.sum(axis=1), counts.sum(axis=0) / len(strata)
    is_pure = sizes - counts.max(axis=1) <= _WITH_SLIPS / 2 * sizes * (1 - shares[leaders])
    is_no_luck = shares[leaders] ** sizes < 1e-4
    return np.where(is_pure & is_no_luck, leaders, -1)[levels]


def _flags(
    columns: Sequence[SideColumn], rows: Integers, strata: Integers, share: _Disagreement
) -> Iterator[_Giveaway]:
    """Flags or categories of which each value tells a part of a class, as the causes of a failure do."""
    told = {
        own.name: _told(own.values[rows], strata)
        for own in columns
        if len(np.unique(own.values[rows])) <= (_MOST_LEVELS if own.names else 3)
    }
    told = {name: own for name, own in told.items() if own.max() >= 0}
    names, together = [], np.full(len(rows), -1)
    while told:
        gains = {name: np.count_nonzero((own >= 0) & (together < 0)) for name, own in told.items()}
        if not gains[best := max(gains, key=gains.__getitem__)]:
            break
        names.append(best)
        together = np.where(together < 0, told.pop(best), together)
    if len(names) > 1 and share(together.astype(np.float64)) <= _WITH_SLIPS:
        yield _Giveaway(names, together.astype(np.float64), False)


def _terms(columns: Sequence[SideColumn], rows: Integers, target: Target) -> Iterator[_Giveaway]:
    """A few columns that add up to the target, as its parts do."""
    numbers = [own for own in columns if own.names is None and np.isfinite(own.values[rows]).all()]
    if not 1 < len(numbers) <= min(len(rows) // 5, _MOST_LEVELS * 2):
        return
    terms = np.column_stack([own.values[rows] for own in numbers])
    terms /= np.maximum(abs(terms).max(axis=0), np.finfo(float).tiny)
    terms, values = terms - terms.mean(axis=0), target.values - target.values.mean()
    slopes = np.linalg.lstsq(terms.T @ terms, terms.T @ values)[0]
    rounding = _ALL_BUT_EXACT**2 * values.std()
    names = [
        own.name
        for own, part in zip(numbers, abs(slopes) * terms.std(axis=0), strict=True)
        if part > rounding
    ]
    if np.std(terms @ slopes - values) < rounding and 1 < len(names) <= _MOST_TERMS:
        yield _Giveaway(names, terms @ slopes, True)


def _beside(values: Floats, rows: Integers, queries: Integers) -> Integers:
    """The two rows on either side of each query in that order, as voters."""
    order = np.argsort(values, kind="stable")
    place_of_row = np.zeros(rows.max() + 1, np.int64)
    place_of_row[rows[order]] = np.arange(len(rows))
    places = place_of_row[queries, None] + [-2, -1, 1, 2]
    return np.where((places >= 0) & (places < len(rows)), rows[order[places.clip(0, len(rows) - 1)]], -1)


def _tightened(view: View, columns: list[str]) -> View:
    return view.without(columns).noting(Leak(columns[0], columns=columns))


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    rows = np.union1d(np.arange(min(_MOST_ROWS, len(view.kept))), probe.queries)
    rows = np.random.default_rng(0).permutation(rows)
    target, columns = view.target.take(rows), [own for own in view.features if own.name not in view.trusted]
    share = _Disagreement(target, probe.owners[rows])
    for own in (
        *_alone(columns, rows, target.strata, share),
        *_flags(columns, rows, target.strata, share),
        *_terms(columns, rows, target),
    ):
        is_dropped = view.from_columns(own.columns)
        if is_dropped.all():
            continue
        theirs = probe.estimate(_beside(own.values, rows, probe.queries))
        rest = min(probe.without(is_dropped).barring(probe.owners), key=lambda estimate: estimate.loss)
        left = rest.loss / probe.baseline
        if own.is_measurement:  # Where nothing else tells anything, it is simply the signal.
            is_suspect = (
                _EASY <= left < 1 - 2 * rest.standard_error(probe.owners[probe.queries]) / probe.baseline
            )
        else:
            is_suspect = left >= _EASY or (len(own.columns) == 1 and share(own.values) <= _ALL_BUT_EXACT)
        if is_suspect and rest.loss >= _WORSE * theirs.loss:
            yield Candidate([Contrast(rest.minus(theirs), rest.loss)], partial(_tightened, view, own.columns))
