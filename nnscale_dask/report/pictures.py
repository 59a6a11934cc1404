"""The figure of any result."""

from typing import BinaryIO

import xarray as xr

from ..forecasting.conclusion import answer_of
from .figures import save_curves
from .table.picture import save_answer


def save_picture(result: xr.Dataset, file: BinaryIO, kind: str) -> None:
    """`kind` is a format of Matplotlib's."""
    if result.attrs.get("kind") == "curve" and result.attrs.get("status") == "finished":
        save_answer(answer_of(result), file, kind)
    else:
        save_curves(result, file, kind)
