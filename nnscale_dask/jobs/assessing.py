"""The jobs that answer for a user's table, whether a function, a command or a flow asks."""

from collections.abc import Mapping, Sequence

from ..diagnostics.assessment import Assessment, assess_sets
from ..diagnostics.large_input import assess_any
from ..interface import setting
from ..io.tables.whole import open_labelled, read_whole
from ..specs.base import validated
from ..specs.curve import AssessSpec
from ..specs.reading import Column, FileOptions
from .table_curve import TableCurve

Sets = Mapping[str, Sequence[Column]]


def _job(assessment: Assessment, spec: AssessSpec, estimators: Mapping[str, object] | None) -> TableCurve:
    measurement = assessment.measurement(spec, estimators)
    return TableCurve(measurement, assessment.about, assessment.findings, assessment.actions)


def assessment_job(
    data: object, spec: AssessSpec, estimators: Mapping[str, object] | None = None, *, whole: bool = False
) -> tuple[TableCurve, Assessment]:
    """`whole` holds the table in memory, however large."""
    assessment = assess_any(data, spec, whole=whole)
    return _job(assessment, spec, estimators), assessment


def comparison_jobs(
    data: object, spec: AssessSpec, sets: Sets, estimators: Mapping[str, object] | None = None
) -> dict[str, TableCurve]:
    if not isinstance(sets, Mapping):
        raise ValueError("sets must give each set a name, as in {'first': ['a'], 'second': ['b', 'c']}.")
    sets = {name: validated(FileOptions, {"features": columns}).features for name, columns in sets.items()}
    if len(sets) < 2 or not all(sets.values()):
        raise ValueError(f"Give at least two sets, each with some columns, with {setting('set')}.")
    if spec.features or len(spec.rules or ()) + bool(spec.model) > 1:
        raise ValueError("A comparison takes one rule, and its features from its sets. Drop the others.")
    union = spec.model_copy(
        update={"features": list(dict.fromkeys(own for each in sets.values() for own in each))}
    )
    whole = read_whole(data, union, open_labelled(data, spec, spec.labels))
    return {
        name: _job(own, spec.model_copy(update={"features": list(sets[name])}), estimators)
        for name, own in assess_sets(whole, spec, sets).items()
    }
