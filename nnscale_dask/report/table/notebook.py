"""A table's answer as a Dataset that a notebook shows as its report."""

import html
from typing import Any

import xarray as xr

from ... import schema


class Answer(xr.Dataset):
    __slots__ = ()

    def summary(self) -> dict[str, Any]:
        """What `nnscale curve --json` prints."""
        from .wording import stored_target, summary

        return summary(self, stored_target(self))

    def _repr_html_(self) -> str:
        from ..page import render_page
        from .wording import stored_target

        is_whole = self.sizes.get("forecast") == len(schema.FORECAST_FACTORS) and "error" in self
        if not (
            is_whole and self.error.dims == schema.CELL and "class" in self.dims and "spec" in self.attrs
        ):
            return super()._repr_html_()  # A selection from it.
        page = html.escape(render_page(self, "answer", stored_target(self)))
        # A frame keeps the page's styles from the notebook's.
        size = "width: 100%; height: 46rem; border: 0"
        return f'<iframe title="nnscale report" sandbox="allow-downloads" style="{size}" srcdoc="{page}"></iframe>'
