"""From a query job's settings to its arrays and reduction: reading, scaling, reducing and choosing a bandwidth."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..cores import thread_count
from ..curves.target import Classes, Numbers, Target
from ..diagnostics.column_check import check_columns
from ..findings.base import Finding
from ..findings.columns import DominantColumn
from ..findings.queries import Bandwidth, Features, Reduced
from ..interface import ask_for, setting
from ..io.formats.opener import open_pair, open_source
from ..io.formats.source import Kind, Role
from ..io.tables.categories import as_array
from ..io.tables.encoding import Encoding, fit_encoding
from ..io.tables.labels import WithLabels
from ..io.tables.queries import has_names, open_queries
from ..io.tables.survey import Rows
from ..io.tables.table import Table, class_numbers_in, open_table, quantities_in
from ..kernels.runtime.jit import Floats
from ..pairwise.arrays import Array, MaybeLazy
from ..pairwise.averaging import NeighborMeans
from ..pairwise.checks import check_n_neighbors
from ..pairwise.dask.cutting import Cut, Sample, count_parts, plan_cut
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.parzen import Density
from ..pairwise.reduction import Reduction
from ..pairwise.voting import NeighborVotes, Weighting, WindowVotes
from ..pairwise.window_index import WindowShape
from ..pairwise.window_means import Levels, WindowMeans
from ..paths import file_stamp
from ..specs.queries import DensitySpec, Labelled, NeighborsSpec, PredictSpec, QueryFiles
from ..specs.reading import ScaleName, Task
from ..text.embedding import Embedding
from .query_task import settle_task

_SAMPLED_ROWS = 2**17
_CHECKED_VALUES = 2**18  # Enough to see one column dominate.


class QuerySet(NamedTuple):
    points: MaybeLazy
    rows: Rows  # Which rows of the queries' table they are.
    leaves_one_out: bool = False
    resumed_at: Collection[int] = ()


@dataclass
class Question:
    table: Table  # The reference's.
    asked: Table  # The queries', which may be the same.
    encoding: Encoding
    reference: MaybeLazy
    query_sets: list[QuerySet]
    stamps: dict[str, str]  # Of every input file.
    findings: list[Finding]
    resumed_at: set[int]  # See ByRows.
    task: Task | None  # None if the labels are not used.
    labels: MaybeLazy | None = None  # Numbers, or places among the table's classes.
    classes: Array | None = None  # If they are predicted.
    bandwidth: Floats | None = None
    is_reduced: bool = False
    reduction: Reduction = field(init=False)
    variables: list[str] = field(init=False)  # The names of the reduction's outputs.
    coordinates: dict[str, Array] = field(default_factory=dict)
    # Workers read these. The others reach them through Dask.
    lazy_inputs: list[str] = field(default_factory=list)
    columns: list[MaybeLazy] = field(
        default_factory=list
    )  # The reduction's: the labels, if it predicts them.


def cut_of(question: Question, chunk_bytes: int) -> Cut | None:
    """For the first set of queries. The samples are those of the surveys, so nothing is read for it."""
    if not question.query_sets or question.is_reduced:
        return None
    points, _, leaves_one_out, _ = question.query_sets[0]
    n_queries = None if leaves_one_out else len(points)
    if not (n_parts := count_parts(question.reduction, question.reference.shape, n_queries, chunk_bytes)):
        return None

    def sample(table: Table, n_rows: int, *, has_labels: bool) -> Sample:
        piece = table.survey.sample
        piece = piece.take(slice(None, None, len(piece.numbers) // _SAMPLED_ROWS + 1))
        labels: list[Array] = []
        if has_labels:
            labels = [
                quantities_in(piece) if question.task == "numbers" else class_numbers_in(table.classes, piece)
            ]
        return Sample(question.encoding.apply(piece), labels, n_rows)

    reference = sample(question.table, len(question.reference), has_labels=bool(question.columns))
    queries = None if leaves_one_out else sample(question.asked, len(points), has_labels=False)
    return plan_cut(question.reduction, reference, queries, n_parts)


def _one_or_each(values: list[float] | str) -> ArrayLike:
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _open_tables(
    spec: QueryFiles, labels: str | None, *, needs_labels: bool
) -> tuple[Table, Table, Task | None]:
    """The choice of columns is the reference's, and the queries follow. If only they have names, it is theirs."""
    if spec.queries:
        source, asked = open_pair(spec.reference, spec.queries, spec)
    else:
        source, asked = open_source(spec.reference, spec), None
    is_bare_matrix = not has_names(source) and source.columns[0].n_parts > 0
    is_for_queries = is_bare_matrix and asked is not None and has_names(asked)
    unchosen = spec.model_copy(update={"features": [], "ignore": [], "keep": []})
    declares_labels = any(column.role is Role.TARGET for column in source.columns)
    has_labels = spec.target is not None or labels or declares_labels
    if needs_labels and not has_labels:
        raise ValueError(f"This needs the reference's labels. {ask_for('target')} or {setting('labels')}.")
    if labels:
        source = WithLabels(source, labels, spec.reference)
    table = open_table(
        source, unchosen if is_for_queries else spec, spec.reference, needs_labels=needs_labels
    )
    task = settle_task(table, spec.task) if isinstance(spec, Labelled) and needs_labels else None
    if asked is None:
        return table, table, task
    options = spec if is_for_queries else unchosen
    return (
        table,
        open_queries(asked, options, str(spec.queries), table, with_labels=isinstance(spec, PredictSpec)),
        task,
    )


def _scale_name(spec: QueryFiles, table: Table) -> ScaleName:
    """A table with text or dates has no common unit. Sizes given in the features' units leave those as they are."""
    if spec.scale is not None or not isinstance(spec, PredictSpec):
        return spec.scale or "none"
    is_mixed = any(chosen.kind in (Kind.CATEGORY, Kind.TIME) for chosen in table.choice.features)
    is_mixed |= bool(table.choice.texts and table.choice.numbers)
    is_plain = spec.period is None and isinstance(spec.bandwidth, str) and spec.metric != "cosine"
    return "auto" if is_mixed and is_plain else "none"


def _fit(spec: QueryFiles, table: Table, asked: Table, task: Task | None) -> tuple[Encoding, list[Finding]]:
    encoding, findings = fit_encoding(table.choice, table.survey, asked.survey)
    if has_names(table.columns.source):
        findings.append(Features(columns=[chosen.name for chosen in table.choice.features]))
    sample, name = table.survey.sample, _scale_name(spec, table)
    order = np.random.default_rng(0).permutation(len(sample.numbers))
    if name in ("none", "unit"):
        order = order[: max(100, _CHECKED_VALUES // len(encoding.names))]
    sample = sample.take(order)
    points = encoding.apply(sample).astype(float, copy=False)
    if name != "none":
        from ..diagnostics.scaling import choose_scale

        target: Target | None = None
        if name == "auto" and task == "classes":
            target = Classes(class_numbers_in(table.classes, sample), np.array(table.classes))
        elif name == "auto" and task == "numbers":
            target = Numbers(quantities_in(sample))
        scale, about_scale = choose_scale(name, points, encoding.is_category, target)
        return replace(encoding, scale=scale), [*findings, about_scale]
    if spec.scale is None:
        dominant = [one for one in check_columns(points, encoding.names) if isinstance(one, DominantColumn)]
        findings += [replace(one, is_in_use=True) for one in dominant]
    return encoding, findings


def _read(spec: QueryFiles, *, needs_labels: bool) -> Question:
    labels = spec.labels if isinstance(spec, Labelled) else None
    stamps = {path: file_stamp(path) for path in (spec.reference, spec.queries, labels) if path}
    table, asked, task = _open_tables(spec, labels, needs_labels=needs_labels)
    encoding, findings = _fit(spec, table, asked, task)
    reference = table.points(encoding, table.survey.used)
    if asked is table:
        sets = [QuerySet(reference, table.survey.used, leaves_one_out=True)]
        others = Rows(table.survey.unlabelled_rows, are_others=False)
    else:
        sets, others = [], asked.survey.used
    if others.count_before(asked.n_rows):
        resumed_at = () if asked is table else asked.resumed_at()
        sets.append(QuerySet(asked.points(encoding, others), others, resumed_at=resumed_at))
    findings = [*table.findings, *findings, *([] if asked is table else asked.findings)]
    for _, space in encoding.prose:
        if isinstance(space, Embedding):
            stamps[str(space.files.graph)] = file_stamp(space.files.graph)
    question = Question(table, asked, encoding, reference, sets, stamps, findings, table.resumed_at(), task)
    if task == "numbers":
        question.labels = table.quantities(table.survey.used)
    elif task == "classes":
        question.labels = table.class_numbers(table.classes, table.survey.used)
    inputs = {spec.reference: table, labels: table, spec.queries: asked}
    question.lazy_inputs = [path for path, own in inputs.items() if path and own.held is None]
    return question


def _reduce(question: Question, spec: Labelled) -> None:
    from ..estimators import samplers

    if question.task == "numbers":
        raise ValueError(
            f"Reducing needs classes, but the target is taken as a quantity. Drop {setting('reduce')}, "
            f"or if the values are codes, use {setting('task', 'classes')}."
        )
    metric, p = (spec.metric, spec.p) if isinstance(spec, NeighborsSpec) else ("euclidean", None)
    space = Space.named(metric, p, None, question.reference.shape[1])
    if spec.reduce == "quantize" and (space.power != 2 or space.is_cosine):
        raise ValueError(
            f"Prototypes are means, which suit only Euclidean distance. Drop {setting('metric')}, "
            f"or use {setting('reduce', 'edit')}."
        )
    sampler = {
        "edit": samplers.EditedNearestNeighbors(metric=metric, p=p),
        "condense": samplers.CondensedNearestNeighbors(metric=metric, p=p),
        "quantize": samplers.VectorQuantizer(),
    }[str(spec.reduce)]
    kept, question.labels = sampler.fit_resample(np.asarray(question.reference), np.asarray(question.labels))
    spared = [str(question.table.classes[number]) for number in getattr(sampler, "spared_classes_", ())]
    question.findings.append(Reduced(before=len(question.reference), after=len(kept), spared=spared))
    question.reference, question.resumed_at, question.is_reduced = kept, set(), True


def _use_windows(question: Question, spec: DensitySpec) -> None:
    from ..estimators.bandwidth import choose_bandwidth

    n_rows, n_features = question.reference.shape
    numbers = None if question.classes is None else np.asarray(question.labels)
    values = np.asarray(question.labels)[:, None] if question.task == "numbers" else None
    question.bandwidth = choose_bandwidth(
        question.reference,
        _one_or_each(spec.bandwidth),
        spec.window,
        classes=numbers,
        values=values,
        n_threads=thread_count(),
    )
    if isinstance(spec.bandwidth, str):
        widths = np.atleast_1d(question.bandwidth).tolist()
        question.findings.append(Bandwidth(method=spec.bandwidth, widths=widths))
    shape = WindowShape.named(spec.window, question.bandwidth, None, n_features)
    if values is not None:
        question.reduction, question.variables = WindowMeans(shape, levels=Levels.of(values)), ["prediction"]
    elif question.classes is None or numbers is None:
        question.reduction, question.variables = Density(shape), ["log_density"]
    else:
        frequencies = np.bincount(numbers, minlength=len(question.classes)) / n_rows
        question.reduction = WindowVotes(shape, classes=np.arange(len(frequencies)), frequencies=frequencies)
        question.variables = ["posterior"]


def _use_neighbors(question: Question, spec: NeighborsSpec) -> None:
    n_rows, n_features = question.reference.shape
    k = check_n_neighbors(spec.n_neighbors, n_rows, leaves_one_out=spec.queries is None)
    space = Space.named(
        spec.metric, spec.p, _one_or_each(spec.period) if spec.period is not None else None, n_features
    )
    if not isinstance(spec, PredictSpec):
        question.reduction, question.variables = Neighbors(k, space), ["distance", "row"]
        question.coordinates = {"neighbor": np.arange(1, k + 1)}
        return
    weighting = Weighting.named(spec.weights, space, n_features)
    if question.classes is None:
        question.reduction, question.variables = NeighborMeans(k, space, 1, weighting), ["prediction"]
    else:
        question.reduction = NeighborVotes(k, space, np.arange(len(question.classes)), weighting)
        question.variables = ["posterior"]


def pose_question(spec: QueryFiles) -> Question:
    reduces = isinstance(spec, Labelled) and spec.reduce is not None
    question = _read(spec, needs_labels=reduces or isinstance(spec, PredictSpec))
    if isinstance(spec, Labelled) and reduces:
        _reduce(question, spec)
    if isinstance(spec, PredictSpec):
        assert question.labels is not None
        question.columns = [question.labels]
        if question.task == "classes":
            question.classes = as_array(question.table.classes)
            question.coordinates = {"class": question.classes}
        if spec.method == "parzen":
            _use_windows(question, spec)
        else:
            _use_neighbors(question, spec)
    elif isinstance(spec, DensitySpec):
        _use_windows(question, spec)
    else:
        assert isinstance(spec, NeighborsSpec)
        _use_neighbors(question, spec)
    return question
