"""What the checks found in a table's rows, and what was assumed in measuring it."""

from dataclasses import dataclass
from typing import Literal

from .base import Finding


@dataclass(frozen=True, kw_only=True)
class Assumption(Finding):
    is_an_assumption = True


@dataclass(frozen=True, kw_only=True)
class Groups(Assumption):
    kind = "groups"
    count: int
    by_prefix: bool = False
    was_asked: bool = False


@dataclass(frozen=True, kw_only=True)
class Blocks(Assumption):
    """Rows that stand together in the file, or by a date, are alike."""

    kind = "order"
    count: int


@dataclass(frozen=True, kw_only=True)
class Drift(Assumption):
    kind = "order"


@dataclass(frozen=True, kw_only=True)
class InTime(Assumption):
    kind = "time"


@dataclass(frozen=True, kw_only=True)
class Copies(Assumption):
    kind = "copies"
    count: int
    n_rows: int
    are_exact: bool
    can_overrule: bool


@dataclass(frozen=True, kw_only=True)
class Leak(Assumption):
    kind = "leak"
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class RareClass(Assumption):
    kind = "rare-class"
    largest: str
    share: float
    smallest: str
    count: int
    score: str


@dataclass(frozen=True, kw_only=True)
class TaskGuessed(Assumption):
    """A target of numbers was taken as a quantity, or as codes of classes."""

    kind = "task"
    task: str
    n_values: int


@dataclass(frozen=True, kw_only=True)
class HeavyTails(Assumption):
    kind = "heavy-tails"
    share: float


@dataclass(frozen=True, kw_only=True)
class ModelInput(Assumption):
    kind = "model-input"
    model: str
    given: Literal["table", "numbers"]


@dataclass(frozen=True, kw_only=True)
class Sampled(Assumption):
    kind = "sampled"
    n_rows: int
    n_scored: int
    n_sampled: int


@dataclass(frozen=True, kw_only=True)
class ScatteredCopies(Assumption):
    kind = "scattered-copies"
    share: float


@dataclass(frozen=True, kw_only=True)
class MissedBackTest(Finding):
    kind = "back-test"


@dataclass(frozen=True, kw_only=True)
class Duplicates(Finding):
    kind = "duplicates"
    count: int
    n_rows: int


@dataclass(frozen=True, kw_only=True)
class DuplicatesDropped(Finding):
    kind = "duplicates-dropped"
    count: int


@dataclass(frozen=True, kw_only=True)
class Conflicts(Finding):
    kind = "conflicts"
    count: int


@dataclass(frozen=True, kw_only=True)
class TinyClasses(Finding):
    kind = "tiny-classes"
    sizes: dict[str, int]
    limit: int


@dataclass(frozen=True, kw_only=True)
class Untimed(Finding):
    kind = "untimed"
    count: int


@dataclass(frozen=True, kw_only=True)
class Noted(Finding):
    """From a store of format 1 or 2, which is read through the sentences that it holds."""

    kind = "note"
    text: str
    changed_the_answer: bool = False
