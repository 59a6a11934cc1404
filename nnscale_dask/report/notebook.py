"""A table's curve as a Dataset that a notebook shows as its report."""

import html

import xarray as xr

from .. import schema
from ..forecasting.conclusion import answer_of
from .table.plain_data import stored_check, summary


class AssessedCurve(xr.Dataset):
    __slots__ = ()

    def summary(self) -> dict[str, object]:
        """What `nnscale curve --json` prints."""
        return summary(answer_of(self), stored_check(self.attrs))

    def _repr_html_(self) -> str:
        from .page import render_page  # It imports Jinja and the fits.

        is_whole = self.sizes.get("forecast") == len(schema.FORECAST_FACTORS) and "error" in self
        if not (is_whole and self.error.dims == schema.CELL and "answer" in self.attrs):
            return super()._repr_html_()  # A selection from it.
        page = html.escape(render_page(self, "answer"))
        # A frame keeps the page's styles from the notebook's.
        size = "width: 100%; height: 46rem; border: 0"
        return f'<iframe title="nnscale report" sandbox="allow-downloads" style="{size}" srcdoc="{page}"></iframe>'
