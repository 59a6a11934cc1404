"""Delimited text as a source. Arrow parses plain numbers at once, and leaves the other columns as text."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import pyarrow as pa
from pyarrow import compute, csv

from ...findings.reading import DecimalCommas, ExtraDelimiters
from ...specs.reading import ReadOptions
from .layout import FILLER, Layout, find_layout, split_line
from .names import column_position
from .numbers import (
    MISSING_SPELLINGS,
    are_numbers,
    is_gap,
    looks_numeric,
    mark_of_columns,
    proven_mark,
    sample_cells,
)
from .source import Column, Kind, Reader, Role, Source, rows_of

_PLAIN = {
    mark: re.compile(rf"(?:[-+]?(?:\d+(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][-+]?\d+)?\n|(?:\?|NA|nan|NaN)?\n)+")
    for mark in ".,"
}
_CELLS_TO_TYPE = 5000  # Of the sample, in all.
_ORANGE_KINDS = {"d": Kind.CATEGORY, "discrete": Kind.CATEGORY}
_ORANGE_ROLES = {"class": Role.TARGET, "c": Role.TARGET, "": None}


def _first_cells(layout: Layout) -> Iterator[Sequence[str]]:
    """Of each column."""
    return zip(*layout.sample[: max(3, _CELLS_TO_TYPE // len(layout.names))], strict=True)


def _guess_mark(layout: Layout) -> str | None:
    """Only a comma needs a second look, since it may part ticked boxes."""
    mark = proven_mark(itertools.chain(*_first_cells(layout)))
    return mark_of_columns(_first_cells(layout)) if mark == "," else mark


def _plain_columns(layout: Layout, mark: str) -> set[int]:
    """Those whose first cells are all plainly spelt numbers. If a later one is not, the file is parsed again."""
    texts = ("\n".join(cells) + "\n" for cells in _first_cells(layout))
    return {position for position, text in enumerate(texts) if text.strip() and _PLAIN[mark].fullmatch(text)}


class Delimited(Source):
    def __init__(self, content: bytes, options: ReadOptions, known_names: Collection[str] = ()) -> None:
        """`content` is UTF-8, with line feeds between its lines."""
        if not content.endswith(b"\n"):
            content += b"\n"
        layout = find_layout(content, options, known_names)
        self._layout = layout
        self.findings = layout.findings
        self.has_header = layout.has_header
        self._given_mark = options.decimal
        self._first_mark = options.decimal or _guess_mark(layout)
        self._data = memoryview(layout.content)[layout.start : layout.stop]
        self._has_quotes = layout.content.find(b'"', layout.start, layout.stop) >= 0
        if self._has_quotes and layout.delimiter != " ":
            delimiter = layout.delimiter.encode()
            self._data = memoryview(bytes(self._data).replace(delimiter + b' "', delimiter + b'"'))

        numbers = _plain_columns(layout, self._first_mark or ".")
        if options.target:
            with suppress(ValueError):  # Labels keep their spelling. A wrong name is reported later.
                numbers.discard(column_position(options.target, layout.names))
        try:
            self._values = self._parse(numbers)
        except pa.ArrowInvalid:
            numbers = set()
            self._values = self._parse(numbers)
        self._numbers = numbers
        self._texts: dict[int, pa.ChunkedArray] = {}
        self._check_quotes()
        self.n_rows = len(self._values[0])
        self.columns = [self._column(position) for position in range(len(layout.names))]
        if not options.decimal and self._first_mark == "," and self.decimal_mark() == ",":
            self.findings.append(DecimalCommas())

    def _column(self, position: int) -> Column:
        name = self._layout.names[position]
        kind = Kind.NUMBER if position in self._numbers else Kind.TEXT
        if not name and kind is Kind.TEXT and self._is_empty(position):
            return Column("", Kind.UNUSABLE)
        if not self._layout.types:
            return Column(name, kind, is_spelt=True)
        declared, flag = (
            row[position] if position < len(row) else "" for row in (self._layout.types, self._layout.flags)
        )
        kind = Kind.CATEGORY if " " in declared else _ORANGE_KINDS.get(declared, kind)
        return Column(name, kind, _ORANGE_ROLES.get(flag, Role.NOTE), is_spelt=True)

    def _is_empty(self, position: int) -> bool:
        lengths = compute.utf8_length(compute.utf8_trim_whitespace(self._values[position]))
        return not compute.max(lengths).as_py()

    def _parse(self, numbers: Collection[int], only: Sequence[int] = ()) -> list[pa.ChunkedArray]:
        width = len(self._layout.names)
        keys = [str(position) for position in range(width)]
        ragged: list[csv.InvalidRow] = []

        def on_ragged(row: csv.InvalidRow) -> str:
            if not row.text.startswith("#") and row.text.encode().strip(FILLER):
                ragged.append(row)
            return "skip"

        number, text = pa.float64(), pa.string()
        # A block must hold a whole row, and a quoted text may be long.
        block_size = min(2**20 + 2**12 * width + 2**21 * self._has_quotes, 2**28)
        table = csv.read_csv(
            pa.py_buffer(self._data if len(self._data) else b"\n"),
            csv.ReadOptions(column_names=keys, block_size=block_size),
            csv.ParseOptions(
                delimiter=self._layout.delimiter,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=width > 1 or not len(self._data),  # In a sole column, one is a gap.
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(
                column_types={key: number if at in numbers else text for at, key in enumerate(keys)},
                include_columns=[keys[position] for position in only],
                null_values=MISSING_SPELLINGS,
                decimal_point=self._first_mark or ".",
                check_utf8=False,
            ),
        )
        if ragged:
            self._mend([row.text for row in ragged])
            return self._parse(numbers, only)
        return table.columns

    def _mend(self, ragged: Sequence[str]) -> None:
        """Drop surplus delimiters where only one reading is left: at a line's end, or tabs typed twice."""
        delimiter, width = self._layout.delimiter, len(self._layout.names)
        mended = {}
        for line in ragged:
            cells = line.split(delimiter)
            filled = [cell for cell in cells if cell.strip()]
            ends_in_surplus = len(cells) > width and not "".join(cells[width:]).strip()
            if ends_in_surplus and (delimiter != "\t" or len(filled) == width):
                mended[line.encode()] = delimiter.join(cells[:width]).encode()
            elif delimiter == "\t" and len(filled) == width:
                mended[line.encode()] = delimiter.join(filled).encode()
        faulty = {
            line.encode().partition(b"\n")[0]: line
            for line in ragged
            if '"' in line or line.encode() not in mended
        }
        lines = bytes(self._data).split(b"\n")
        for offset, own in enumerate(lines if faulty else ()):
            if own in faulty:
                number = self._line_number(offset)
                if own.count(b'"') % 2:
                    raise _open_quote(number)
                count = len(split_line(faulty[own].replace("\n", " "), delimiter))
                raise ValueError(
                    f"line {number} has {count} values, where the rest have {width}. Fix or remove that line"
                )
        self._data = memoryview(b"\n".join(mended.get(line, line) for line in lines))
        self.findings.append(ExtraDelimiters(count=len(ragged)))

    def _line_number(self, lines_into_data: int) -> int:
        return self._layout.content.count(b"\n", 0, self._layout.start) + lines_into_data + 1

    def _check_quotes(self) -> None:
        """A stray quote swallows the lines below it, which then look like rows, as a text's own lines do not."""
        if not self._has_quotes or not self._layout.sample:
            return
        usual = [looks_numeric(cell) for cell in self._layout.sample[0]]
        for position, column in enumerate(self._values):
            if position in self._numbers:
                continue
            long_texts = column.filter(compute.match_substring(column, "\n")).to_pylist()
            is_unclosed = long_texts and self._layout.content.count(b'"', self._layout.start) % 2
            for text in long_texts:
                first, following = text.split("\n")[:2]
                if self._looks_like_row(following, usual) or (is_unclosed and text.endswith("\n")):
                    before = bytes(self._data).partition(f'"{first}\n'.encode())[0]
                    raise _open_quote(self._line_number(before.count(b"\n")))

    def _looks_like_row(self, line: str, are_numeric: Sequence[bool]) -> bool:
        cells = split_line(line, self._layout.delimiter)
        return len(cells) == len(are_numeric) and all(
            looks_numeric(cell) or is_gap(cell) for cell in itertools.compress(cells, are_numeric)
        )

    @cached_property
    def _proven_mark(self) -> str | None:
        samples = (
            sample_cells(column[:5000]) for at, column in enumerate(self._values) if at not in self._numbers
        )
        parsed = [row[at] for row in self._layout.sample for at in self._numbers]
        return mark_of_columns([*filter(are_numbers, samples), parsed])

    def decimal_mark(self) -> str | None:
        return self._given_mark or self._proven_mark

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        if unread := [at for at in as_text if at in self._numbers and at not in self._texts]:
            self._texts.update(zip(unread, self._parse((), unread), strict=True))
        columns = [
            self._texts.get(at, self._values[at]) if at in as_text else self._values[at] for at in positions
        ]
        return partial(list, [rows_of(column, start, stop) for column in columns])


def _open_quote(line: int) -> ValueError:
    return ValueError(f"line {line} opens a quote that it does not close. Close or remove it")
