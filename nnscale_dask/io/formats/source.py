"""An opened table of any format: what it declares about its columns, and how to read a range of its rows."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...findings.base import Finding

MOST_VALUES = 10**9  # Of a table that is read whole: 8 GB as float64.
Floats = NDArray[np.float64]
Values = NDArray[Any]  # Of whichever type the file stores.
Numeric = NDArray[np.number]
Raw: TypeAlias = pa.ChunkedArray | Values  # A column as stored. An array may be (rows, parts).
Reader = Callable[[], list[Raw]]  # Small, and can be sent to a worker.


class Kind(Enum):
    NUMBER = auto()
    VECTOR = auto()
    CATEGORY = auto()
    TIME = auto()
    PROSE = auto()
    TEXT = auto()  # Its values decide which of the above it is.
    UNUSABLE = auto()


class Role(Enum):
    INDEX = auto()  # It names the rows, and is no feature.
    TARGET = auto()
    NOTE = auto()  # Neither feature nor label.


class Column(NamedTuple):
    name: str  # Empty if the file gives none.
    kind: Kind
    role: Role | None = None
    n_parts: int = 0  # Of a matrix, whose columns can be chosen one by one.
    n_classes: int = 0  # If declared, a label outside 0 to n_classes - 1 means "no label".
    is_spelt: bool = False  # Plain text, where the file declares nothing and we guess.
    row_bytes: float = 8  # Roughly, in memory.


class Source(ABC):
    columns: list[Column]
    n_rows: int
    findings: list[Finding]
    has_header = True
    integer_labels: frozenset[int] = frozenset()  # Of a frame's columns. They win over positions.
    encoding: str | None = None  # As the user named it. It serves a file of labels too.
    is_lazy = False  # Whether a reader fetches its rows from storage.

    @abstractmethod
    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        """`as_text` are those columns whose spelling matters, if the file has one."""

    def edges(self, most_rows: int) -> list[int]:
        """Where to cut the rows into pieces of about this size."""
        return [*range(0, self.n_rows, most_rows), self.n_rows]

    def can_seek(self, row: int) -> bool:
        """Whether reading can start there without decoding the rows before."""
        return True

    def decimal_mark(self) -> str | None:
        """That of numbers which are stored as text, if the file proves one."""
        return None


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MOST_VALUES:
        raise ValueError(
            f"it has {n_rows:,} x {n_columns:,} values, and the limit is {MOST_VALUES:,}. Take a sample"
        )


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def kind_of(kind: pa.DataType) -> Kind:
    if isinstance(kind, pa.UuidType):
        return Kind.TEXT
    if isinstance(kind, pa.BaseExtensionType):
        return kind_of(kind.storage_type)
    if _is_number(kind):
        return Kind.NUMBER
    if is_text(kind):
        return Kind.TEXT
    if pa.types.is_dictionary(kind):
        return Kind.CATEGORY
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return Kind.TIME
    if is_list(kind) and kind_of(kind.value_type) in (Kind.NUMBER, Kind.VECTOR):
        return Kind.VECTOR
    if pa.types.is_struct(kind) and {"type", "values"} <= {field.name for field in kind}:  # Spark's vector.
        return kind_of(kind.field("values").type)
    return Kind.UNUSABLE


def declared_columns(schema: pa.Schema) -> list[Column]:
    """From Arrow's types, and from what pandas, Dask and Hugging Face add to them."""
    pandas = schema.pandas_metadata or {}
    index = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
    # Parquet keeps no categories of numbers, but pandas notes them.
    categorical = {
        about.get("field_name")
        for about in pandas.get("columns", ())
        if about.get("pandas_type") == "categorical"
    }
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features") or {}
    columns = []
    for field in schema:
        about = features[field.name] if isinstance(features.get(field.name), dict) else {}
        is_class = about.get("_type") == "ClassLabel"
        n_classes = len(about.get("names", ())) if is_class else 0
        kind = Kind.CATEGORY if is_class or field.name in categorical else kind_of(field.type)
        is_index = field.name in index or field.name.startswith(("__index_level_", "__null_dask_index"))
        columns.append(Column(field.name, kind, Role.INDEX if is_index else None, n_classes=n_classes))
    return columns


def rows_of(raw: Raw, start: int, stop: int) -> Raw:
    return raw if (start, stop) == (0, len(raw)) else raw[start:stop]


class Loaded(Source):
    """Columns that are already in memory."""

    def __init__(
        self, columns: list[Column], values: Sequence[Raw], findings: Sequence[Finding] = ()
    ) -> None:
        self.columns = columns
        self._values = values
        self.n_rows = len(values[0]) if len(values) else 0
        self.findings = list(findings)

    @classmethod
    def from_arrow(cls, table: pa.Table, findings: Sequence[Finding] = ()) -> "Loaded":
        return cls(declared_columns(table.schema), table.columns, findings)

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(list, [rows_of(self._values[position], start, stop) for position in positions])
