"""A table's answer as plain data, for JSON and CSV."""

from collections.abc import Mapping, Sequence

from ...findings.base import Finding
from ...interface import speaking_to
from ..findings.words import in_words


def data_check(about: Mapping[str, object], findings: Sequence[Finding]) -> dict[str, object]:
    """For a store. The notes are for those who read it with plain xarray, and are the same whoever wrote it."""
    with speaking_to("command"):
        return {
            **about,
            "notes": list(map(in_words, findings)),
            "findings": [one.record() for one in findings],
        }
