"""What a user may say about a table, in place of our guesses, and how its columns are named."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ...interface import setting
from ...spec import Settings
from ..paths import existing_path

_VECTOR_PART = re.compile(r"\[\d+\]$")
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MOST_LISTED = 60

DateOrder = Literal["day-first", "month-first"]


def _input_path(typed: str) -> str:
    """A deployed run starts in a temporary folder, so there a relative path can name nothing."""
    location = typed.strip()
    is_relative = "://" not in location and not Path(location).expanduser().is_absolute()
    if is_relative and "PREFECT__FLOW_RUN_ID" in os.environ and not Path(location).exists():
        raise ValueError(f"A deployed run needs the absolute path of each input, but got {location}.")
    return str(existing_path(location))


InputPath = Annotated[str, AfterValidator(_input_path)]


def grouped(names: Sequence[str]) -> list[str]:
    """For people: the parts of a vector, embedding[0] to embedding[383], stand as one name."""
    shown = []
    for stem, run in itertools.groupby(names, lambda name: _VECTOR_PART.sub("", name)):
        parts = list(run)
        shown += [f"{stem} ({len(parts):,} values)"] if len(parts) > 2 and parts[0] != stem else parts
    return shown


def listing(names: Sequence[str]) -> str:
    """Labels tend to come last, so both ends of a long list are shown."""
    shown = grouped(names)
    return ", ".join(shown if len(shown) <= _MOST_LISTED else [*shown[:20], "...", *shown[-10:]])


def named_positions(name: str, names: Sequence[str]) -> list[int]:
    """Where the name stands as given or, failing that, in another case."""
    exact = [position for position, own in enumerate(names) if own.strip() == name.strip()]
    folded = name.strip().casefold()
    return exact or [position for position, own in enumerate(names) if own.strip().casefold() == folded]


def column_position(column: str | int, names: Sequence[str]) -> int:
    """A name in any case, a position counted from 1, or "last"."""
    text = str(column).strip()
    matches = named_positions(column, names) if isinstance(column, str) else []
    if len(matches) > 1:
        raise ValueError(
            f"Several columns are named {text!r}. Give its position: one of {[m + 1 for m in matches]}."
        )
    if matches:
        return matches[0]
    if text.lower() == "last":
        return len(names) - 1
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return int(text) - 1
    raise ValueError(
        f"There is no column {text!r}. The columns are: {listing(names)}. A position from 1, or last, works too."
    )


class ReadOptions(Settings):
    keys_are_options = True

    target: str | int | None = Field(
        None, description="The label column: a name, a position from 1, or last."
    )
    features: list[str | int] = Field([], description="The only columns to use. By default, all but ids.")
    ignore: list[str | int] = Field([], description="Columns to leave out.")
    keep: list[str | int] = Field([], description="Columns to keep, although they look like ids.")
    delimiter: str | None = Field(None, pattern=r"^([\x00-\x7f]|tab|\\t|space|comma|semicolon)$")
    decimal: Literal[".", ","] | None = None
    dates: DateOrder | None = Field(None, description="How to read a date such as 01/02/2024.")
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0, description="Lines before the table.")
    sheet: str | None = None

    @property
    def separator(self) -> str | None:
        return _NAMED_DELIMITERS.get(self.delimiter or "", self.delimiter)


class LabelledOptions(ReadOptions):
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")

    @model_validator(mode="after")
    def _has_one_source_of_labels(self) -> Self:
        if self.labels and self.target is not None:
            raise ValueError(f"The labels are given twice. Drop {setting('target')} or {setting('labels')}.")
        return self
