"""The flow of a table's learning curve."""

from collections.abc import Mapping
from functools import partial

import xarray as xr

from nnscale_dask.api.arguments import split_rules
from nnscale_dask.api.assess import assessment_job
from nnscale_dask.interface import speaking_to
from nnscale_dask.io.store.zarr_store import Store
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
    values, estimators = given, dict[str, object]()
    if isinstance(given, Mapping):
        values = dict(given)
        if "rules" in values:
            values["rules"], estimators = split_rules(values["rules"])
        if not isinstance(as_text(values.get("table")), str | None):  # A data frame.
            return values.pop("table"), as_spec(AssessSpec, values), estimators
    spec = as_spec(FileCurveSpec, values)
    return spec.table, spec, estimators


def _report(spec: AssessSpec, store: Store, result: xr.Dataset) -> None:
    # A command writes the report itself.
    paths = {} if handover.get() else write_beside(store, result, spec.target_error)
    wording = Wording(result, spec.target_error)
    sections = {
        "Answer": wording.sentences(),
        "Data check": list(map(in_words, wording.findings)),
        "Files": [f"{name.capitalize()}: {path}" for name, path in paths.items()],
    }
    publish_text("answer", sections, f"Verdict: {wording.verdict}")
    if wording.shows_forecast:
        publish_table("forecast", forecast_table(result), "The error with more data")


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
        partial(_report, settings),
    )
