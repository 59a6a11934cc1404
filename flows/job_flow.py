"""What the five flows share as flows: their name, their result, and how they end when cancelled."""

from collections.abc import Callable
from pathlib import PurePath
from typing import ParamSpec

from prefect import Flow, get_client
from prefect.client.schemas import FlowRun, State
from prefect.exceptions import CancelledRun
from prefect.runtime import flow_run
from prefect.states import Cancelled

from .parameters import for_the_record

RESUME = "Finished work is saved: a run with the same parameters resumes it."
_Parameters = ParamSpec("_Parameters")


def _mark_cancellation(flow: Flow, flow_run: FlowRun, state: State) -> None:
    """A flow that stops itself would stay Cancelling, or fail."""
    if state.is_cancelling() or isinstance(state.result(raise_on_failure=False), CancelledRun):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, Cancelled(message=RESUME), force=True)


class _JobFlow(Flow[_Parameters, str]):
    def serialize_parameters(self, parameters: dict[str, object]) -> dict[str, object]:
        """Prefect would send the server every cell of a data frame, and fail on a NaN in a model."""
        return {name: for_the_record(value) for name, value in parameters.items()}

    def with_options(self, **options: object) -> Flow[_Parameters, str]:
        changed = super().with_options(**options)  # type: ignore[arg-type]
        changed.__class__ = type(self)  # Prefect makes a plain Flow.
        return changed


def job_flow(function: Callable[_Parameters, str]) -> Flow[_Parameters, str]:
    """Its result, the store's path, is kept so that a deployment's caller can fetch it."""
    return _JobFlow(
        function,
        persist_result=True,
        result_serializer="json",
        flow_run_name=lambda: PurePath(flow_run.parameters["store"]).name,
        on_failure=[_mark_cancellation],
        on_cancellation=[_mark_cancellation],
    )
