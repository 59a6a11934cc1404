"""What was guessed, left out or noticed about a table. `report/finding_text.py` puts each into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from .base import Finding

Fact = str | int | float | bool | None | Sequence[str] | Sequence[float]


class About(StrEnum):
    # The file's layout.
    # Columns.
    # Values.
    # Rows.
    # The table as a whole.
    DUPLICATES = "duplicates"
    DUPLICATES_DROPPED = "duplicates-dropped"
    CONFLICTS = "conflicts"
    TINY_CLASSES = "tiny-classes"
    UNTIMED = "untimed"
    # Whether the error is that of a new case.
    GROUPS = "groups"
    TIME = "time"
    ORDER = "order"
    SLIGHT_ORDER = "slight-drift"
    COPIES = "copies"
    LEAK = "leak"
    RARE_CLASS = "rare-class"
    MANY_NUMBERS = "many-numbers"
    BACK_TEST = "back-test"
    SAMPLED = "sampled"
    SCATTERED_COPIES = "scattered-copies"
    # A query job.


class Remedy(StrEnum):
    MORE_ROWS = "more-rows"
    MORE_OF_CLASS = "more-of-class"
    RECHECK_LABELS = "recheck-labels"
    FEWER_FEATURES = "fewer-features"
    LARGER_K = "larger-k"
    OTHER_MODEL = "other-model"


@dataclass(frozen=True)
class Action:
    """Something to do, and how far it lowers the score. `report/advice.py` puts it into words."""

    kind: Remedy
    gain: float
    gain_low: float
    gain_high: float
    facts: Mapping[str, Fact]


@dataclass(frozen=True, kw_only=True)
class Legacy(Finding):
    about: About
    facts: Mapping[str, Fact] = field(default_factory=dict)
    casts_doubt: bool = False

    @property
    def kind(self) -> str:  # type: ignore[override]
        return str(self.about)


def found(kind: About, column: str | None = None, **facts: Fact) -> Legacy:
    return Legacy(column, about=kind, facts=facts)


def doubt(kind: About, column: str | None = None, **facts: Fact) -> Legacy:
    return Legacy(column, about=kind, facts=facts, casts_doubt=True)
