"""The learning curve of a table file: read it, check it, scale it, and make the job."""

from collections import Counter
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from ..analysis.data_check import check_data, scale_features
from ..analysis.subsets import point_hashes
from ..analysis.table import labelled_points, number_classes
from ..io.options import InputPath, ReadOptions
from ..io.points import open_labels
from ..io.tables import Table, load_table
from ..spec import CurveSpec, Settings
from .table_curve import TableCurve


class _TablePath(Settings):
    table: InputPath = Field(description="The table file.")


class FileCurveSpec(CurveSpec, ReadOptions, _TablePath):  # A form starts with the last base.
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")
    scale: Literal["auto", "none", "standard", "unit"] = Field(
        "auto", description="auto tries raw and standardised features. unit gives cosine distance."
    )
    drop_duplicates: bool = Field(False, description="Keep one of the rows that share features and label.")


def _without_duplicates(table: Table) -> Table:
    _, classes = number_classes(table.labels)
    _, rows = np.unique(point_hashes(np.column_stack([table.features, classes])), return_index=True)
    notes = [*table.notes, f"Left out {len(classes) - len(rows):,} rows that repeat another, as asked."]
    return replace(table, features=table.features[rows], labels=table.labels[rows], notes=notes)


def file_curve(spec: FileCurveSpec) -> TableCurve:
    if spec.labels and spec.target is not None:
        raise ValueError("The labels are given twice. Drop --target or --labels.")
    source = load_table(spec.table, spec, np.asarray(open_labels(spec.labels)) if spec.labels else None)
    source = _without_duplicates(source) if spec.drop_duplicates else source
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
