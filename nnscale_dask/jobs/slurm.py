"""What SLURM says of this account's jobs."""

import os
import subprocess
from typing import NamedTuple

_ANSWER_SECONDS = 30
# From JOB STATE CODES in squeue's manual.
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class Listing(NamedTuple):
    state: str
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED or self == UNLISTED

    @property
    def is_queued(self) -> bool:
        return self.state == "PENDING"


UNLISTED = Listing("no longer listed")  # SLURM forgets a job some minutes after its end.


def list_jobs() -> dict[str, Listing] | None:
    """By id. None if SLURM does not answer, which says nothing about its jobs."""
    command = ["squeue", "--me", "--all", "--noheader", "--states=all", "--format=%F|%T|%r"]
    # A user's own filters for squeue would hide jobs.
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        listed = subprocess.run(
            command, env=unfiltered, capture_output=True, text=True, timeout=_ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    jobs: dict[str, Listing] = {}
    for line in listed.stdout.splitlines():
        job_id, _, rest = line.strip().partition("|")
        state, _, reason = rest.partition("|")
        if job_id not in jobs or jobs[job_id].has_ended:  # An array lasts as long as any of its tasks.
            jobs[job_id] = Listing(state, "" if reason == "None" else reason)
    return jobs
