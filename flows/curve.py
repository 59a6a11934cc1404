"""The flow of a table's learning curve."""

from collections.abc import Mapping

import xarray as xr

from nnscale_dask.api.arguments import table_spec
from nnscale_dask.forecasting.conclusion import answer_of
from nnscale_dask.interface import speaking_to
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs.assessing import assessment_job
from nnscale_dask.report.findings.words import in_words
from nnscale_dask.report.table.wording import Wording, forecast_table
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.curve import AssessSpec, FileCurveSpec

from .artifacts import publish_table, publish_text
from .cli.outputs import write_beside
from .job_flow import job_flow
from .parameters import CurveGiven, StorePath, as_spec, as_text
from .tasks import handover, interface, run_stages


def _arguments(given: CurveGiven) -> tuple[object, AssessSpec, dict[str, object]]:
    """The table, its settings and the estimators, from what `assess` takes."""
    if isinstance(given, Mapping) and "table" in given:
        return table_spec(as_text(given["table"]), {key: given[key] for key in given.keys() - {"table"}})
    spec = as_spec(FileCurveSpec, given)
    return spec.table, spec, {}


def _report(store: Store, result: xr.Dataset) -> None:
    paths = {} if handover.get() else write_beside(store, result)  # A command writes the report itself.
    answer = answer_of(result)
    sections = {
        "Answer": Wording(answer).sentences(),
        "Data check": list(map(in_words, answer.findings)),
        "Files": [f"{name.capitalize()}: {path}" for name, path in paths.items()],
    }
    publish_text("answer", sections, f"Verdict: {answer.verdict}")
    if answer.has_forecast:
        publish_table("forecast", forecast_table(answer), "The error with more data")


@job_flow
def curve(store: StorePath, spec: CurveGiven, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Say whether more data will help on a table, and write the report. Running it again resumes it.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    with speaking_to(interface()):
        table, settings, estimators = _arguments(spec)
    return run_stages(
        lambda: assessment_job(table, settings, estimators)[0],
        store,
        cluster,
        "forecast",
        _report,
    )
