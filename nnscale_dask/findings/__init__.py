"""What was guessed, left out or noticed about a table. `report/findings` puts each kind into words."""

from . import actions, checks, columns, queries, reading  # noqa: F401  A stored record may name any of their types.
