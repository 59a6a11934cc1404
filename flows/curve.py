"""The flow of a table's learning curve."""

from nnscale_dask.forecasting.conclusion import answer_of
from nnscale_dask.interface import speaking_to
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs.assessing import assessment_job
from nnscale_dask.report.findings.words import in_words
from nnscale_dask.report.table.wording import Wording, forecast_table
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.curve import FileCurveSpec

from .artifacts import publish_table, publish_text
from .cli.outputs import write_beside
from .tasks import handover, job_flow, run_stages


@job_flow
def curve(store: str, spec: FileCurveSpec, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Say whether more data will help on a table, and write the report. Running it again resumes it.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    result = run_stages(lambda: assessment_job(spec.table, spec)[0], store, cluster, "forecast")
    # A command writes the report itself.
    paths = {} if handover.get() else write_beside(Store(store.strip()), result)
    with speaking_to("command" if handover.get() else "form"):
        wording = Wording(answer := answer_of(result))
        sections = {
            "Answer": wording.sentences(),
            "Data check": list(map(in_words, answer.findings)),
            "Files": [f"{name.capitalize()}: {path}" for name, path in paths.items()],
        }
    publish_text("answer", sections, f"Verdict: {answer.verdict}")
    if answer.has_forecast:
        publish_table("forecast", forecast_table(answer), "The error with more data")
    return store.strip()
