"""A sparse matrix that the engine reads a block at a time."""

from typing import Any

from numpy.typing import NDArray

BLOCK_BYTES = 2**25


class SparseRows:
    """Indexing gives a dense array."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        from scipy import sparse

        self.matrix = sparse.csr_array(matrix)
        self.shape: tuple[int, int] = matrix.shape
        self.dtype, self.size = matrix.dtype, matrix.shape[0] * matrix.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.matrix[rows].toarray()


def block_rows(n_features: int) -> int:
    return max(1, BLOCK_BYTES // (8 * n_features))


def expandable(matrix: Any) -> SparseRows | NDArray[Any]:
    """One that fits in a block is expanded at once."""
    rows = SparseRows(matrix)
    return rows[:] if len(rows) <= block_rows(max(rows.shape[1], 1)) else rows
