"""How the features weigh in a distance."""

from dataclasses import dataclass

from .base import Finding


@dataclass(frozen=True, kw_only=True)
class ScaleChosen(Finding):
    kind = "scale"
    scale: str
    errors: list[float] | None = None
    task: str = "classes"
    n_tried: int = 0
    n_rows: int = 0


@dataclass(frozen=True, kw_only=True)
class DominantColumn(Finding):
    kind = "dominant-column"
    share: float
    is_in_use: bool = False


@dataclass(frozen=True, kw_only=True)
class ConstantColumns(Finding):
    kind = "constant-columns"
    columns: list[str]
