"""What a user should know about a table, although it changes no answer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..curves.target import Target, is_dominated
from ..findings import checks, reading
from ..findings.base import Finding
from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats
from .view import View

_TINY_CLASS = 5


def of_the_reader(view: View) -> Iterator[Finding]:
    """Without what it said of columns that have since found another use."""
    in_use = {own.column for own in view.findings if own.is_an_assumption}
    for finding in view.whole.findings:
        if isinstance(finding, reading.CategoryColumns | reading.DateColumns):
            if columns := [name for name in finding.columns if name not in view.dropped]:
                yield replace(finding, columns=columns)
        elif isinstance(finding, reading.ProseColumn) and finding.column in view.dropped:
            continue
        elif not (isinstance(finding, reading.Id | reading.FreeText) and finding.column in in_use):
            yield finding


def check_rows(points: Floats, target: Target) -> Iterator[Finding]:
    _, firsts, sets, sizes = np.unique(
        point_hashes(points), return_index=True, return_inverse=True, return_counts=True
    )
    if n_duplicates := len(sets) - len(sizes):
        yield checks.Duplicates(count=n_duplicates, n_rows=len(sets))
        if n_conflicts := sizes[np.unique(sets[target.values != target.values[firsts[sets]]])].sum():
            yield checks.Conflicts(count=int(n_conflicts))


def check_classes(sizes: Mapping[str, int], score: str) -> Iterator[Finding]:
    if tiny := {name: size for name, size in sizes.items() if size < _TINY_CLASS}:
        yield checks.TinyClasses(sizes=tiny, limit=_TINY_CLASS)
    if is_dominated(np.array(list(sizes.values()))):
        largest, smallest = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
        share = sizes[largest] / sum(sizes.values())
        yield checks.RareClass(
            largest=largest, share=share, smallest=smallest, count=sizes[smallest], score=score
        )
