"""A workbook's sheet as a source. Its table is cut out, and then laid out as delimited text is."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from ...findings.base import Finding
from ...findings.reading import Sheet, StrayCells, TextLayout
from ...specs.reading import ReadOptions
from .delimited import Delimited
from .layout import with_line_feeds
from .numbers import ambiguous_comma, could_be_ticks, parse_number, proven_mark
from .several import choose_table

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_ODS_MARK = b"application/vnd.oasis.opendocument"  # It stands unpacked at the start of the file.
_CHEAP_AREA = 10**6  # Cells. Calamine holds every one within a sheet's extent, at 32 bytes each.
_MOST_STRAY_CELLS = 10
_FAR_ROWS = 20  # Nearer notes are found as footnotes.
Rows = list[Sequence[object]]


def _has_far_cells(content: bytes) -> bool:
    """Whether a sheet's declared extent holds more cells than its XML has bytes."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/") and member.filename.endswith(".xml"):
                with archive.open(member) as sheet:
                    extent = _EXTENT.search(sheet.read(4096))
                if extent:
                    width = sum((letter - 64) * 26**at for at, letter in enumerate(extent[1][::-1]))
                    if width * int(extent[2]) > max(_CHEAP_AREA, member.file_size):
                        return True
    return False


def _fill_merged(rows: list[list[object]], merged: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A value that is merged down its rows belongs to each. One that is merged across is a title."""
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]


def _read_densely(content: bytes, wanted: str | None) -> tuple[Sequence[str], str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        load = cache(partial(book.get_sheet_by_name, load_merged_cells=_ODS_MARK not in content[:100]))

        def count_cells(name: str) -> int:
            sheet = load(name)
            return sum(map(_count_filled, sheet.iter_rows())) if sheet.height else 0

        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        name = choose_table(book.sheet_names if wanted else visible, wanted, count_cells, "sheet")
        rows: list[list[object]] = list(load(name).to_python(skip_empty_area=False))  # type: ignore[arg-type]
        with suppress(CalamineError):  # It knows none in ODS.
            _fill_merged(rows, load(name).merged_cell_ranges)
        return book.sheet_names, name, list(rows)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}). Save it again") from None


def _read_sparsely(content: bytes, wanted: str | None) -> tuple[Sequence[str], str, Rows]:
    """Slower, but each row is only as long as its own cells."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)

    @cache
    def load(name: str) -> Rows:
        book[name].reset_dimensions()
        return [["" if cell is None else cell for cell in row] or () for row in book[name].values]

    names = [sheet.title for sheet in book.worksheets if wanted or sheet.sheet_state == "visible"]
    name = choose_table(names, wanted, lambda name: sum(map(_count_filled, load(name))), "sheet")
    return book.sheetnames, name, load(name)


def _count_filled(row: Sequence[object]) -> int:
    return len(row) - row.count("")


def _without_far_rows(rows: Rows) -> tuple[Rows, int]:
    """And the number of cells left out."""
    filled = [number for number, row in enumerate(rows) if _count_filled(row)]
    n_after = 0
    end, n_left_out = len(rows), 0
    for later, earlier in itertools.pairwise(reversed(filled)):
        n_after += _count_filled(rows[later])
        if n_after > min(_MOST_STRAY_CELLS, len(filled) / 2):
            break
        if later - earlier > _FAR_ROWS:
            end, n_left_out = earlier + 1, n_after
    return rows[:end], n_left_out


def _without_far_columns(rows: Rows) -> tuple[Rows, int]:
    """Those few cells that an empty column parts from the table, on its right."""
    n_reaching_the_edge = sum(bool(row) and row[-1] != "" for row in rows)
    if 2 * n_reaching_the_edge > len(rows) and len(set(map(len, rows))) == 1:
        return rows, 0
    counts = Counter(at for row in rows for at, cell in enumerate(row) if cell != "")
    few = min(_MOST_STRAY_CELLS, max(counts.values(), default=0) / 4)
    width = 1 + max((at for at, count in counts.items() if count > few), default=-1)
    while counts[width]:
        width += 1
    n_left_out = sum(count for at, count in counts.items() if at >= width)
    return [[*row[:width], *[""] * (width - len(row))] for row in rows], n_left_out


def _respell_numbers(rows: Rows, given_mark: str | None) -> dict[str, str]:
    """Numbers that were typed as text, spelt with a decimal point as the stored ones are."""
    texts = dict.fromkeys(cell for row in rows for cell in row if isinstance(cell, str))
    marked = [text for text in texts if "," in text or "." in text]
    file_mark = given_mark or proven_mark(text for text in marked if "," in text)
    spellings = {}
    for text in marked:
        mark = proven_mark([text]) or file_mark
        if (value := parse_number(text, mark or ".")) is None:
            continue
        if mark is None and "," in text:
            raise ValueError(f"its cell {text!r} {ambiguous_comma()}")
        if mark == ",":
            spellings[text] = repr(value)
    return spellings


def _ticked_columns(rows: Rows, spellings: Collection[str]) -> set[int]:
    """Those whose text lists ticked boxes, as 4,5 does. A sheet stores its decimals as numbers."""
    columns = ([cell for cell in column if cell in spellings] for column in zip(*rows, strict=True))
    return {at for at, cells in enumerate(columns) if could_be_ticks(cells)}


def open_excel(content: bytes, options: ReadOptions, known_names: Collection[str]) -> Delimited:
    read = _read_sparsely if _has_far_cells(content) else _read_densely
    names, name, rows = read(content, options.sheet)
    findings: list[Finding] = [Sheet(name=name)] if len(names) > 1 else []
    rows, n_below = _without_far_rows(rows)
    rows, n_beside = _without_far_columns(rows)
    if n_below + n_beside:
        findings.append(StrayCells(count=n_below + n_beside))
    spellings = _respell_numbers(rows, options.decimal)
    if spellings:
        ticked = set() if options.decimal else _ticked_columns(rows, spellings)
        rows = [
            [
                spellings.get(cell, cell) if isinstance(cell, str) and at not in ticked else cell
                for at, cell in enumerate(row)
            ]
            for row in rows
        ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).removesuffix(".0") if type(cell) is float else cell for cell in row] for row in rows
    )
    as_written = options.model_copy(update={"delimiter": ",", "decimal": "."})
    source = Delimited(with_line_feeds(text.getvalue().encode()), as_written, known_names)
    layout, *others = source.findings
    assert isinstance(layout, TextLayout)
    source.findings = [*findings, replace(layout, delimiter=None), *others]
    return source
