"""What the reader guessed, changed or left out."""

from dataclasses import dataclass

from .base import Finding


@dataclass(frozen=True, kw_only=True)
class TextLayout(Finding):
    kind = "layout"
    is_routine = True
    delimiter: str | None
    has_header: bool


@dataclass(frozen=True, kw_only=True)
class Sheet(Finding):
    kind = "sheet"
    is_routine = True
    name: str


@dataclass(frozen=True, kw_only=True)
class ChosenTable(Finding):
    kind = "chosen-table"
    name: str
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class DecimalCommas(Finding):
    kind = "decimal-commas"
    is_routine = True


@dataclass(frozen=True, kw_only=True)
class SkippedLines(Finding):
    kind = "skipped-lines"
    place: str  # top, heading, end, empty or repeat.
    count: int
    lines: list[str]


@dataclass(frozen=True, kw_only=True)
class StrayCells(Finding):
    kind = "stray-cells"
    count: int


@dataclass(frozen=True, kw_only=True)
class ExtraDelimiters(Finding):
    kind = "extra-delimiters"
    count: int


@dataclass(frozen=True, kw_only=True)
class RowWeights(Finding):
    kind = "row-weights"
    count: int


@dataclass(frozen=True, kw_only=True)
class Id(Finding):
    kind = "id"


@dataclass(frozen=True, kw_only=True)
class FreeText(Finding):
    kind = "free-text"


@dataclass(frozen=True, kw_only=True)
class MostlyEmpty(Finding):
    kind = "mostly-empty"


@dataclass(frozen=True, kw_only=True)
class Unusable(Finding):
    kind = "unusable"


@dataclass(frozen=True, kw_only=True)
class DeclaredLabel(Finding):
    kind = "declared-label"


@dataclass(frozen=True, kw_only=True)
class ByPosition(Finding):
    kind = "by-position"


@dataclass(frozen=True, kw_only=True)
class CategoryColumns(Finding):
    kind = "categories"
    is_routine = True
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class DateColumns(Finding):
    kind = "dates"
    is_routine = True
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class ProseColumn(Finding):
    kind = "prose"
    is_routine = True
    width: int
    model: str | None = None  # That embeds it, in place of TF-IDF.
    graph_from: str | None = None  # Where its ONNX graph came from, if not from the model's publisher.


@dataclass(frozen=True, kw_only=True)
class Slip(Finding):
    kind = "slip"
    value: str
    usual: str
    count: int


@dataclass(frozen=True, kw_only=True)
class LookAlikes(Finding):
    kind = "look-alikes"
    value: str
    usual: str


@dataclass(frozen=True, kw_only=True)
class Unseen(Finding):
    kind = "unseen"
    values: list[str]
    n_values: int
    count: int
    are_labels: bool


@dataclass(frozen=True, kw_only=True)
class OddCells(Finding):
    kind = "odd-cells"
    expected: str  # A number, a date or a time.
    count: int
    cells: list[str]
    rows: list[int]


@dataclass(frozen=True, kw_only=True)
class GapCode(Finding):
    kind = "gap-code"
    value: float


@dataclass(frozen=True, kw_only=True)
class ShortYears(Finding):
    kind = "short-years"
    first_year: int


@dataclass(frozen=True, kw_only=True)
class PartlyLabelled(Finding):
    kind = "partly-labelled"
    labels: dict[str, str]  # By the value.


@dataclass(frozen=True, kw_only=True)
class Gaps(Finding):
    kind = "gaps"
    count: int
    n_rows: int
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class TellingGaps(Finding):
    kind = "telling-gaps"
    is_routine = True
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class LabelLikeAGap(Finding):
    kind = "label-like-a-gap"
    value: str
    count: int


@dataclass(frozen=True, kw_only=True)
class EmptyRows(Finding):
    kind = "empty-rows"
    count: int
    rows: list[int]


@dataclass(frozen=True, kw_only=True)
class Unlabelled(Finding):
    kind = "unlabelled"
    count: int
    rows: list[int]
