"""What was picked for labelling, and which labelled rows only train."""

from dataclasses import dataclass

from .actions import Action
from .checks import Assumption


@dataclass(frozen=True, kw_only=True)
class TrainOnlyRows(Assumption):
    """Without a column, earlier files of picks named them."""

    kind = "train-only"
    count: int
    n_left_out: int


@dataclass(frozen=True, kw_only=True)
class Picked(Assumption):
    kind = "picks"
    count: int
    n_pool: int
    file: str
    kept_file: str | None  # The one that was asked for, if it had to be left as it is.
    is_random: bool
    shares: list[float] | None  # Of the loss that picks save against random rows, as (value, low, high).
    price: float | None


@dataclass(frozen=True, kw_only=True)
class PickedRows(Action):
    """Its gain is over as many random rows."""

    kind = "picked-rows"
    n_labels: int
