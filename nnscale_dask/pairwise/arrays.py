"""Names for the kinds of array that pass through the engine."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .sparse_rows import SparseRows

if TYPE_CHECKING:
    import dask.array as da
    from scipy import sparse
    from typing_extensions import TypeIs

Array: TypeAlias = NDArray[Any]  # In memory, of a dtype that the user's data or the reduction decides.
Arrays: TypeAlias = tuple[Array, ...]
Points: TypeAlias = NDArray[np.floating]  # As (row, feature), checked and laid out for the kernels.
MaybeLazy: TypeAlias = Union[Array, "da.Array"]
Matrix: TypeAlias = Union[Array, SparseRows, "da.Array"]  # As (row, feature), not yet checked.
Sparse: TypeAlias = Union["sparse.sparray", "sparse.spmatrix"]
TableLike: TypeAlias = ArrayLike | Sparse  # Data frames are array-like too.
Layout: TypeAlias = tuple[tuple[int, ...], DTypeLike]  # A shape and a dtype.


def is_lazy(array: object) -> "TypeIs[da.Array]":
    return hasattr(array, "dask") and hasattr(array, "chunks")
