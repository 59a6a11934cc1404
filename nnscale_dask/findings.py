"""What was guessed, left out or noticed about a table. `report/finding_text.py` puts each into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

Fact = str | int | float | bool | None | Sequence[str] | Sequence[float]


class About(StrEnum):
    # The file's layout.
    LAYOUT = "layout"
    SHEET = "sheet"
    DECIMAL_COMMAS = "decimal-commas"
    SKIPPED_LINES = "skipped-lines"
    STRAY_CELLS = "stray-cells"
    EXTRA_DELIMITERS = "extra-delimiters"
    ROW_WEIGHTS = "row-weights"
    # Columns.
    ID = "id"
    FREE_TEXT = "free-text"
    MOSTLY_EMPTY = "mostly-empty"
    UNUSABLE = "unusable"
    DECLARED_LABEL = "declared-label"
    FEATURES = "features"
    BY_POSITION = "by-position"
    # Values.
    CATEGORIES = "categories"
    DATES = "dates"
    SLIP = "slip"
    LOOK_ALIKES = "look-alikes"
    UNSEEN = "unseen"
    GAPS = "gaps"
    TELLING_GAPS = "telling-gaps"
    LABEL_LIKE_A_GAP = "label-like-a-gap"
    # Rows.
    EMPTY_ROWS = "empty-rows"
    UNLABELLED = "unlabelled"
    # The table as a whole.
    SCALE = "scale"
    DOMINANT_COLUMN = "dominant-column"
    CONSTANT_COLUMNS = "constant-columns"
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
    REDUCED = "reduced"
    BANDWIDTH = "bandwidth"


@dataclass(frozen=True)
class Finding:
    kind: About
    column: str | None = None
    facts: Mapping[str, Fact] = field(default_factory=dict)
    in_queries: bool = False
    casts_doubt: bool = False  # On whether the measured error is that of a new case.


def found(kind: About, column: str | None = None, **facts: Fact) -> Finding:
    return Finding(kind, column, facts)


def doubt(kind: About, column: str | None = None, **facts: Fact) -> Finding:
    return Finding(kind, column, facts, casts_doubt=True)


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
