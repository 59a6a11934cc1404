"""Options for reading a table file, shared by every command."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

Columns = Annotated[list[str] | None, Parameter(metavar="COLUMN")]


@Parameter(name="*", group="In place of guesses about the file")
@dataclass(frozen=True)
class FileOptions:
    """
    Parameters
    ----------
    features
        A column to use, in place of all but ids. May be repeated. A column of vectors counts as one.
    ignore
        A column to leave out. May be repeated.
    keep
        A column to keep although it looks like an id. May be repeated.
    delimiter
        One character, or tab or space.
    decimal
        The decimal mark.
    dates
        How to read a date such as 01/02/2024.
    header
        Whether the first row names the columns.
    skip_rows
        Lines before the table.
    sheet
        The sheet of a workbook. By default, the largest.
    """

    features: Columns = None
    ignore: Columns = None
    keep: Columns = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    skip_rows: int | None = None
    sheet: str | None = None
