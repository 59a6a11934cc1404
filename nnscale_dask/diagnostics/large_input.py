"""From a large file to its lazy points, and to the samples on which it is checked and its models are fitted."""

from typing import NamedTuple

import numpy as np

from ..curves.exact.large import LargeTable, is_large, sampled_rows, with_every_class
from ..curves.target import Target
from ..findings import checks
from ..interface import setting
from ..io.formats.opener import title_of
from ..io.formats.source import MOST_VALUES
from ..io.tables.encoding import fit_encoding
from ..io.tables.table import Table, open_table
from ..io.tables.whole import WholeTable, encoded, open_labelled, read_whole
from ..kernels.runtime.jit import Integers
from ..pairwise.arrays import MaybeLazy, is_lazy
from ..specs.curve import AssessSpec
from .assessment import Assessment, asked_task, assess_table, view_of
from .data_check import check_classes
from .marks import ready_for_marks
from .parts import part_of_table
from .side_columns import has_repeating_ids

_RUN_ROWS = 200
_OF_THE_SAMPLE_ALONE = checks.Duplicates | checks.Conflicts | checks.TinyClasses | checks.RareClass


def _in_runs(n_rows: int, n_sampled: int) -> Integers:
    """Rows that are alike because they stand together are never both in a thin sample."""
    starts = np.linspace(0, n_rows - _RUN_ROWS, max(1, n_sampled // _RUN_ROWS)).astype(np.int64)
    return np.unique(starts[:, None] + np.arange(_RUN_ROWS))


def _changes_the_rows(assessment: Assessment) -> bool:
    view = assessment.view
    return not view.is_independent or len(view.kept) < len(view.whole.points)


class _WholeTarget(NamedTuple):
    values: MaybeLazy
    counts: Integers  # Of each stratum.
    sizes_by_name: dict[str, int]


def _all_classes(table: Table, sample: Target) -> _WholeTarget:
    names = sample.labels[np.unique(sample.strata, return_index=True)[1]][sample.by_name].tolist()
    sizes = {str(name): table.survey.classes[name] for name in names}
    return _WholeTarget(table.class_numbers(names, table.survey.used), np.array([*sizes.values()]), sizes)


def _all_numbers(table: Table, sample: Target) -> _WholeTarget:
    return _WholeTarget(table.quantities(table.survey.used), np.array([table.survey.n_rows]), {})


_WHOLE_TARGETS = {"classes": _all_classes, "numbers": _all_numbers}


def _with_rare_labels(table: Table, rows: Integers, spec: AssessSpec) -> Integers:
    """Unless the labels are known to be no classes."""
    if asked_task(spec) == "numbers" or (
        asked_task(spec) is None and table.target_is_numeric and not table.has_all_classes
    ):
        return rows
    counts = np.array([table.survey.classes[name] for name in table.classes])
    return with_every_class(rows, table.class_numbers(table.classes, table.survey.used), counts, spec.seed)


def _assess_large(table: Table, spec: AssessSpec) -> Assessment | None:
    """None if rows belong together or are copies, which only the curve of the whole table allows for."""
    if not spec.independent and has_repeating_ids(table):
        return None
    encoding, findings = fit_encoding(table.choice, table.survey)
    used = table.survey.used

    def part(rows: Integers) -> WholeTable:
        return encoded(part_of_table(table, used.in_table(rows)), encoding, findings)

    uniform = sampled_rows(table.survey.n_rows, len(encoding.names), spec.seed)
    rows = _with_rare_labels(table, uniform, spec)
    first = view_of(part(rows), spec)
    settled = spec.model_copy(update={"task": first.target.task})
    # Among numbers, a row for each rare value would swell the tails.
    is_skewed = first.target.n_strata == 1 and len(rows) > len(uniform)
    assessment = assess_table(part(uniform) if is_skewed else first.whole, settled)
    if _changes_the_rows(assessment):
        return None
    if not spec.independent and _changes_the_rows(
        assess_table(part(_in_runs(table.survey.n_rows, len(rows))), settled)
    ):
        return None
    sample = assessment.reading.table
    values, counts, sizes = _WHOLE_TARGETS[sample.target.task](table, sample.target)
    kept = [finding for finding in assessment.findings if not isinstance(finding, _OF_THE_SAMPLE_ALONE)]
    points = table.points(encoding, used)
    if not assessment.view.is_feature.all():
        points = points[:, assessment.view.is_feature]
    if assessment.scale.name != "none":
        scaled = assessment.scale.apply
        points = points.map_blocks(scaled, meta=np.zeros((0, 0))) if is_lazy(points) else scaled(points)
    return assessment._replace(
        findings=[*first.findings, *kept, *check_classes(sizes, assessment.score.name)],
        about=assessment.about | {"classes": sizes},
        large=LargeTable(points, values, counts, sample),
    )


def assess_any(data: object, spec: AssessSpec, *, whole: bool = False) -> Assessment:
    """Of a path or a data frame. `whole` holds it in memory, however large."""
    source, spec = ready_for_marks(open_labelled(data, spec, spec.labels), spec, title_of(data))
    needs_all = (
        whole or spec.drop_duplicates or spec.has_own_models or (spec.group, spec.time) != (None, None)
    )
    n_values = sum(column.row_bytes for column in source.columns) // 4  # At most, for floats of either width.
    needs_all |= spec.train_only is not None
    if (spec.pick or not needs_all) and is_large(source.n_rows, int(n_values)):
        table = open_table(source, spec, title_of(data), needs_labels=True)
        n_features = sum(field.width for field in table.choice.features)
        if not is_large(table.survey.n_rows, n_features) and len(table.survey.unlabelled_rows):
            part = part_of_table(table, table.survey.used.in_table(np.arange(table.survey.n_rows)))
            return assess_table(encoded(part, *fit_encoding(part.choice, part.survey)), spec)
        if not needs_all and is_large(table.survey.n_rows, n_features):
            if found := _assess_large(table, spec):
                return found
            if table.n_rows * n_features > MOST_VALUES:
                raise ValueError(
                    f"Rows of {table.title} belong together or are copies, and allowing for that needs them all in "
                    f"memory. Take a sample of whole groups, or use {setting('independent', True)}."
                )
    return assess_table(read_whole(data, spec, source), spec)
