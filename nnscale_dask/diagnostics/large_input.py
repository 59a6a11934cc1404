"""From a large file or array to its lazy points, and to the samples on which it is checked."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..curves.exact.large import LargeTable, sampled_rows, with_every_class
from ..curves.rows import check_classes, labelled_points
from ..findings.legacy import About
from ..io.formats.sampled import SampledSource
from ..io.tables.columns import Columns
from ..io.tables.encoding import fit_encoding
from ..io.tables.table import Table, survey_table
from ..io.tables.whole import WholeTable, encoded
from ..kernels.runtime.jit import Integers
from ..pairwise.checks import class_numbers, find_classes, finite_points, is_lazy
from ..pairwise.reduction import as_block
from ..specs.curve import AssessSpec
from .assessment import Assessment, assess_table
from .groups import has_repeating_ids

_RUN_ROWS = 200
_OF_ROWS_IN_RUNS = (About.ORDER, About.GROUPS)
_OF_THE_SAMPLE_ALONE = (About.DUPLICATES, About.CONFLICTS, About.TINY_CLASSES)


def _numbers_among(names: NDArray[Any], labels: NDArray[Any]) -> Integers:
    return class_numbers(as_block(labels), names)


def large_arrays(points: Any, labels: Any, seed: int) -> LargeTable:
    import dask

    names = find_classes(labels)
    check_classes(names, len(labels))
    number = partial(_numbers_among, names)
    numbers = labels.map_blocks(number, meta=np.zeros(0, np.int64)) if is_lazy(labels) else number(labels)
    counts = np.asarray(np.bincount(numbers, minlength=len(names)))
    rows = with_every_class(sampled_rows(len(points), points.shape[1], seed), numbers, counts, seed)
    drawn, classes = map(as_block, dask.compute(points[rows], numbers[rows]))
    if not (is_finite := np.isfinite(drawn).all(axis=1)).all():
        finite_points(drawn[~is_finite][:1], "X", rows[is_finite.argmin()])
    return LargeTable(points, numbers, counts, labelled_points(drawn, names[classes], seed))


def _in_runs(n_rows: int, n_sampled: int) -> Integers:
    """Rows that are alike because they stand together are never both in a thin sample."""
    starts = np.linspace(0, n_rows - _RUN_ROWS, max(1, n_sampled // _RUN_ROWS)).astype(np.int64)
    return np.unique(starts[:, None] + np.arange(_RUN_ROWS))


def assess_large(table: Table, spec: AssessSpec) -> tuple[Assessment, LargeTable] | None:
    """None if rows belong together or are copies, which only the curve of the whole table allows for."""
    if not spec.independent and has_repeating_ids(table):
        return None
    encoding, findings = fit_encoding(table.choice, table.survey)
    used, names = table.survey.used, table.classes
    counts = np.array([table.survey.classes[name] for name in names])
    rows = sampled_rows(table.survey.n_rows, len(encoding.names), spec.seed)
    rows = with_every_class(rows, table.class_numbers(names, used), counts, spec.seed)

    def part(rows: Integers) -> WholeTable:
        columns = Columns(SampledSource(table.columns.source, used.in_table(rows)), spec)
        own = survey_table(table.title, columns, table.chosen, needs_labels=True, whole=True)
        return encoded(replace(own, findings=table.findings), encoding, findings)

    samples = [rows] if spec.independent else [rows, _in_runs(table.survey.n_rows, len(rows))]
    assessment, *in_runs = (assess_table(part(own), spec, advises=own is rows) for own in samples)
    for own in (assessment, *in_runs):
        if own.about["group"] or any(finding.kind == About.COPIES for finding in own.findings):
            return None
    kept = [finding for finding in assessment.findings if finding.kind not in _OF_THE_SAMPLE_ALONE]
    if not any(getattr(finding, "casts_doubt", False) for finding in kept):
        kept += [
            one
            for own in in_runs
            for one in own.findings
            if one.kind in _OF_ROWS_IN_RUNS and getattr(one, "casts_doubt", False)
        ]
    sample_names = assessment.table.class_names.tolist()
    counts = np.array([table.survey.classes[name] for name in sample_names])
    about = assessment.about | {"classes": dict(zip(map(str, sample_names), counts.tolist(), strict=True))}
    points = table.points(replace(encoding, scale=assessment.scale), used)
    large = LargeTable(points, table.class_numbers(sample_names, used), counts, assessment.table)
    return assessment._replace(findings=kept, about=about), large
