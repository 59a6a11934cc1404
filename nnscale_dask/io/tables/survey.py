"""One pass over a table's rows: which can be used, their gaps, categories and classes, and a sample of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...text.texts import Texts
from .categories import GAP, Categories, Name
from .pieces import Piece
from .targets import MOST_CLASSES, Labels, Numbers, as_categories

_MOST_COUNTED = 100_000  # Distinct values of a column that is read in pieces. More are of no use.
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES = 2**16, 2**10, 2**23
NO_ROWS = np.zeros(0, np.int64)


class Rows(NamedTuple):
    """Some of a table's rows: the listed ones, or all the others."""

    listed: NDArray[np.int64] = NO_ROWS  # Ascending.
    are_others: bool = True

    def count_before(self, row: int) -> int:
        n_listed = int(np.searchsorted(self.listed, row))
        return row - n_listed if self.are_others else n_listed

    def within(self, start: int, stop: int) -> "Rows":
        """Counted from `start`."""
        first, last = np.searchsorted(self.listed, [start, stop])
        return Rows(self.listed[first:last] - start, self.are_others)

    def selector(self, n_rows: int) -> NDArray[np.bool_] | slice:
        if self.are_others and not len(self.listed):
            return slice(None)
        is_chosen = np.full(n_rows, self.are_others)
        is_chosen[self.listed] = not self.are_others
        return is_chosen

    def in_table(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """The table's row for each place among these rows."""
        if not self.are_others:
            return self.listed[places]
        return places + np.searchsorted(self.listed - np.arange(len(self.listed)), places, side="right")


@dataclass
class Survey:
    """Every count is over the rows that are used."""

    n_rows: int
    empty_rows: NDArray[np.int64]  # Without a value in any feature.
    unlabelled_rows: NDArray[np.int64]  # With values, and left out for want of a label.
    n_rows_with_gaps: int
    gaps: NDArray[np.int64]  # Of each column of numbers.
    categories: list[Counter[Name]]
    category_gaps: list[int]  # Of each column of categories, and then of prose.
    classes: Counter[Name]  # Incomplete once there are over MOST_CLASSES.
    sample: Piece  # All the rows, if there is one piece.

    @property
    def used(self) -> Rows:
        return Rows(np.union1d(self.empty_rows, self.unlabelled_rows))


def _of_words(piece: Piece) -> list[Categories | Texts]:
    return [*piece.categories, *piece.texts]


def _find_gaps(piece: Piece) -> tuple[NDArray[np.bool_] | None, NDArray[np.int32]]:
    """Where the numbers have gaps, or None; and how many fields' values each row lacks."""
    n_lacking = np.zeros(len(piece.numbers), np.int32)
    for column in _of_words(piece):
        n_lacking += column.is_gap
    with np.errstate(over="ignore", invalid="ignore"):
        if piece.numbers.dtype.kind != "f" or np.isfinite(piece.numbers.sum()):
            return None, n_lacking
    is_gap = ~np.isfinite(piece.numbers)
    return is_gap, n_lacking + is_gap.sum(axis=1)


def _join_categories(parts: Sequence[Categories]) -> Categories:
    codes: list[NDArray[np.integer]] = []
    names: list[Name] = []
    for part in parts:
        occurring, places = np.unique(part.codes, return_inverse=True)
        codes.append(np.where(part.codes == GAP, GAP, places + len(names)))
        names += [part.names[code] if code != GAP else None for code in occurring.tolist()]  # type: ignore[misc]
    return Categories(np.concatenate(codes), []).renamed(names)


def _join_labels(parts: Sequence[Labels]) -> Labels:
    if all(isinstance(part, Numbers) for part in parts):
        return Numbers(*map(np.concatenate, zip(*parts, strict=True)))
    return _join_categories([as_categories(part) for part in parts])


def _join(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    labels = [piece.labels for piece in pieces if piece.labels is not None]
    return Piece(
        np.concatenate([piece.numbers for piece in pieces]),
        [_join_categories(parts) for parts in zip(*(piece.categories for piece in pieces), strict=True)],
        _join_labels(labels) if labels else None,
        [Texts.joined(parts) for parts in zip(*(piece.texts for piece in pieces), strict=True)],
    )


def _sampled_rows(n_rows: int, n_columns: int) -> Rows:
    """The same however the table is cut into pieces."""
    size = max(_FEWEST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns))
    if size >= n_rows:
        return Rows()
    return Rows(np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)), are_others=False)


def _add_counts(counts: Counter[Name], values: Categories) -> None:
    if len(counts) <= _MOST_COUNTED:
        counts.update(values.counts())


def survey_pieces(pieces: Iterable[Piece], n_rows: int, *, needs_labels: bool) -> Survey:
    empty_rows, unlabelled_rows, samples = [], [], []
    start = 0
    for piece in pieces:
        size, n_numbers = piece.numbers.shape
        n_columns = n_numbers + len(_of_words(piece))
        if not start:
            sampled = Rows() if size == n_rows else _sampled_rows(n_rows, n_columns)
            categories = [Counter[Name]() for _ in piece.categories]
            gaps, other_gaps = np.zeros(n_numbers, np.int64), [0] * (n_columns - n_numbers)
            survey = Survey(0, NO_ROWS, NO_ROWS, 0, gaps, categories, other_gaps, Counter(), piece)
        is_gap, n_lacking = _find_gaps(piece)
        is_empty = n_lacking == n_columns
        is_left_out = is_empty
        if needs_labels and piece.labels:
            is_left_out = is_empty | piece.labels.is_gap
        empty_rows.append(start + np.flatnonzero(is_empty))
        unlabelled_rows.append(start + np.flatnonzero(is_left_out ^ is_empty))
        used = ~is_left_out if is_left_out.any() else slice(None)
        in_sample = sampled.within(start, start + size).selector(size)
        piece = piece.take(used)
        survey.n_rows += len(piece.numbers)
        survey.n_rows_with_gaps += int(np.count_nonzero(n_lacking[used]))
        if is_gap is not None:
            survey.gaps += is_gap[used].sum(axis=0)
        for at, column in enumerate(piece.categories):
            _add_counts(survey.categories[at], column)
        for at, words in enumerate(_of_words(piece)):
            survey.category_gaps[at] += int(np.count_nonzero(words.is_gap))
        if piece.labels is not None and len(survey.classes) <= MOST_CLASSES:
            survey.classes.update(piece.labels.counts())
        samples.append(piece if isinstance(in_sample, slice) else piece.take(in_sample[used]))
        start += size
    survey.empty_rows, survey.unlabelled_rows = np.concatenate(empty_rows), np.concatenate(unlabelled_rows)
    survey.sample = _join(samples)
    return survey
