"""The columns of a learning curve that is saved as a table."""

import re

import numpy as np
from numpy.typing import NDArray

from ...specs.reading import ReadOptions
from ..formats.names import listing
from ..formats.opener import open_source, reading, title_of
from ..formats.source import Kind
from .columns import Columns, Slot
from .pieces import as_arrow, number_chunks

_SPELLINGS = {
    "n_samples": (
        "nsamples",
        "samples",
        "samplesize",
        "trainsize",
        "trainsizes",
        "trainingsize",
        "size",
        "m",
    ),
    "error": ("error", "errorrate", "testerror", "loss", "testloss"),
    "error_se": ("errorse", "se", "sem", "stderr", "standarderror"),
    "rule": ("rule", "model"),
    "n_features": ("nfeatures",),
}


def _find(columns: Columns, spellings: tuple[str, ...]) -> Slot | None:
    """The earliest spelling wins."""
    slots = {re.sub(r"[\W_]", "", slot.name).lower(): slot for slot in [*columns.indexes, *columns.slots]}
    return next((slots[spelling] for spelling in spellings if spelling in slots), None)


def _read(columns: Columns, slot: Slot, *, is_name: bool) -> NDArray[np.generic]:
    source = columns.source
    (raw,) = source.reader(0, source.n_rows, [slot.position], [slot.position] * is_name)()
    if is_name:
        return np.array(as_arrow(raw).to_pylist(), str)
    field = columns.as_stored(slot)._replace(kind=Kind.NUMBER, mark=source.decimal_mark())
    return np.concatenate([np.empty(0), *(chunk.ravel() for chunk in number_chunks(field, raw))])


def read_curve_columns(data: object, encoding: str | None = None) -> dict[str, NDArray[np.generic]]:
    """From a path or a data frame, by our names for them."""
    options = ReadOptions(header=True, encoding=encoding)
    source = open_source(data, options)
    with reading(title_of(data)):
        columns = Columns(source, options)
        slots = {name: slot for name, spellings in _SPELLINGS.items() if (slot := _find(columns, spellings))}
        for name in ("n_samples", "error"):
            if name not in slots:
                names = listing([slot.name for slot in columns.slots])
                raise ValueError(f"it has no column named {name}. Give that name to one of: {names}")
        return {name: _read(columns, slot, is_name=name == "rule") for name, slot in slots.items()}
