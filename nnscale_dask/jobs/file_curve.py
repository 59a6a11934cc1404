"""The learning curve of a table file: read it, check it, scale it, and make the job."""

from collections import Counter

import numpy as np
from pydantic import Field

from ..core.jit import frozen
from ..core.table_traits import point_hashes
from ..curves.findings import check_columns, check_rows
from ..curves.rows import LabelledPoints, labelled_points, number_classes
from ..curves.scaling import choose_scale
from ..findings import About, found
from ..io.tables.encoding import ScaleName
from ..io.tables.options import InputPath, LabelledOptions
from ..io.tables.whole import WholeTable, read_whole
from ..report.finding_text import finding_record, in_words
from ..spec import CurveSpec, Settings
from .table_curve import TableCurve


class _TablePath(Settings):
    table: InputPath = Field(description="The table file.")


class FileCurveSpec(CurveSpec, LabelledOptions, _TablePath):  # A form starts with the last base.
    scale: ScaleName = Field(
        "auto", description="auto tries raw and standardised features. unit gives cosine distance."
    )
    drop_duplicates: bool = Field(False, description="Keep one of the rows that share features and label.")


def _without_duplicates(table: WholeTable) -> WholeTable:
    _, classes = number_classes(table.labels)
    _, rows = np.unique(point_hashes(np.column_stack([table.points, classes])), return_index=True)
    findings = [*table.findings, found(About.DUPLICATES_DROPPED, count=len(classes) - len(rows))]
    return table._replace(points=table.points[rows], labels=table.labels[rows], findings=findings)


def file_curve(spec: FileCurveSpec) -> TableCurve:
    source = read_whole(spec.table, spec, spec.labels)
    source = _without_duplicates(source) if spec.drop_duplicates else source
    raw = labelled_points(source.points, source.labels, spec.seed)
    class_sizes = {str(label): size for label, size in sorted(Counter(source.labels.tolist()).items())}
    scale, about_scale = choose_scale(spec.scale, raw.points, source.encoding.is_category, raw.classes)
    names = source.encoding.names
    findings = [
        *source.findings,
        *check_rows(raw, class_sizes),
        *check_columns(raw.points, names),
        about_scale,
    ]
    assert source.table.choice.target is not None
    data_check = {
        "target": source.table.choice.target.name,
        "features": names,
        "classes": class_sizes,
        "scale": scale.name,
        "notes": list(map(in_words, findings)),
        "findings": list(map(finding_record, findings)),
    }
    return TableCurve(
        LabelledPoints(frozen(scale.apply(raw.points)), raw.classes), spec, data_check=data_check
    )
