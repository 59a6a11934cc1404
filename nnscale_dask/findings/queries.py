"""What a query job chose for itself."""

from dataclasses import dataclass

from .base import Finding


@dataclass(frozen=True, kw_only=True)
class Features(Finding):
    kind = "features"
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class PredictedTask(Finding):
    kind = "task"
    is_an_assumption = True
    task: str
    n_values: int | None  # None if they are too many to count.


@dataclass(frozen=True, kw_only=True)
class Reduced(Finding):
    kind = "reduced"
    before: int
    after: int
    spared: list[str]


@dataclass(frozen=True, kw_only=True)
class Bandwidth(Finding):
    kind = "bandwidth"
    method: str
    widths: list[float]
