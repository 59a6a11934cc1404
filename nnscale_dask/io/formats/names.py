"""How a table's columns are named, by users and to them."""

import itertools
import re
from collections.abc import Sequence

_VECTOR_PART = re.compile(r"\[\d+\]$")
_MOST_LISTED = 60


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
