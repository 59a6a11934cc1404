"""How rows are cut into chunks."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Matrix, is_lazy
from ..reduction import Reduction


def joined_chunks(chunks: Sequence[int], most_rows: int) -> tuple[int, ...]:
    """Join neighbouring chunks up to `most_rows`, and split a chunk that is over twice that."""
    groups = [0]
    for size in chunks:
        if groups[-1] and groups[-1] + size > most_rows:
            groups.append(0)
        groups[-1] += size
    pieces = [max(1, size // most_rows) for size in groups]
    return tuple(
        size * (piece + 1) // count - size * piece // count
        for size, count in zip(groups, pieces, strict=True)
        for piece in range(count * bool(size))
    )


def row_chunks(array: Matrix) -> tuple[int, ...]:
    return array.chunks[0] if is_lazy(array) else (len(array),)


def starts_of(chunks: Sequence[int], first: int = 0) -> list[int]:
    return np.cumsum((first, *chunks[:-1])).tolist()


def batch_rows(reduction: Reduction, n_features: int, budget: int) -> int:
    """How many queries, with their states, fit in `budget` bytes."""
    return max(1, budget // (8 * n_features + 8 * reduction.values_per_query + 32))


def row_bytes(reference: Matrix) -> int:
    return max(reference.dtype.itemsize, 4) * reference.shape[1] + 8


def group_rows(reference: Matrix, chunk_bytes: int) -> int:
    return max(1, chunk_bytes // 2 // row_bytes(reference))
