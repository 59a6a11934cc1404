"""What a user may say about a table file, in place of our guesses."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..spec import Settings
from .paths import existing_path

ID_NAME = re.compile(
    r"(?i:^(#|no\.?|nr\.?|row|index|idx|unnamed: \d+|__index.*)$|(^|[\W_])u?u?id($|[\W_]))|[a-z](Id|ID)$"
)
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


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
    listed = ", ".join(names[:60]) + ", ..." * (len(names) > 60)
    raise ValueError(
        f"There is no column {text!r}. The columns are: {listed}. A position from 1, or last, works too."
    )


InputPath = Annotated[str, AfterValidator(lambda location: str(existing_path(location)))]


class ReadOptions(Settings):
    target: str | int | None = Field(
        None, description="The label column: a name, a position from 1, or last."
    )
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
