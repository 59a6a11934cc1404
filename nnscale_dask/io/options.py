"""What a user may say about a table file, in place of our guesses."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..spec import Settings
from .paths import existing_path

ID_NAME = re.compile(
    r"(?i:^(#|no\.?|nr\.?|row|index|idx|unnamed: \d+|__index.*)$|(^|[\W_])u?u?id($|[\W_]))|[a-z](Id|ID)$"
)
_VECTOR_PART = re.compile(r"\[\d+\]$")
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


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
    return ", ".join(shown if len(shown) <= 60 else [*shown[:20], "...", *shown[-10:]])


def column_positions(columns: Iterable[str | int], names: Sequence[str]) -> set[int]:
    """As `column_position`, and a vector's name stands for all its parts."""
    stems = [_VECTOR_PART.sub("", name).casefold() if name.endswith("]") else None for name in names]
    found: set[int] = set()
    for column in columns:
        parts = {position for position, stem in enumerate(stems) if stem == str(column).casefold()}
        found |= {column_position(column, names)} if column in names or not parts else parts
    return found


def column_position(column: str | int, names: Sequence[str]) -> int:
    """A name in any case, a position counted from 1, or "last"."""
    text = str(column).strip()
    for spell in (str, str.casefold) if isinstance(column, str) else ():
        matches = [position for position, name in enumerate(names) if spell(name.strip()) == spell(text)]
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


InputPath = Annotated[str, AfterValidator(lambda location: str(existing_path(location)))]


class ReadOptions(Settings):
    target: str | int | None = Field(
        None, description="The label column: a name, a position from 1, or last."
    )
    features: list[str | int] = Field([], description="The only columns to use. By default, all but ids.")
    ignore: list[str | int] = Field([], description="Columns to leave out.")
    keep: list[str | int] = Field([], description="Columns to keep, although they look like ids.")
    delimiter: str | None = Field(None, pattern=r"^([\x00-\x7f]|tab|\\t|space|comma|semicolon)$")
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0, description="Lines before the table.")
    sheet: str | None = None

    @property
    def separator(self) -> str | None:
        return _NAMED_DELIMITERS.get(self.delimiter or "", self.delimiter)
