"""The table of rows that a reviewer of labels works from."""

from typing import Any

import numpy as np

from ..cores import thread_count
from .assessment import Assessment
from .row_scores import score_rows

_SHAPLEY_K = 5


def row_table(assessment: Assessment) -> list[dict[str, Any]]:
    """The scores of each row that the curve used, in the table's order, with its number and any id."""
    table, source = (
        assessment.reading.table._replace(rows=assessment.source_rows),
        assessment.view.whole.table,
    )
    scores = score_rows(table, min(_SHAPLEY_K, len(table.points) - 1), thread_count())
    columns = {"row": scores.row.values}
    if field := source.choice.row_id:
        name = f"id {field.name}" if field.name in ("row", *scores) else field.name
        columns[name] = np.concatenate([ids for _, ids in source.id_pieces()])[scores.row.values]
    columns |= {str(name): own.values for name, own in scores.items()}
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(own.tolist() for own in columns.values()), strict=True)
    ]
