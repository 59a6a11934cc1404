"""Rows that belong to one subject, by a column's value or by the start of an id."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...curves.splits import FEWEST
from ...findings.checks import Groups
from ...kernels.runtime.jit import Integers
from ..contrast import Candidate, Contrast, shuffled_within
from ..probe import VOTES, Probe
from ..side_columns import Hint, SideColumn, numbered, prefixes
from ..view import View

# A new case will have one of a few values too, so the less a name says, the more values a column needs.
_FEWEST_VALUES = {Hint.SUBJECT: 3, Hint.ID: 8, Hint.NONE: FEWEST["groups"]}
_FINGERPRINT = 0.6  # Without a name to go by, the other features must find a row's group this often.
_MOST_TRIED = 3


class _Grouping(NamedTuple):
    column: SideColumn
    groups: Integers
    by_prefix: bool

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.groups.max()) + 1


def _splits_the_strata(groups: Integers, strata: Integers) -> bool:
    """If most rows' class lies in one group alone, the groups are the classes under another name."""
    pairs = np.unique(groups * (strata.max() + 1) + strata)
    return bool(np.mean(np.bincount(pairs % (strata.max() + 1))[strata] > 1) > 0.5)


def _groupings(column: SideColumn) -> Iterator[_Grouping]:
    is_known = np.isfinite(column.values)
    if column.is_date or (column.values[:1000][is_known[:1000]] % 1).any():
        return
    codes = np.full(len(is_known), -1)
    codes[is_known] = (
        column.values[is_known]
        if column.names
        else np.unique(column.values[is_known], return_inverse=True)[1]
    )
    if codes.max() + 1 < _FEWEST_VALUES[column.hint]:
        return
    yield _Grouping(column, numbered(codes), False)
    if column.hint is not Hint.NONE and (names := column.names):
        for _ in range(2):  # As in S01_left_3.
            names = prefixes(names)
            yield _Grouping(
                column, numbered(np.append(np.unique(names, return_inverse=True)[1], -1)[codes]), True
            )


def _shared(probe: Probe, groups: Integers) -> float:
    """How often the nearest row is of the query's group, as a share of what chance leaves room for."""
    nearest = probe.lists[1][:, 0]
    real, by_chance = (
        np.mean(own[nearest] == own[probe.queries])
        for own in (groups, shuffled_within(groups, probe.target.strata))
    )
    return float((real - by_chance) / max(1 - by_chance, 1e-9))


def _looks_like_a_subject(grouping: _Grouping, probe: Probe) -> bool:
    """By its name, by a category with more values than rows a value, or by a fingerprint in the other features."""
    if grouping.column.hint is not Hint.NONE:
        return True
    # Subjects have like numbers of rows, where a few kinds of case take most of a category's.
    even_count = len(grouping.groups) ** 2 / np.sum(np.bincount(grouping.groups) ** 2)
    if round(even_count) < FEWEST["groups"]:
        return False
    if grouping.column.names is not None and even_count**2 >= len(grouping.groups):
        return True
    is_found = (
        np.mean(grouping.groups[probe.lists[1][:, 0]] == grouping.groups[probe.queries]) >= _FINGERPRINT
    )
    if not (is_found and _shared(probe, grouping.groups) >= _FINGERPRINT):
        return False
    if grouping.column.names is not None:
        return True
    # Like rows have like values of a measurement, where a subject's number is arbitrary.
    own, other = grouping.groups[probe.queries], grouping.groups[probe.apart(grouping.groups, 1)[:, 0]]
    return bool(abs(own - other).mean() > abs(own - np.roll(own, 1)).mean() / 2)


def _fellows(groups: Integers, queries: Integers) -> Integers:
    """Other rows of each query's own group, as voters."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[queries], None]
    starts = np.searchsorted(groups[order], groups[queries])[:, None]
    steps = np.arange(1, VOTES[-1] + 1)
    places = (starts + (np.argsort(order)[queries][:, None] - starts + steps) % sizes).astype(np.int64)
    return np.where(steps < sizes, order[places], -1)


def _tightened(view: View, grouping: _Grouping) -> View:
    finding = Groups(grouping.column.name, count=grouping.count, by_prefix=grouping.by_prefix)
    return view.grouped(grouping.groups, grouping.column.name).noting(finding)


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    if not view.is_independent:
        return
    strata = view.target.strata
    groupings = [
        own
        for column in view.columns
        for own in _groupings(column)
        if _FEWEST_VALUES[column.hint] <= own.count <= 0.95 * len(strata)
        and _looks_like_a_subject(own, probe)
        and _splits_the_strata(own.groups, strata)
    ]
    groupings.sort(
        key=lambda own: (own.column.hint, own.count < FEWEST["groups"], -_shared(probe, own.groups))
    )
    for own in groupings[:_MOST_TRIED]:
        blind = probe.without(view.from_columns([own.column.name]))
        if not _looks_like_a_subject(own, blind):
            continue
        contrasts = Contrast.each(
            blind.barring(own.groups), blind.barring(shuffled_within(own.groups, strata))
        )
        if own.column.hint is Hint.SUBJECT and own.count >= FEWEST["groups"]:
            # A subject's rows may share a label and nothing else, which trees would learn from its number.
            at_random = shuffled_within(own.groups, np.zeros_like(strata))
            strangers, fellows = (
                probe.estimates(_fellows(by, probe.queries)) for by in (at_random, own.groups)
            )
            contrasts += Contrast.each(strangers, fellows)
        yield Candidate(contrasts, partial(_tightened, view, own))
