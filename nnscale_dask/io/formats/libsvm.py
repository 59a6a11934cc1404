"""LIBSVM text. It leaves zeros unwritten, so a pair of files can only settle their width together."""

import io
import re
from collections.abc import Collection, Sequence
from functools import partial

from .source import Column, Kind, Raw, Reader, Role, Source, check_size

_LABEL = rb"[-+]?[\d.]+([eE][-+]?\d+)?"
# Comments and rows of zeros, then a row with values.
START = re.compile(
    rb"(\s*#.*\n|\s*%b[ \t\r]*\n)*[ \t]*%b([ \t]+qid:\d+)?([ \t]+\d+:[-+\d.eE]+)+\s*(#.*)?\n"
    % (_LABEL, _LABEL)
)


class Libsvm(Source):
    def __init__(self, content: bytes) -> None:
        from sklearn.datasets import load_svmlight_file

        self._matrix, self._labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
        self.n_rows = len(self._labels)
        self.findings = []
        self._span(int(0 not in self._matrix.indices), self._matrix.shape[1])

    def _span(self, first: int, stop: int) -> None:
        check_size(self.n_rows, stop - first)
        self._first = first
        self._matrix.resize(self.n_rows, stop)
        self.columns = [
            Column("feature", Kind.VECTOR, n_parts=stop - first, is_spelt=True),
            Column("label", Kind.NUMBER, Role.TARGET),
        ]

    def align_with(self, other: "Libsvm") -> None:
        first = min(self._first, other._first)
        stop = max(self._matrix.shape[1], other._matrix.shape[1])
        self._span(first, stop)
        other._span(first, stop)

    def _read(self, start: int, stop: int, positions: Sequence[int]) -> list[Raw]:
        return [
            self._labels[start:stop] if position else self._matrix[start:stop, self._first :].toarray()
            for position in positions
        ]

    def reader(
        self, start: int, stop: int, positions: Sequence[int], as_text: Collection[int] = ()
    ) -> Reader:
        return partial(self._read, start, stop, positions)
