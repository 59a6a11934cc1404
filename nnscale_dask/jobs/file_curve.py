"""The learning curve of a table file: read it, check it, scale it, and make the job."""

from collections import Counter
from typing import Literal

from pydantic import Field

from ..analysis.data_check import check_data, scale_features
from ..analysis.table import labelled_points
from ..io.options import InputPath, ReadOptions
from ..io.tables import load_table
from ..spec import CurveSpec
from .table_curve import TableCurve


class FileCurveSpec(CurveSpec, ReadOptions):
    table: InputPath = Field(description="The table file.")
    scale: Literal["auto", "none", "standard"] = Field(
        "auto", description="auto tries raw and standardised features."
    )


def file_curve(spec: FileCurveSpec) -> TableCurve:
    source = load_table(spec.table, spec)
    raw = labelled_points(source.features, source.labels, spec.seed)
    class_sizes = dict(sorted(Counter(source.labels.tolist()).items()))
    table, scale, scale_note = scale_features(raw, source.is_category, spec.scale)
    data_check = {
        "target": source.target,
        "features": source.names,
        "classes": {str(label): size for label, size in class_sizes.items()},
        "scale": scale,
        "notes": [*source.notes, *check_data(raw, source.names, class_sizes), scale_note],
    }
    return TableCurve(table, spec, notes=data_check)
