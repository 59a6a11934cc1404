"""Whether a table's score is that of a new case. A new check is a file here, and an entry in CHECKS."""

from collections.abc import Callable, Iterator

from ..contrast import Candidate
from ..probe import Probe
from ..view import View
from . import copies, groups, leaks, near_copies, order, text_copies

Check = Callable[[View, Probe], Iterator[Candidate]]
# Subjects and slow processes also look like near-copies, and a subject's column like a leak, so those come later.
CHECKS: tuple[Check, ...] = (
    copies.propose,
    text_copies.propose,
    groups.propose,
    leaks.propose,
    order.propose,
    near_copies.propose,
)
