"""Things to do next, each with how far it lowers the loss. `report/table/advice.py` puts them into words."""

from dataclasses import dataclass
from typing import ClassVar

from .base import Recorded


@dataclass(frozen=True, kw_only=True)
class Action(Recorded):
    kind: ClassVar[str]
    gain: float
    gain_low: float
    gain_high: float
    price: float | None = None


@dataclass(frozen=True, kw_only=True)
class MoreRows(Action):
    kind = "more-rows"
    count: int  # Of rows or groups.
    n_labels: int


@dataclass(frozen=True, kw_only=True)
class OtherModel(Action):
    kind = "other-model"
    model: str


@dataclass(frozen=True, kw_only=True)
class LargerK(Action):
    kind = "larger-k"
    k: int


@dataclass(frozen=True, kw_only=True)
class FewerFeatures(Action):
    kind = "fewer-features"
    columns: list[str]
    n_columns: int
    n_tried: int
