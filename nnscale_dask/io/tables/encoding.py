"""Pieces into points. An encoding is fitted on one table, and applied to any that has its columns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...findings.base import Finding
from ...findings.reading import CategoryColumns, DateColumns, ProseColumn, TellingGaps
from ...interface import setting
from ...specs.reading import ScaleName
from ...text.embedding import Embedding
from ...text.tfidf import Reduction
from ..formats.source import Floats, Kind, Numeric, Values
from .categories import GAP, Categories, Name, in_order, match_names
from .pieces import Choice, Piece
from .survey import Survey
from .targets import strata

_DUST = 1e-20  # Of the median spread, as in an embedding's dead dimension.
_TELLING_CHANCE = 1e-3  # Of 20 columns with gaps at random, one gets a flag in one table out of 50.


def spreads_of(points: Floats) -> Floats:
    """Zero for a constant column, and for one of mere rounding dust."""
    spreads = np.array([column.std() if np.ptp(column) else 0.0 for column in points.T])
    return np.where(spreads < _DUST * np.median(spreads), 0, spreads)


class Scale(NamedTuple):
    name: ScaleName = "none"
    divisors: Floats | None = None

    @classmethod
    def standard(cls, points: Floats, is_category: NDArray[np.bool_]) -> "Scale":
        """Categories keep their distance of one."""
        spreads = spreads_of(points)
        return cls("standard", np.where(is_category | (spreads == 0), 1, spreads))

    def apply(self, points: Values) -> Values:
        if self.name == "unit":
            if not points.any(axis=1).all():
                raise ValueError(
                    f"A row of zeros has no direction. Remove such rows, or change {setting('scale')}."
                )
            from ...kernels.search.unit_length import unit_rows  # Only this scale needs Numba.

            return unit_rows(points)
        return points if self.divisors is None else points / self.divisors


class _OneHot(NamedTuple):
    """Any two levels end up at distance one, and an unseen value equally far from all."""

    start: int  # Its first feature.
    names: list[Name]
    has_gaps: bool  # Then a gap is a level of its own, after the names.

    @property
    def n_levels(self) -> int:
        return len(self.names) + self.has_gaps

    def feature_names(self, column: str) -> list[str]:
        names = [f"{column}={name}" for name in self.names]
        if self.n_levels <= 2:  # One feature tells two levels apart.
            return names[-1:] or [column]
        return [*names, f"{column} is missing"] if self.has_gaps else names

    def write(self, values: Categories, points: Floats) -> None:
        of_gap = len(self.names) if self.has_gaps else GAP
        levels = np.array([*match_names(values.names, self.names), of_gap])[values.codes]
        if self.n_levels > 2:
            rows = np.flatnonzero(levels != GAP)
            points[rows, self.start + levels[rows]] = 0.5**0.5
        else:
            unseen = 0.5 if self.n_levels == 2 else 0
            points[:, self.start] = np.where(levels == GAP, unseen, levels == max(len(self.names) - 1, 0))


class _Clock(NamedTuple):
    """Time has no natural unit, so it is counted in standard deviations from the median."""

    column: int
    centre: float
    spread: float


class Prose(NamedTuple):
    """A text becomes a vector of length one."""

    start: int  # Its first feature.
    space: Reduction | Embedding

    def finding(self, column: str) -> ProseColumn:
        if isinstance(self.space, Reduction):
            return ProseColumn(column, width=self.space.width)
        model, _, width, files = self.space
        return ProseColumn(column, width=width, model=model, graph_from=files.graph_from)


@dataclass(frozen=True)
class Encoding:
    names: list[str]  # Of the features.
    columns: list[str]  # The table's column that each feature comes from.
    is_category: NDArray[np.bool_]  # Or prose, which keeps its distances as they do.
    places: NDArray[np.int64]  # The feature that each column of numbers becomes.
    fills: dict[int, float]  # For the columns of numbers with gaps, in either table.
    flags: list[int]  # The columns of numbers whose gaps are the last features.
    clocks: list[_Clock]
    one_hots: list[_OneHot]
    prose: list[Prose]
    scale: Scale = field(default_factory=Scale)

    @property
    def _has_plain_numbers(self) -> bool:
        return not (self.fills or self.clocks or self.one_hots or self.prose)

    @property
    def changes_nothing(self) -> bool:
        return self._has_plain_numbers and self.scale.name == "none"

    def apply(self, piece: Piece) -> Values:
        if self._has_plain_numbers:
            return self.scale.apply(piece.numbers)
        order: Literal["C", "F"] = "F" if piece.numbers.flags.f_contiguous and not self.prose else "C"
        if len(self.names) == len(self.places):
            points = piece.numbers.astype(float, order)
        else:
            points = np.zeros((len(piece.numbers), len(self.names)), order=order)
            points[:, self.places] = piece.numbers
        for at, column in enumerate(self.flags, len(self.names) - len(self.flags)):
            points[:, at] = ~np.isfinite(piece.numbers[:, column])
        for column, fill in self.fills.items():
            values = points[:, self.places[column]]
            values[~np.isfinite(values)] = fill
        for column, centre, spread in self.clocks:
            points[:, self.places[column]] = (points[:, self.places[column]] - centre) / spread
        for one_hot, categories in zip(self.one_hots, piece.categories, strict=True):
            one_hot.write(categories, points)
        for (start, space), texts in zip(self.prose, piece.texts, strict=True):
            points[:, start : start + space.width] = space.vectors(texts)
        return self.scale.apply(points)


def median_of(values: Numeric) -> float:
    known = values[np.isfinite(values)].astype(float)
    return float(np.median(known)) if len(known) else 0.0


def _fit_clock(column: int, days: Numeric) -> _Clock:
    known = np.sort(days[np.isfinite(days)])  # So that the order of the rows changes no bit.
    varies = len(known) > 0 and known[0] < known[-1]
    return _Clock(column, median_of(known), float(known.std()) if varies else 1.0)


def _tells(is_gap: NDArray[np.bool_], groups: NDArray[np.integer]) -> bool:
    """Whether the target's strata differ in how often they have a gap, by a G-test."""
    from scipy import special

    is_labelled = groups != GAP
    counts = np.bincount(
        2 * groups[is_labelled] + is_gap[is_labelled], minlength=2 * groups.max(initial=0) + 2
    )
    counts = counts.reshape(-1, 2)
    counts = counts[counts.any(axis=1)]
    if len(counts) < 2 or not counts.any(axis=0).all():
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * special.xlogy(counts, counts / expected).sum()
    return bool(special.chdtrc(len(counts) - 1, statistic) < _TELLING_CHANCE)


def _telling_gaps(survey: Survey) -> list[int]:
    """Columns whose gaps fall in the same rows, as a vector's do, share one flag."""
    if survey.sample.labels is None or not survey.gaps.any():
        return []
    patterns: dict[bytes, int] = {}
    for column in np.flatnonzero(survey.gaps).tolist():
        patterns.setdefault(np.packbits(np.isfinite(survey.sample.numbers[:, column])).tobytes(), column)
    numbers, groups = survey.sample.numbers, strata(survey.sample.labels)
    return [column for column in patterns.values() if _tells(~np.isfinite(numbers[:, column]), groups)]


def fit_encoding(
    choice: Choice, survey: Survey, queries: Survey | None = None
) -> tuple[Encoding, list[Finding]]:
    """`queries` only says which further columns need a value to fill gaps with."""
    names: list[str] = []
    columns: list[str] = []
    places: list[int] = []
    clocks: list[_Clock] = []
    one_hots: list[_OneHot] = []
    prose: list[Prose] = []
    for chosen in choice.features:
        if chosen.kind is Kind.CATEGORY:
            at = len(one_hots)
            levels = in_order(survey.categories[at])
            one_hots.append(_OneHot(len(names), levels, has_gaps=survey.category_gaps[at] > 0))
            own_names = one_hots[-1].feature_names(chosen.name)
        elif chosen.kind is Kind.PROSE:
            texts = survey.sample.texts[len(prose)]
            prose.append(
                Prose(len(names), Embedding.named(chosen.model) if chosen.model else Reduction.of_all(texts))
            )
            own_names = [f"{chosen.name}[{at}]" for at in range(prose[-1].space.width)]
        else:
            own_names = chosen.names()
            if chosen.kind is Kind.TIME:
                clocks.append(_fit_clock(len(places), survey.sample.numbers[:, len(places)]))
            places += range(len(names), len(names) + len(own_names))
        names += own_names
        columns += own_names if chosen.parts is not None else [chosen.name] * len(own_names)

    flags = _telling_gaps(survey)
    flagged = [columns[places[column]] for column in flags]
    names += [f"{column} is missing" for column in flagged]
    is_category = np.ones(len(names), bool)
    is_category[places] = False
    gaps = survey.gaps if queries is None else survey.gaps + queries.gaps
    fills = {column: median_of(survey.sample.numbers[:, column]) for column in np.flatnonzero(gaps).tolist()}
    encoding = Encoding(
        names,
        columns + flagged,
        is_category,
        np.array(places, np.int64),
        fills,
        flags,
        clocks,
        one_hots,
        prose,
    )
    described = {
        CategoryColumns: [chosen.name for chosen in choice.categories],
        DateColumns: [chosen.name for chosen in choice.features if chosen.kind is Kind.TIME],
        TellingGaps: flagged,
    }
    findings: list[Finding] = [kind(columns=listed) for kind, listed in described.items() if listed]
    return encoding, [*findings, *(own.finding(columns[own.start]) for own in prose)]
