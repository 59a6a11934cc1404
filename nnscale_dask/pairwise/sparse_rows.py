"""A sparse matrix that the engine reads a block at a time."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy import sparse

BLOCK_BYTES = 2**25


class SparseRows:
    """Indexing gives a dense array."""

    ndim = 2

    def __init__(self, matrix: "sparse.sparray") -> None:
        from scipy import sparse

        self.matrix = sparse.csr_array(matrix)
        self.shape: tuple[int, int] = matrix.shape
        self.dtype, self.size = matrix.dtype, matrix.shape[0] * matrix.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> NDArray[np.number]:
        return self.matrix[rows].toarray()


def block_rows(n_features: int) -> int:
    return max(1, BLOCK_BYTES // (8 * n_features))


def expandable(matrix: "sparse.sparray") -> SparseRows | NDArray[np.number]:
    """One that fits in a block is expanded at once."""
    rows = SparseRows(matrix)
    return rows[:] if len(rows) <= block_rows(max(rows.shape[1], 1)) else rows
