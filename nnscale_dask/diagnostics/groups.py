"""Which column says that rows belong together, or when they came."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..curves.splits import FEWEST
from ..interface import setting
from ..io.formats.source import Kind
from ..io.tables.categories import GAP, Categories
from ..io.tables.columns import Columns, Slot
from ..io.tables.guesses import IdSign
from ..io.tables.pieces import number_chunks
from ..io.tables.table import Table
from ..kernels.runtime.jit import Floats, Integers
from .side_columns import codes_of, count_repeats, left_out_as_ids, read_raw

FILE_ORDER = "file-order"
_SUBJECT = re.compile(
    r"(patient|subject|speaker|participant|person|individual|respondent|user|customer|client|student|player|donor"
    r"|writer|author|household|animal|device|sensor|session)[\W_]*(id|no|nr|num|number|code|name|key)?[.#]?",
    re.IGNORECASE,
)
_NAMED_ID = re.compile(r"(?i:(^|[\W_])u?u?id($|[\W_]))|[a-z](Id|ID)$")  # And not a mere row counter.
# All but the last word of S01_3, or the last letters and digits of P07b and P07V2.
_PREFIX = re.compile(r"(.+)[\W_][^\W_]+|(.*\d)[^\W\d_]+\d*")
_FEWEST_REPEATS = 0.02  # Of the rows. Fewer are slips, and move no figure.
_FEWEST_GROUPS_OF_A_CLASS = 2
_FIRST_ROWS = 2_000_000


class Grouping(NamedTuple):
    slot: Slot
    numbers: Integers  # Of each used row's group.
    cause: str  # "asked", "prefix", "subject" or "id".


def numbered(codes: NDArray[np.integer]) -> Integers:
    """From zero on. A row with a gap is a group of its own."""
    own = codes.max() + 1 + np.arange(len(codes))
    return np.unique(np.where(codes == GAP, own, codes), return_inverse=True)[1]


def prefixes(names: Sequence[object]) -> list[str]:
    """Of a file's name, the prefix is that of its stem."""
    stems = (re.sub(r"\.[A-Za-z]\w{1,3}$", "", str(name)) for name in names)
    return [(match[1] or match[2]) if (match := _PREFIX.fullmatch(stem)) else stem for stem in stems]


def splits_the_classes(groups: Integers, classes: Integers) -> bool:
    """If most rows' class lies in one group alone, the groups are the classes under another name."""
    pairs = np.unique(groups * (classes.max() + 1) + classes)
    n_groups = np.bincount(pairs % (classes.max() + 1))
    return bool(np.mean(n_groups[classes] >= _FEWEST_GROUPS_OF_A_CLASS) > 0.5)


def find_one(columns: Columns, name: str | int, option: str) -> Slot:
    slot, *others = columns.find(name)
    if others or not (columns.is_scalar(slot) or slot.part is not None):
        raise ValueError(
            f"its column {name} does not hold one value a row. Choose another with {setting(option)}"
        )
    if slot == columns.target():
        raise ValueError(f"its column {name} holds the labels. Choose another with {setting(option)}")
    return slot


def _used_codes(table: Table, slot: Slot) -> Categories:
    values = codes_of(table.columns, slot, read_raw(table.columns, slot))
    return values.take(table.survey.used.selector(table.n_rows))


def asked_groups(table: Table, slot: Slot) -> Grouping:
    """Ids that never repeat are grouped by their prefix."""
    values = _used_codes(table, slot)
    numbers = numbered(values.codes)
    if numbers.max() + 1 == len(numbers) and all(isinstance(name, str) for name in values.names):
        by_prefix = numbered(values.renamed(list(prefixes(values.names))).codes)
        if 0 < by_prefix.max() < numbers.max():
            return Grouping(slot, by_prefix, "prefix")
    return Grouping(slot, numbers, "asked")


def _candidates(table: Table) -> Iterator[tuple[Slot, str]]:
    columns, ids = table.columns, left_out_as_ids(table)
    for slot in (*columns.indexes, *columns.slots):
        if slot == columns.target() or not columns.is_scalar(slot):
            continue
        kind, sign = columns.source.columns[slot.position].kind, columns.sign_by_name(slot)
        if kind is Kind.TIME:
            continue
        if _SUBJECT.fullmatch(slot.name.strip()):
            yield slot, "subject"
        elif (
            _NAMED_ID.search(slot.name)
            or sign is IdSign.DECLARED
            or (slot.name in ids and sign is None and kind is Kind.NUMBER)
        ):
            yield slot, "id"


def has_repeating_ids(table: Table) -> bool:
    """Among a large table's first rows."""
    source, n_rows = table.columns.source, min(table.n_rows, _FIRST_ROWS)
    for slot, _ in _candidates(table):
        (raw,) = source.reader(0, n_rows, [slot.position], [slot.position])()
        if (
            count_repeats(raw if slot.part is None else raw[:, slot.part])
            > _FEWEST_REPEATS * n_rows**2 / table.n_rows
        ):
            return True
    return False


def evident_groups(table: Table, classes: Integers) -> Grouping | None:
    """A column named for a subject, or else a repeating id. Among several, the coarsest that has enough groups."""
    found = []
    for slot, cause in _candidates(table):
        if not count_repeats(read_raw(table.columns, slot)):
            continue
        values = _used_codes(table, slot)
        is_measured = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", str(name)) for name in values.names[:100])
        numbers = numbered(values.codes)
        repeats = 0 < numbers.max() < (1 - _FEWEST_REPEATS) * len(numbers) - 1
        if repeats and not is_measured and splits_the_classes(numbers, classes):
            found.append(Grouping(slot, numbers, cause))

    def preference(grouping: Grouping) -> tuple[bool, bool, int]:
        count = int(grouping.numbers.max()) + 1
        return grouping.cause != "subject", count < FEWEST["groups"], count

    return min(found, key=preference, default=None)


def read_times(table: Table, slot: Slot | None) -> Floats:
    """Of the used rows; NaN in a gap. Without a column, they are the rows' numbers."""
    used = table.survey.used.selector(table.n_rows)
    if slot is None:
        return np.arange(table.n_rows, dtype=float)[used]
    table.columns.look_at([slot])
    field = table.columns.describe(slot)
    if field.kind is Kind.CATEGORY:
        raise ValueError(
            f"its column {slot.name} holds neither dates nor numbers. Choose another with {setting('time')}, "
            f"or sort the rows and use {setting('time', FILE_ORDER)}"
        )
    (raw,) = table.columns.source.reader(0, table.n_rows, [slot.position])()
    return np.concatenate(number_chunks(field, raw), axis=None).astype(float)[used]
