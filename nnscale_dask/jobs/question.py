"""From a query job's settings to its arrays and reduction: reading, reducing and choosing a bandwidth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.threads import thread_count
from ..io.options import listing
from ..io.paths import file_stamp
from ..io.points import Source, has_names, open_labels, open_points
from ..pairwise.checks import (
    as_column,
    as_pair,
    as_table,
    check_n_neighbors,
    class_numbers,
    find_classes,
    is_lazy,
)
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.parzen import Density
from ..pairwise.reduction import Reduction
from ..pairwise.voting import NeighborVotes, WindowVotes
from ..pairwise.window_index import WindowShape
from .query_specs import DensitySpec, Labelled, NeighborsSpec, PredictSpec, QueryFiles

_MOST_CLASSES = 10_000


@dataclass
class Question:
    reference: Any
    queries: Any  # None: each reference row leaves itself out.
    stamps: dict[str, str]  # Of every input file.
    lazy_inputs: list[str]  # Those that workers read. The others reach them through Dask.
    notes: list[str]
    labels: Any = None
    classes: Any = None
    bandwidth: Any = None
    reduction: Reduction = field(init=False)
    variables: list[str] = field(init=False)  # The names of the reduction's outputs.
    coordinates: dict[str, Any] = field(default_factory=dict)


def _one_or_each(values: list[float] | str | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def _open_pair(spec: QueryFiles) -> tuple[Source, Any]:
    """The choice of columns is the reference's, and the queries follow by name. If it has no names, it is theirs."""
    is_for_queries = spec.queries is not None and not has_names(spec.reference) and has_names(spec.queries)
    all_columns: dict[str, Any] = {"features": [], "ignore": [], "keep": []}
    source = open_points(spec.reference, spec.model_copy(update=all_columns if is_for_queries else {}))
    if spec.queries is None:
        return source, None
    options = spec.model_copy(update={"target": None} | ({} if is_for_queries else all_columns))
    return source, open_points(spec.queries, options, source.names).points


def _read(spec: QueryFiles) -> Question:
    paths = spec.reference, spec.queries, spec.labels if isinstance(spec, Labelled) else None
    stamps = {path: file_stamp(path) for path in paths if path}
    source, queries = _open_pair(spec)
    labels = open_labels(paths[2]) if paths[2] else source.labels
    opened = zip(paths, (source.points, queries, labels), strict=True)
    notes = list(source.notes)
    if source.names:
        notes.append(f"Features: {listing(source.names)}. Others can be chosen with --features.")
    lazy_inputs = [path for path, array in opened if path and is_lazy(array)]
    return Question(*as_pair(source.points, queries), stamps, lazy_inputs, notes, labels)


def _check_labels(question: Question) -> None:
    if (labels := question.labels) is None:
        raise ValueError("This needs the reference's labels. Pass --target COLUMN or --labels FILE.")
    column = labels[:, 0] if labels.shape[1:] == (1,) else labels
    question.labels = as_column(column, "labels", len(question.reference))


def _reduce(question: Question, method: str) -> None:
    from ..estimators import samplers

    if question.queries is None:
        raise ValueError("--reduce changes the reference rows, so it needs a file of queries.")
    sampler = {
        "edit": samplers.EditedNearestNeighbors,
        "condense": samplers.CondensedNearestNeighbors,
        "quantize": samplers.VectorQuantizer,
    }[method]()
    kept, question.labels = sampler.fit_resample(np.asarray(question.reference), np.asarray(question.labels))
    question.notes.append(f"Reduced the reference from {len(question.reference):,} rows to {len(kept):,}.")
    question.reference = as_table(kept, "the reduced reference")


def _find_classes(question: Question) -> None:
    question.classes = classes = find_classes(question.labels)
    if len(classes) > _MOST_CLASSES:
        raise ValueError(f"The labels have over {_MOST_CLASSES:,} values. Choose a column of classes.")
    question.coordinates = {"class": classes.astype(object) if classes.dtype.kind in "UT" else classes}


def _use_windows(question: Question, spec: DensitySpec) -> None:
    from ..analysis.bandwidth import choose_bandwidth

    classes, (n_rows, n_features) = question.classes, question.reference.shape
    numbers = None if classes is None else class_numbers(np.asarray(question.labels), classes)
    question.bandwidth = choose_bandwidth(
        question.reference,
        _one_or_each(spec.bandwidth),
        spec.window,
        classes=numbers,
        n_threads=thread_count(),
    )
    if isinstance(spec.bandwidth, str):
        widths = np.array2string(question.bandwidth, precision=4, threshold=12)
        question.notes.append(f"Bandwidth by {spec.bandwidth}: {widths}")
    shape = WindowShape.named(spec.window, question.bandwidth, None, n_features)
    if numbers is None:
        question.reduction, question.variables = Density(shape), ["log_density"]
    else:
        votes = WindowVotes(shape, classes=classes, frequencies=np.bincount(numbers) / n_rows)
        question.reduction, question.variables = votes, ["posterior"]


def _use_neighbors(question: Question, spec: NeighborsSpec) -> None:
    n_rows, n_features = question.reference.shape
    k = check_n_neighbors(spec.n_neighbors, n_rows, leaves_one_out=question.queries is None)
    space = Space.named(spec.metric, spec.p, _one_or_each(spec.period), n_features)
    if question.classes is None:
        question.reduction, question.variables = Neighbors(k, space), ["distance", "row"]
        question.coordinates = {"neighbor": np.arange(1, k + 1)}
    else:
        question.reduction, question.variables = NeighborVotes(k, space, question.classes), ["posterior"]


def pose_question(spec: QueryFiles) -> Question:
    question, reduce = _read(spec), spec.reduce if isinstance(spec, Labelled) else None
    if reduce or isinstance(spec, PredictSpec):
        _check_labels(question)
    if reduce:
        _reduce(question, reduce)
    if isinstance(spec, PredictSpec):
        _find_classes(question)
        (_use_windows if spec.method == "parzen" else _use_neighbors)(question, spec)
    elif isinstance(spec, DensitySpec):
        _use_windows(question, spec)
    else:
        assert isinstance(spec, NeighborsSpec)
        _use_neighbors(question, spec)
    return question
