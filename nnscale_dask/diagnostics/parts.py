"""Some rows of a table that is too large to hold, as a table that knows where they came from."""

from dataclasses import replace

from ..io.formats.sampled import SampledSource
from ..io.tables.columns import Columns
from ..io.tables.table import Table, survey_table
from ..kernels.runtime.jit import Integers


class _Part(SampledSource):
    def __init__(self, table: Table, rows: Integers) -> None:
        super().__init__(table.columns.source, rows)
        self.table, self.rows = table, rows


def part_of_table(table: Table, rows: Integers, *, has_labels: bool = True) -> Table:
    """It is held in memory, and has the table's own columns and findings. `rows` ascend."""
    columns, chosen = Columns(_Part(table, rows), table.columns.options), table.chosen
    if not has_labels:
        chosen = chosen._replace(choice=chosen.choice._replace(target=None))
    part = survey_table(table.title, columns, chosen, needs_labels=has_labels, whole=True)
    return replace(part, findings=table.findings)


def full_table(table: Table) -> Table:
    source = table.columns.source
    return source.table if isinstance(source, _Part) else table


def in_file(table: Table, rows: Integers) -> Integers:
    """Where these rows of a table or of a part stand in the user's file."""
    source = table.columns.source
    return source.rows[rows] if isinstance(source, _Part) else rows
