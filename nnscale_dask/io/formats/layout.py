"""The layout of delimited text, from its two ends: the delimiter, the header, and which lines are data."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ...findings.base import Finding
from ...findings.reading import SkippedLines, TextLayout
from ...interface import setting
from ...specs.reading import ReadOptions
from .numbers import is_gap, looks_numeric, parse_number, proven_mark

_DELIMITERS = "\t;|, "  # Commas and spaces come last, since values contain them.
_SAMPLE_LINES, _FEWEST_SAMPLE_LINES, _SAMPLE_BYTES = 200, 12, 30_000
_MOST_FOOTNOTES = 10
_QUOTED = re.compile(rb'(?<![^,;\t| \n])(?:"[^"]*")+(?=[,;\t| \n])')  # A whole cell, under any delimiter.
_SENTENCE_WORDS = 5  # Few names are as long.
_MOST_EXTRA_HEADERS = 3
FILLER = b' \t,;|"\x1a\n'  # A line of nothing else holds no value.
_SPACES = re.compile(rb'("[^"\n]*")|[ \t]{2,}|\t')
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_DECLARED_DELIMITER = re.compile(rb'"?sep=([^\n])"?[,;\t]*\n', re.IGNORECASE)  # A first line, for Excel.
_NUMERAL = re.compile(r"\d+")
_ORANGE_TYPES = {"c", "continuous", "d", "discrete", "s", "string", "text", "t", "time"}
Row = list[str]


class _Line(NamedTuple):
    cells: Row
    start: int  # In bytes.
    stop: int


@dataclass
class Layout:
    content: bytes  # Its lines keep the file's numbers.
    delimiter: str
    names: list[str]
    has_header: bool
    start: int  # Of the data, in bytes.
    stop: int
    sample: list[Row]  # The first rows of data.
    types: Row = field(default_factory=list)  # As Orange declares them, under the names.
    flags: Row = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def with_line_feeds(content: bytes) -> bytes:
    """Python's csv module doubles the carriage return on Windows, unless it is told not to."""
    if b"\r" not in content:
        return content
    return content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _single_spaced(content: bytes) -> bytes:
    content = _SPACES.sub(lambda match: match[1] or b" ", content)
    return content.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")


def split_line(line: str, delimiter: str) -> Row:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _first_lines(content: bytes, start: int) -> list[tuple[bytes, int]]:
    """Those that hold something, each with its offset."""
    lines: list[tuple[bytes, int]] = []
    first = start
    while start < len(content):
        n_wanted = _SAMPLE_LINES if start - first < _SAMPLE_BYTES else _FEWEST_SAMPLE_LINES
        if len(lines) >= n_wanted:
            break
        line = content[start : content.index(b"\n", start) + 1]
        if line.strip(FILLER) or line.count(b'"') % 2:
            lines.append((line, start))
        start += len(line)
    return lines


def _split(lines: Sequence[tuple[bytes, int]], delimiter: str) -> list[_Line]:
    texts = ((_single_spaced(line) if delimiter == " " else line).decode() for line, _ in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows: list[_Line] = []
    n_read = 0
    for cells in reader:  # A quoted text may take several lines.
        last, offset = lines[reader.line_num - 1]
        rows.append(_Line(list(map(str.strip, cells)), lines[n_read][1], offset + len(last)))
        n_read = reader.line_num
    return rows


def _usual_width(lines: Sequence[_Line]) -> tuple[int, float]:
    width, count = Counter(len(line.cells) for line in lines).most_common(1)[0]
    return width, count / len(lines)


def _are_phrases(lines: Sequence[_Line]) -> bool:
    """Whether lines that were split at their spaces are rather one text each, as "New York" is."""
    rows = [line.cells for line in lines]
    width, share = _usual_width(lines)
    if any(are_numeric := list(map(looks_numeric, itertools.chain(*rows)))):
        return share < 0.5 and sum(are_numeric) < len(are_numeric) / 4  # Sentences have some numbers.
    starts_with_ids = len({row[0] for row in rows}) == len(rows)
    return share < 1 or (width == 2 and not starts_with_ids)


def _guess_delimiter(lines: Sequence[tuple[bytes, int]]) -> str:
    """The first that splits most lines alike."""
    unquoted = _QUOTED.sub(b"", b"".join(line for line, _ in lines))
    present = [mark for mark in _DELIMITERS if mark.encode() in unquoted]
    if len(present) == 1 and present != [" "]:
        return present[0]
    shapes = {mark: _usual_width(_split(lines, mark)) for mark in present}
    shares = {mark: share for mark, (width, share) in shapes.items() if width > 1}
    best = next((mark for mark, share in shares.items() if share >= 0.8 * max(shares.values())), ",")
    return "," if best == " " and _are_phrases(_split(lines, " ")) else best


class _Body:
    """What the rows of usual width look like."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.width = width
        self._rows = [row for row in rows if len(row) == width]
        self._usually_filled = statistics.median_high(width - row.count("") for row in self._rows)
        self.is_numeric = cache(self._is_numeric)

    def _is_numeric(self, position: int) -> bool:
        known = [row[position] for row in self._rows[-20:] if not is_gap(row[position])]
        return sum(map(looks_numeric, known)) > len(known) / 2

    def is_sparse(self, row: Row) -> bool:
        """As a title, a comment or a footnote is: it has few cells, and does not start with a number."""
        filled = [cell for cell in row if cell]
        if not filled or (len(row) != self.width and filled[0].startswith("#")):
            return True
        is_short = len(filled) <= max(1, self._usually_filled // 2)
        return is_short and not looks_numeric(filled[0]) and (self.width > 2 or len(row) < self.width)

    def fits(self, row: Row) -> bool:
        """Whether it could be a row with gaps, or a line cut short: nothing is out of place, and something is usual."""
        cells = [(position, cell) for position, cell in enumerate(row) if not is_gap(cell)]
        if len(row) > self.width or (cells and cells[0][1].startswith("#")):
            return False
        if any(self.is_numeric(position) and not looks_numeric(cell) for position, cell in cells):
            return False
        return any(
            self.is_numeric(position) or self._is_usual(position, cell, row) for position, cell in cells
        )

    def _has_sentences(self, position: int) -> bool:
        return statistics.median(len(row[position].split()) for row in self._rows) >= _SENTENCE_WORDS

    def _is_usual(self, position: int, cell: str, row: Row) -> bool:
        if len(row) == self.width and self._has_sentences(position):
            return True  # As a text that awaits its label is.
        pattern = _NUMERAL.sub("0", cell)  # So that q30 is like q7.
        return any(_NUMERAL.sub("0", other[position]) == pattern for other in self._rows if other != row)

    def is_aside(self, row: Row) -> bool:
        return self.is_sparse(row) and not self.fits(row)

    def is_heading(self, line: _Line, content: bytes) -> bool:
        """As a row of units, types or sub-questions is: it has words where the rest have numbers or other words."""
        cells = [(at, cell) for at, cell in enumerate(line.cells[: self.width]) if not is_gap(cell)]
        above_numbers = (cell for at, cell in cells if self.is_numeric(at))
        if first := next(above_numbers, None):
            return not any(map(looks_numeric, itertools.chain([first], above_numbers)))
        above_answers = (cell for at, cell in cells if self._has_few_values(at))
        never_given = (cell for cell in above_answers if content.find(cell.encode(), line.stop) < 0)
        return len(list(itertools.islice(never_given, 2))) == 2  # One may be a rare answer.

    def _has_few_values(self, position: int) -> bool:
        return len({row[position] for row in self._rows}) < len(self._rows) / 4


def _is_numbered_by_pandas(rows: Sequence[Row]) -> bool:
    """It names columns 0, 1, 2 and leaves the name of its index empty. Fewer names need the rows to stand out."""
    first, *others = rows
    has_index = not first[0] and all(row[0] for row in others)
    names = first[has_index:]
    if not names or names != [str(number) for number in range(len(names))]:
        return False
    if has_index or len(names) > 2:
        return True
    return len(names) == 2 and all("." in cell for row in others for cell in row if cell)


def _run_one_way(cells: Sequence[str]) -> bool:
    """Whether the numbers among them only rise or only fall, as wavelengths and years do."""
    readings = (parse_number(cell, proven_mark([cell]) or ".") for cell in cells)
    numbers = [number for number in readings if number is not None]
    return sorted(set(numbers)) in (numbers, numbers[::-1])


def _has_header(rows: Sequence[Row], known_names: Collection[str], content: bytes) -> bool:
    first = rows[0]
    if len(rows) == 1 or len(first) != max(map(len, rows[1:])):
        return not any(map(looks_numeric, first))
    if _is_numbered_by_pandas(rows):
        return True

    def below(position: int) -> list[str]:
        return [row[position] for row in rows[1:] if position < len(row)]

    def is_numeric(position: int) -> bool:
        known = [cell for cell in below(position)[:40] if not is_gap(cell)]
        return sum(map(looks_numeric, known)) > len(known) / 2

    def is_word(position: int) -> bool:
        return not looks_numeric(first[position]) and not is_gap(first[position])

    def is_new(position: int) -> bool:
        return first[position] not in below(position)

    positions = range(len(first))
    n_misplaced = 0  # Words above numbers.
    has_usual_word = False
    for position in filter(is_word, positions):
        if first[position].casefold() in known_names and is_new(position):
            return True
        if is_numeric(position):
            n_misplaced += 1
        elif not is_new(position):
            has_usual_word = True
        if n_misplaced > 1:
            return True
    if n_misplaced:
        # One is a slip, in a row that also has numbers and a value of its column.
        return not (has_usual_word and any(map(looks_numeric, first)))
    last = positions[-1]
    has_few_values = len(set(below(last))) < (len(rows) - 1) / 4
    is_no_class = is_word(last) and is_new(last) and has_few_values
    if is_no_class and _run_one_way(first) and content.count(first[last].encode()) == 1:
        return True  # Numbers may name the features.
    return all(map(is_new, positions)) and not any(map(is_numeric, positions))


def _are_row_names(cells: Sequence[str]) -> bool:
    has_fractions = any((parse_number(cell, ".") or parse_number(cell, ",") or 0) % 1 for cell in cells)
    return len(set(cells)) == len(cells) and not has_fractions


def _take_header(header: Row, rows: Sequence[Row], width: int) -> list[str]:
    names = [name.lstrip("# ") or name for name in header]
    if len(names) == width - 1 and all(not row[-1] for row in rows):  # A delimiter ends each row.
        names.append("")
    elif len(names) == width - 1 and _are_row_names([row[0] for row in rows]):  # As R writes them.
        names.insert(0, "")
    if any(names[width:]) or len(names) < width:
        raise ValueError(
            f"its header has {len(names)} names, but its rows have {width} values. Add or remove a name, "
            f"or choose another {setting('delimiter')}"
        )
    return names[:width]


def _end_of_values(content: bytes, start: int, stop: int) -> int:
    """The end of the last line before `stop` that holds something."""
    while stop > start:
        tail = content[max(start, stop - 2**16) : stop]
        kept = tail.rstrip(FILLER.replace(b'"', b""))
        stop -= len(tail) - len(kept)
        if kept:
            return content.index(b"\n", stop - 1) + 1
    return start


def _footnotes(content: bytes, start: int, delimiter: str, body: _Body) -> tuple[int, list[str]]:
    """Where the data end, and the lines of totals or notes after that."""
    stop = _end_of_values(content, start, len(content))
    notes: list[str] = []
    while len(notes) < _MOST_FOOTNOTES and (last := content.rfind(b"\n", start, stop - 1) + 1):
        line = content[last : stop - 1]
        if line.count(b'"') % 2 and not content.count(b'"') % 2:
            break  # It ends a quoted text of several lines.
        row = split_line(line.decode(), delimiter)
        if row == [""]:
            break  # pandas writes a gap in a sole column as a pair of quotes.
        first = next(filter(None, row), "")
        is_total = _TOTAL.fullmatch(first) and content.count(first.encode(), start) == 1  # And no class.
        if not (is_total or body.is_aside(row)):
            break
        notes.insert(0, " ".join(filter(None, row)))
        stop = _end_of_values(content, start, last)
    return stop, notes


def _is_orange(rows: Sequence[Row], delimiter: str) -> bool:
    """Its second row gives each column's type or lists its values, and its third marks the class."""
    if delimiter != "\t" or len(rows) < 3:
        return False
    has_types = all(cell in _ORANGE_TYPES or " " in cell or not cell for cell in rows[1])
    flags = {"", "class", "c", "meta", "m", "ignore", "i", "weight", "w"}
    return has_types and not _ORANGE_TYPES.isdisjoint(rows[1]) and set(rows[2]) <= flags


def find_layout(content: bytes, options: ReadOptions, known_names: Collection[str] = ()) -> Layout:
    """`content` is UTF-8, and each line ends in a line feed. `known_names` are likely to be in a header."""
    start = 0
    for _ in range(options.skip_rows or 0):
        start = content.find(b"\n", start) + 1 or len(content)
    declared = _DECLARED_DELIMITER.match(content)
    if declared:
        start = max(start, declared.end())
    if not (first_lines := _first_lines(content, start)):
        raise ValueError("it has no rows")
    delimiter = options.separator or (declared[1].decode() if declared else _guess_delimiter(first_lines))
    if delimiter == " ":
        content = content[:start] + _single_spaced(content[start:])
        first_lines = _first_lines(content, start)
    lines = _split(first_lines, delimiter)
    rows = [line.cells for line in lines]
    body = _Body(rows, _usual_width(lines)[0])

    n_titles = 0
    if options.skip_rows is None:
        n_titles = next((at for at, row in enumerate(rows) if not body.is_sparse(row)), 0)
    has_header = options.header
    if has_header is None:
        names = {str(name).strip().casefold() for name in (options.target, *known_names) if name}
        has_header = _has_header(rows[n_titles:], names, content)
    if not has_header:  # Then a sparse first row may be data.
        n_titles = next((at for at, row in enumerate(rows[:n_titles]) if not body.is_aside(row)), n_titles)

    n_leading = n_titles + has_header
    is_orange = has_header and _is_orange(rows[n_titles:], delimiter)
    if is_orange:
        n_leading += 2
    elif has_header:
        below = lines[n_leading : n_leading + _MOST_EXTRA_HEADERS]
        n_leading += len(list(itertools.takewhile(lambda line: body.is_heading(line, content), below)))
    start = lines[n_leading - 1].stop if n_leading else lines[0].start
    stop, footnotes = _footnotes(content, start, delimiter, body)
    sample = [line.cells for line in lines[n_leading:] if line.stop <= stop and len(line.cells) == body.width]
    header = _take_header(rows[n_titles], sample, body.width) if has_header else [""] * body.width

    layout = Layout(content, delimiter, header, has_header, start, stop, sample)
    layout.findings.append(TextLayout(delimiter=delimiter, has_header=has_header))
    if is_orange:
        layout.types, layout.flags = rows[n_titles + 1 : n_titles + 3]
    headings_left_out = [] if is_orange else rows[n_titles + has_header : n_leading]
    for place, left_out in (("top", rows[:n_titles]), ("heading", headings_left_out)):
        if texts := [" ".join(filter(None, row)) for row in left_out]:
            layout.findings.append(SkippedLines(place=place, count=len(texts), lines=texts))
    if footnotes:
        layout.findings.append(SkippedLines(place="end", count=len(footnotes), lines=footnotes))
    empty_row = b"\n" + delimiter.encode() * (body.width - 1)
    if body.width > 1 and (n_empty := content.count(empty_row, stop - 1)):
        layout.findings.append(SkippedLines(place="empty", count=n_empty, lines=[]))
    if has_header and header[-1] and not looks_numeric(header[-1]):
        _blank_repeated_headers(layout, content[lines[n_titles].start : lines[n_titles].stop - 1])
    return layout


def _blank_repeated_headers(layout: Layout, line: bytes) -> None:
    """Files that were joined end to end repeat their header."""
    repeat = b"\n" + line + b"\n"
    if count := layout.content.count(repeat, layout.start - 1, layout.stop):
        data = layout.content[layout.start - 1 : layout.stop].replace(repeat, b"\n\n")
        layout.content = layout.content[: layout.start - 1] + data
        layout.stop = len(layout.content)
        layout.sample = [row for row in layout.sample if row != layout.names]
        layout.findings.append(SkippedLines(place="repeat", count=count, lines=[]))
