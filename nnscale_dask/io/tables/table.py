"""A table with its columns chosen and its rows surveyed, ready to give points, labels and ids."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...findings.base import Finding
from ...findings.reading import (
    DeclaredLabel,
    EmptyRows,
    FreeText,
    Gaps,
    LabelLikeAGap,
    MostlyEmpty,
    OddCells,
    Unlabelled,
)
from ...interface import setting
from ...specs.reading import TFIDF, ReadOptions
from ..formats.numbers import stray_cell
from ..formats.opener import reading
from ..formats.source import Floats, Kind, Reader, Source, Values, check_size
from .categories import GAP, MOST_CATEGORIES, Name, in_order, match_names
from .columns import Chosen, Columns, choose_columns
from .encoding import Encoding
from .pieces import Choice, Field, Piece, read_ids
from .survey import Rows, Survey, survey_pieces
from .targets import MOST_CLASSES, QUOTED_CELLS, as_categories, as_floats

if TYPE_CHECKING:
    import dask.array as da

_PIECE_BYTES = 2**25
_HELD_BYTES = 2**24  # A smaller table is read once, and sent to the workers.
_GAP_LIKE_LABELS = ("na", "n/a", "nan", "null", "#n/a")
_LISTED_ROWS = 5
_MOST_ODD_SHARE = 0.2  # Of a column's cells. With more, it holds something else than it was taken for.
NO_CLASS, UNSEEN_CLASS = -1, -2


def _read_piece(
    title: str, choice: Choice, read: Reader, start: int, findings: list[Finding] | None = None
) -> Piece:
    with reading(title):
        return choice.convert(
            dict(zip(choice.positions, read(), strict=True)), start, [] if findings is None else findings
        )


def _apply(
    function: Callable[[Piece], Values], read: Callable[[], Piece], rows: Rows, dtype: DTypeLike
) -> Values:
    piece = read()
    return np.ascontiguousarray(function(piece.take(rows.selector(len(piece.numbers)))), dtype)


def class_numbers_in(classes: Sequence[Name], piece: Piece) -> NDArray[np.int64]:
    assert piece.labels is not None
    labels = as_categories(piece.labels)
    places = [UNSEEN_CLASS if place == GAP else place for place in match_names(labels.names, classes)]
    return np.array([*places, NO_CLASS])[labels.codes]


def quantities_in(piece: Piece) -> Floats:
    assert piece.labels is not None
    return as_floats(piece.labels)


@dataclass
class Table:
    title: str
    columns: Columns
    chosen: Chosen
    survey: Survey
    findings: list[Finding]
    held: Piece | None  # All its rows, unless workers read their own.

    @property
    def choice(self) -> Choice:
        return self.chosen.choice

    @property
    def n_rows(self) -> int:
        return self.columns.source.n_rows

    @property
    def classes(self) -> list[Name]:
        return in_order(self.survey.classes)

    @property
    def has_all_classes(self) -> bool:
        """Whether the target has few enough values for `classes` and `survey.classes` to hold them all."""
        return len(self.survey.classes) <= MOST_CLASSES

    @property
    def target_is_numeric(self) -> bool:
        """Whether every label is a number. Truths are not."""
        return not any(isinstance(name, str | bool) for name in self.survey.classes)

    @property
    def target_is_declared_category(self) -> bool:
        return self.choice.target is not None and self.columns.declares_category(self.choice.target.position)

    def _lazily(
        self,
        choice: Choice,
        function: Callable[[Piece], Values],
        rows: Rows,
        shape: tuple[int, ...],
        dtype: DTypeLike,
    ) -> "da.Array":
        import dask.array as da
        from dask.task_spec import Task

        name = f"read-{uuid.uuid4().hex}"
        graph: dict[tuple[object, ...], Task] = {}
        sizes: list[int] = []
        for start, stop in _ranges(self.columns, self.choice, self.survey):
            if size := rows.count_before(stop) - rows.count_before(start):
                read = _piece_reader(self.title, self.columns.source, choice, start, stop)
                key = name, len(sizes), *[0] * len(shape)
                graph[key] = Task(key, partial(_apply, function, read, rows.within(start, stop), dtype))
                sizes.append(size)
        return da.Array(graph, name, (tuple(sizes), *((size,) for size in shape)), dtype)

    def points(self, encoding: Encoding, rows: Rows) -> "Values | da.Array":
        if self.held is not None:
            with reading(self.title):
                check_size(self.n_rows, len(encoding.names))
            return encoding.apply(self._take(rows))
        dtype = self.survey.sample.numbers.dtype if encoding.changes_nothing else np.float64
        return self._lazily(Choice(self.choice.features), encoding.apply, rows, (len(encoding.names),), dtype)

    def resumed_at(self) -> set[int]:
        """Among the used rows: where a piece is best read just after the one before it."""
        if self.held is not None:
            return set()
        starts = (start for start, _ in _ranges(self.columns, self.choice, self.survey))
        used = self.survey.used
        return {used.count_before(start) for start in starts if not self.columns.source.can_seek(start)}

    def _take(self, rows: Rows) -> Piece:
        """The survey has taken the usual rows already."""
        assert self.held is not None
        is_usual = rows.are_others and np.array_equal(rows.listed, self.survey.used.listed)
        return self.survey.sample if is_usual else self.held.take(rows.selector(self.n_rows))

    def class_numbers(self, classes: Sequence[Name], rows: Rows) -> "NDArray[np.int64] | da.Array":
        if self.held is not None:
            return class_numbers_in(classes, self._take(rows))
        return self._lazily(
            Choice([], self.choice.target), partial(class_numbers_in, classes), rows, (), np.int64
        )

    def quantities(self, rows: Rows) -> "Floats | da.Array":
        """The target as floats, with NaN where a row has none."""
        if self.held is not None:
            return quantities_in(self._take(rows))
        return self._lazily(Choice([], self.choice.target), quantities_in, rows, (), np.float64)

    def _labels_between(self, start: int, stop: int) -> Piece:
        if self.held is not None:
            return self.held.take(slice(start, stop))
        return _piece_reader(self.title, self.columns.source, Choice([], self.choice.target), start, stop)()

    def class_numbers_between(self, classes: Sequence[Name], start: int, stop: int) -> NDArray[np.int64]:
        return class_numbers_in(classes, self._labels_between(start, stop))

    def quantities_between(self, start: int, stop: int) -> Floats:
        return quantities_in(self._labels_between(start, stop))

    def id_pieces(self) -> Iterator[tuple[int, Values]]:
        """Each with its first row."""
        field, source = self.choice.row_id, self.columns.source
        assert field is not None
        edges = source.edges(_PIECE_BYTES // 8) if source.is_lazy else [0, self.n_rows]
        for start, stop in itertools.pairwise(edges):
            with reading(self.title):
                (raw,) = source.reader(start, stop, [field.position], [field.position])()
                yield start, read_ids(field, raw)


def _piece_reader(title: str, source: Source, choice: Choice, start: int, stop: int) -> Callable[..., Piece]:
    read = source.reader(start, stop, choice.positions, choice.as_text)
    return partial(_read_piece, title, choice, read, start)


def _row_bytes(columns: Columns, choice: Choice, survey: Survey | None) -> float:
    """As read or as encoded, whichever is more."""
    width = sum(field.width for field in choice.features) + sum(map(len, survey.categories if survey else ()))
    return max(8 * width, columns.row_bytes(choice.positions))


def _ranges(columns: Columns, choice: Choice, survey: Survey | None = None) -> Iterator[tuple[int, int]]:
    most_rows = max(1, int(_PIECE_BYTES / _row_bytes(columns, choice, survey)))
    return itertools.pairwise(columns.source.edges(most_rows))


def _whole(columns: Columns, choice: Choice, findings: list[Finding]) -> Piece:
    source = columns.source
    check_size(source.n_rows, sum(field.width for field in choice.features))
    raws = dict(columns.raws)
    respelt = {position for position in choice.as_text if source.columns[position].is_spelt}
    wanted = [position for position in choice.positions if position not in raws or position in respelt]
    if wanted:
        raws.update(zip(wanted, source.reader(0, source.n_rows, wanted, choice.as_text)(), strict=True))
    return choice.convert(raws, 0, findings)


def _gaps_by_field(choice: Choice, survey: Survey) -> Iterator[tuple[Field, NDArray[np.int64]]]:
    """For each field that has gaps, how many there are in each of its columns."""
    if not survey.n_rows_with_gaps:
        return
    start = 0
    for field in choice.numbers:
        gaps = survey.gaps[start : start + field.width]
        if gaps.any():
            yield field, gaps
        start += field.width
    for field, count in zip([*choice.categories, *choice.texts], survey.category_gaps, strict=True):
        if count:
            yield field, np.array([count])


def _row_findings(choice: Choice, survey: Survey) -> Iterator[Finding]:
    for kind, rows in ((EmptyRows, survey.empty_rows), (Unlabelled, survey.unlabelled_rows)):
        if len(rows):
            column = choice.target.name if choice.target and kind is Unlabelled else None
            yield kind(column, count=len(rows), rows=(rows[:_LISTED_ROWS] + 1).tolist())
    if survey.n_rows_with_gaps:
        names: list[str] = []
        for field, gaps in _gaps_by_field(choice, survey):
            names += itertools.compress(field.names(), gaps) if field.parts else [field.name]
        yield Gaps(count=survey.n_rows_with_gaps, n_rows=survey.n_rows, columns=names)


def _with_odd_cells_joined(findings: list[Finding], n_rows: int) -> list[Finding]:
    """Each piece reports its own, and a column gets one finding."""
    odd: dict[str | None, OddCells] = {}
    for own in findings:
        if isinstance(own, OddCells):
            if earlier := odd.get(own.column):
                cells, rows = (
                    (earlier.cells + own.cells)[:QUOTED_CELLS],
                    (earlier.rows + own.rows)[:QUOTED_CELLS],
                )
                own = replace(own, count=earlier.count + own.count, cells=cells, rows=rows)
            if own.count > _MOST_ODD_SHARE * n_rows:
                raise stray_cell(own.cells[0], str(own.column), own.rows[0] - 1, own.expected)
            odd[own.column] = own
    return [*(own for own in findings if not isinstance(own, OddCells)), *odd.values()]


def survey_table(title: str, columns: Columns, chosen: Chosen, *, needs_labels: bool, whole: bool) -> Table:
    source, choice = columns.source, chosen.choice
    findings: list[Finding] = []
    held = None
    if whole or not source.is_lazy or set(choice.positions) <= columns.raws.keys():
        with reading(title):
            held = _whole(columns, choice, findings)
        survey = survey_pieces([held], source.n_rows, needs_labels=needs_labels)
        if source.is_lazy and not whole and source.n_rows * _row_bytes(columns, choice, survey) > _HELD_BYTES:
            held = None
    else:
        pieces = (_piece_reader(title, source, choice, *rows)(findings) for rows in _ranges(columns, choice))
        survey = survey_pieces(pieces, source.n_rows, needs_labels=needs_labels)
    with reading(title):
        findings = _with_odd_cells_joined(findings, source.n_rows)
    findings = [*source.findings, *chosen.findings, *findings, *_row_findings(choice, survey)]
    return Table(title, columns, chosen, survey, findings, held)


def _useless(table: Table) -> dict[int, Finding]:
    """By position: the columns that only a look at all the rows shows to be of no use."""
    choice, survey = table.choice, table.survey
    useless: dict[int, Finding] = {}
    for field, gaps in _gaps_by_field(choice, survey):
        if 2 * gaps.min() > survey.n_rows and field.gap_code is None:  # A code may mean never, and tell much.
            useless[field.position] = MostlyEmpty(field.name)
    for field, counts in zip(choice.categories, survey.categories, strict=True):
        if len(counts) > MOST_CATEGORIES:
            useless[field.position] = FreeText(field.name)
    return {position: finding for position, finding in useless.items() if position not in table.chosen.kept}


def _without(chosen: Chosen, useless: dict[int, Finding]) -> Chosen:
    features: list[Field] = [field for field in chosen.choice.features if field.position not in useless]
    return chosen._replace(
        choice=chosen.choice._replace(features=features),
        slots=[slot for slot in chosen.slots if slot.position not in useless],
        findings=[*chosen.findings, *useless.values()],
    )


def _check_features(chosen: Chosen) -> None:
    if not chosen.choice.features:
        left_out = ", ".join(str(finding.column) for finding in chosen.findings)
        if left_out:
            raise ValueError(
                f"it has no feature columns, having left out {left_out}. Name some with {setting('features')}"
            )
        raise ValueError("it has no feature columns. Give each number a column of its own")


def _check_model(chosen: Chosen, options: ReadOptions) -> None:
    if options.embed not in (None, TFIDF) and not chosen.choice.texts:
        raise ValueError(
            f"it has no column of prose to embed. Name one with {setting('text')}, or drop {setting('embed')}"
        )


def _check_rows(table: Table) -> None:
    if len(table.survey.empty_rows) == table.n_rows:
        raise ValueError("none of its rows has a value in any feature. Choose other columns")
    if not table.survey.n_rows:
        assert table.choice.target is not None
        raise ValueError(f"its column {table.choice.target.name} has no labels. Check {setting('target')}")


def open_table(
    source: Source, options: ReadOptions, title: str, *, needs_labels: bool, whole: bool = False
) -> Table:
    """With `needs_labels`, a row without one is left out. `whole` holds the rows in memory, whatever the format."""
    with reading(title):
        columns = Columns(source, options)
        target = columns.target()
        if needs_labels and target is None:
            raise columns.missing_target()
        chosen = choose_columns(columns, target, needs_labels=needs_labels)
        if target and not needs_labels:
            if options.target is None:
                chosen.findings.append(DeclaredLabel(target.name))
            field = chosen.choice.target
            if not columns.is_scalar(target) and target.part is None:
                field = None
            elif field and field.kind is Kind.TEXT:  # Words in a target that is not used are no fault.
                field = field._replace(task="classes")
            chosen = chosen._replace(choice=chosen.choice._replace(target=field))
        _check_features(chosen)
    table = survey_table(title, columns, chosen, needs_labels=needs_labels, whole=whole)
    if useless := _useless(table):
        chosen = _without(chosen, useless)
        with reading(title):
            _check_features(chosen)
        table = survey_table(title, columns, chosen, needs_labels=needs_labels, whole=whole)
    with reading(title):
        _check_rows(table)
        _check_model(chosen, options)
    if needs_labels and target:
        table.findings += [
            LabelLikeAGap(target.name, value=name, count=count)
            for name, count in table.survey.classes.items()
            if isinstance(name, str) and name.casefold() in _GAP_LIKE_LABELS
        ]
    return table
