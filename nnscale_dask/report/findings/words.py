"""A finding's sentence, looked up by its type."""

from collections.abc import Sequence
from functools import singledispatch

from ...findings.base import Finding
from ...io.formats.names import grouped

_MOST_NAMES = 8


def some(names: Sequence[object]) -> str:
    shown = grouped([str(name) for name in names])
    rest = len(shown) - _MOST_NAMES
    return ", ".join(shown[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


@singledispatch
def sentence(finding: Finding) -> str:
    raise TypeError(f"{type(finding).__name__} has no sentence in report/findings.")


def in_words(finding: Finding) -> str:
    text = sentence(finding).replace("\n", " ")  # A name must not start a line of its own.
    return f"Queries: {text}" if finding.in_queries else text


def finding_record(finding: Finding) -> dict[str, str | None]:
    return {"kind": finding.kind, "column": finding.column, "text": in_words(finding)}
