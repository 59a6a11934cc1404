"""The choice of one table from a file that holds several."""

from collections.abc import Callable, Sequence

from .names import listing, named_positions


def choose_table(
    names: Sequence[str], wanted: str | None, count_cells: Callable[[str], int], noun: str
) -> str:
    """The wanted one, or else the fullest. `noun` is what the format calls a table."""
    if not names:
        raise ValueError(f"it holds no {noun}. Check the path")
    if wanted is None:
        return max(names, key=count_cells) if len(names) > 1 else names[0]
    if matches := named_positions(wanted, names):
        return names[matches[0]]
    raise ValueError(f"it has no {noun} {wanted!r}. Its {noun}s are: {listing(names)}")
