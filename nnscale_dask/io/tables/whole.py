"""A labelled table, read whole."""

from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...findings import Finding
from .categories import as_array
from .encoding import Encoding, fit_encoding
from .formats import open_source, title_of
from .labels import WithLabels
from .options import ReadOptions
from .table import Table, open_table


class WholeTable(NamedTuple):
    points: NDArray[np.float64]
    labels: NDArray[Any]
    encoding: Encoding
    table: Table
    findings: list[Finding]


def read_whole(data: object, options: ReadOptions, labels: object = None) -> WholeTable:
    """`data` and `labels` are paths or data frames."""
    source, title = open_source(data, options), title_of(data)
    if labels is not None:
        source = WithLabels(source, labels, title)
    table = open_table(source, options, title, needs_labels=True, whole=True)
    encoding, findings = fit_encoding(table.choice, table.survey)
    # A view of a user's frame, or of Arrow's memory, is not ours to hand out.
    points = np.require(table.points(encoding, table.survey.used), np.float64, ["WRITEABLE"])
    if not isinstance(data, str | PathLike) and len(table.choice.features) == 1 and not points.flags.owndata:
        points = points.copy()
    known = table.survey.sample.labels
    assert known is not None
    return WholeTable(
        points, as_array(known.names)[known.codes], encoding, table, [*table.findings, *findings]
    )
