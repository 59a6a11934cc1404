"""Some rows of a source, as a source of their own."""

import itertools
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .source import Raw, Reader, Source

_PIECE_BYTES = 2**25


def _joined(parts: Sequence[Raw]) -> Raw:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pa.chunked_array(
        [chunk for part in parts for chunk in pa.chunked_array(part).chunks], parts[0].type
    )


class SampledSource(Source):
    def __init__(self, source: Source, rows: NDArray[np.int64]) -> None:
        """`rows` ascend."""
        self._source = source
        self._rows = rows
        self.columns = source.columns
        self.n_rows = len(rows)
        self.findings = source.findings
        self.has_header = source.has_header
        self.integer_labels = source.integer_labels

    def decimal_mark(self) -> str | None:
        return self._source.decimal_mark()

    def _read(self, rows: NDArray[np.int64], positions: Sequence[int], as_text: Collection[int]) -> list[Raw]:
        row_bytes = max(8, sum(self.columns[position].row_bytes for position in positions))
        pieces = []
        for start, stop in itertools.pairwise(self._source.edges(max(1, int(_PIECE_BYTES / row_bytes)))):
            places = rows[slice(*np.searchsorted(rows, [start, stop]))] - start
            if len(places):
                raws = self._source.reader(start, stop, positions, as_text)()
                pieces.append(
                    [raw[places] if isinstance(raw, np.ndarray) else raw.take(places) for raw in raws]
                )
        return [_joined(parts) for parts in zip(*pieces, strict=True)]

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(self._read, self._rows[start:stop], positions, as_text)
