"""The reference sets of a cell. Replicate r is the same set for every rule, so their errors are paired."""

from functools import cached_property

import numpy as np

from ..problems.base import Floats, Labels, Targets, draw_classes
from .cell import Cell


class _Batch:
    """The sets that one random stream gives: those of a block of the 1-NN cell, each of M + 1 rows."""

    def __init__(self, source: Cell, stream: int, number: int) -> None:
        self.number, self._source, self._rng = number, source, source.rng(stream, number)
        count = source.sets_per_block * source.set_size
        if source.is_plain or source.problem.is_regression:
            points, targets = source.problem.sample(self._rng, count, source.n_features)
            self.targets = np.asarray(targets, float if source.problem.is_regression else np.int64)
        else:
            points = source.problem.sample_points(self._rng, count, source.n_features)
        self.points = np.asarray(points, float)

    @cached_property
    def targets(self) -> Targets:
        posterior = np.asarray(self._source.problem.posterior(self.points))
        return draw_classes(posterior, self._rng.random(len(self.points)))


class Draws:
    """What is random in the blocks of a stream. It keeps the last batch, which the next block may share."""

    def __init__(self, cell: Cell, stream: int) -> None:
        self._cell, self._stream = cell, stream
        self._last: _Batch | None = None
        self.move_to(0)

    def move_to(self, block: int) -> "Draws":
        self._block = block
        self.rng = self._cell.rng(self._stream, block)  # The rule's own.
        self.__dict__.pop("_pieces", None)
        return self

    def shared_rng(self, *path: int) -> np.random.Generator:
        """The same for all rules whose blocks are as long."""
        return self._cell.nearest.rng(self._stream, self._block, *path)

    @cached_property
    def _pieces(self) -> list[tuple[_Batch, slice]]:
        source = self._cell.nearest
        batch_rows = source.sets_per_block * source.set_size
        block_rows = self._cell.sets_per_block * source.set_size
        start, stop = self._block * block_rows, (self._block + 1) * block_rows
        pieces = []
        for number in range(start // batch_rows, -(-stop // batch_rows)):
            if self._last is None or self._last.number != number:
                self._last = _Batch(source, self._stream, number)
            first = number * batch_rows
            pieces.append((self._last, slice(max(start - first, 0), stop - first)))
        return pieces

    def points(self) -> Floats:
        """The block's sets, one after another."""
        parts = [batch.points[rows] for batch, rows in self._pieces]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def labels(self) -> Labels:
        return np.concatenate([batch.targets[rows] for batch, rows in self._pieces], dtype=np.int64)

    def numbers(self) -> Floats:
        """The targets of a regression problem."""
        return np.concatenate([batch.targets[rows] for batch, rows in self._pieces], dtype=float)

    def references(self) -> Floats:
        """As (set, point, feature), without the first row of each set, which a plain trial queries."""
        return self.points().reshape(self._cell.sets_per_block, -1, self._cell.n_features)[:, 1:]
