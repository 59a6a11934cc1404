"""What was left out of a table or changed in it, in as few words as the first screen allows."""

from collections.abc import Sequence

from ...findings import checks, columns, reading
from ...findings.base import Finding
from ...interface import setting
from ..numbers import counted
from .words import in_words, some

_LEFT_OUT_COLUMNS = (reading.Id, reading.FreeText, reading.MostlyEmpty, reading.DeclaredLabel)
# These describe the table or the method, and change no cell.
_REMARKS = (
    columns.ScaleChosen,
    columns.DominantColumn,
    columns.ConstantColumns,
    checks.Duplicates,
    checks.Conflicts,
    checks.MissedBackTest,
    checks.Noted,
)


def _briefly(finding: Finding) -> str:
    if isinstance(finding, reading.Gaps):
        return f"Filled in gaps in {counted(finding.count, 'row')}."
    return in_words(finding)


def changes(findings: Sequence[Finding]) -> list[str]:
    """A kind of finding that is not known to be harmless is said in full."""
    names = [own.column for own in findings if isinstance(own, _LEFT_OUT_COLUMNS)]
    lines = [
        _briefly(own)
        for own in findings
        if not (own.is_routine or isinstance(own, _LEFT_OUT_COLUMNS + _REMARKS))
    ]
    if names:
        noun = "column" if len(names) == 1 else "columns"
        lines.insert(0, f"Left out the {noun} {some(names)} (see {setting('keep')}).".replace("\n", " "))
    return lines
