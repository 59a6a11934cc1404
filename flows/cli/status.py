"""nnscale status"""

from typing import TYPE_CHECKING

from ..display import outlook, say, time_left
from .options import Place
from .running import print_json

if TYPE_CHECKING:
    from nnscale_dask.jobs.status import Status


def _precision(status: "Status") -> str:
    facts = status["precision"]
    if status["kind"] not in ("study", "curve"):
        return "each finished query is exact"
    if facts is None:
        return "no cell has finished yet" if status["kind"] == "study" else "known when all units are in"
    spread = f"the largest standard error is {facts['largest_se']:.2g}"
    if status["kind"] == "curve":
        return spread
    if facts["target_rse"] and facts["median_rse"] is not None:
        spread = (
            f"standard errors are {facts['median_rse']:.2%} of the excess in the median "
            f"and {facts['largest_rse']:.2%} at most, for a target of {facts['target_rse']:.2%}"
        )
    capped = f", and {facts['cells_capped']:,} hit the cap" if facts["cells_capped"] else ""
    return f"{facts['cells_within_target']:,} of {status['done']:,} finished cells meet the target{capped}; {spread}"


def status(store: Place, /, *, json: bool = False) -> None:
    """Show a run's progress, precision so far and time left, also while it is under way.

    Parameters
    ----------
    store
        Any Zarr store of ours.
    json
        Print one JSON object.
    """
    from nnscale_dask.io.store.zarr_store import Store
    from nnscale_dask.jobs.status import read_status

    found = read_status(Store(store))
    if json:
        print_json(found)
        return
    state: str = found["state"]
    writer, seconds = found["writer"], found["seconds_left"]
    if writer:
        state += f" as process {writer['pid']} on {writer['host']}"
    elif state == "stopped":
        state += "; repeat its command to resume"
    say(f"{found['store']}: {found['kind']}, {state}")
    progress = f"Progress: {found['fraction']:.0%} of the work, {found['done']:,} of {found['total']:,} {found['unit']}"
    if writer:
        progress += f", {outlook(seconds, writer['has_workers'] is not False)}"
    elif found["state"] == "stopped" and seconds:
        progress += f", {time_left(seconds)} at its last pace"
    say(progress)
    if writer and writer["cluster"]:
        say(f"Cluster: {writer['cluster']}")
    say(f"Precision: {_precision(found)}")
