"""The jobs that answer for a user's table, whether a function, a command or a flow asks."""

from collections.abc import Mapping, Sequence

from ..diagnostics.assessment import Assessment, assess_sets
from ..diagnostics.large_input import assess_any
from ..interface import setting
from ..io.tables.whole import open_labelled
from ..specs.base import validated
from ..specs.curve import AssessSpec
from ..specs.reading import Column, FileOptions
from .picks import PickJob
from .table_curve import TableCurve
from .text_sets import FeatureSet, read_sets

Sets = Mapping[str, Sequence[Column]]


def _job(assessment: Assessment, spec: AssessSpec, estimators: Mapping[str, object] | None) -> TableCurve:
    measurement = assessment.measurement(spec, estimators)
    picks = PickJob(assessment, spec) if spec.pick else None
    return TableCurve(measurement, assessment.about, assessment.findings, assessment.actions, picks)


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
    if spec.pick or spec.picks:
        raise ValueError(f"A comparison picks no rows. Drop {setting('pick')} and {setting('picks')}.")
    if spec.features or len(spec.rules or ()) + bool(spec.model) > 1:
        raise ValueError("A comparison takes one rule, and its features from its sets. Drop the others.")
    source = open_labelled(data, spec, spec.labels)
    parsed = {name: FeatureSet.parsed(name, columns, source, spec) for name, columns in sets.items()}
    whole = read_sets(data, spec, source, parsed.values())
    assessed = assess_sets(
        whole, spec, {name: (own.columns, own.table_from(whole)) for name, own in parsed.items()}
    )
    return {name: _job(own, parsed[name].spec_from(spec), estimators) for name, own in assessed.items()}
