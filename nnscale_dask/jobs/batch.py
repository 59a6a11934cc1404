"""A run's batch jobs. One that ends, as at its wall time, is submitted again; one that cannot start is reported.

dask-jobqueue writes and submits each job. It never asks the queue, so it would wait for a dead one for ever.
"""

import asyncio
import itertools
import logging
import math
import re
import shlex
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import dask
from dask.utils import parse_timedelta

from ..interface import printable
from .janitor import Janitor
from .slurm import UNLISTED, Listing

if TYPE_CHECKING:
    from dask_jobqueue.core import Job, JobQueueCluster
    from distributed import Client

_LOOK_SECONDS = 1
_ASK_SECONDS = 2, 30  # The queue is shared, so it is asked ever less often while nothing changes.
_REFUSED_SECONDS = 30
_TRIES = 3  # A bad node or a cancellation can end one job before it starts, but hardly three in a row.
_LOG_LINES, _LOG_CHARACTERS = 6, 800
_JOB_NUMBER = re.compile(r"-job(\d+)(?:-\d+)?$")  # In a worker's name. Dask numbers a job's several workers.
_supervised: dict[int, "BatchJobs"] = {}


@dataclass
class _Slot:
    """The place of one job, and of those that follow it."""

    job: "Job | None" = None
    number: int = -1
    listing: Listing | None = None
    submitted: float = 0.0
    last_seen: float | None = None  # When its job last had a worker.
    n_false_starts: int = 0
    refusal: str = ""
    due: float = 0.0

    @property
    def is_given_up(self) -> bool:
        return self.n_false_starts >= _TRIES

    @property
    def is_queued(self) -> bool:
        return bool(self.job and self.listing and self.listing.is_queued)


def reason_of(error: Exception) -> str:
    """What the batch system said, or else the first line; the rest may list the options."""
    return str(error).rpartition("stderr:\n")[2].partition("\n")[0].rstrip(".:")


def jobs_of(client: "Client") -> "BatchJobs | None":
    return _supervised.get(id(client.cluster))


class BatchJobs:
    def __init__(
        self,
        cluster: "JobQueueCluster",
        n_workers: int,
        janitor: Janitor,
        logs: Path,
        list_jobs: Callable[[], dict[str, Listing] | None],
    ) -> None:
        self._cluster, self._janitor, self._logs, self._list_jobs = cluster, janitor, logs, list_jobs
        self._slots = [_Slot() for _ in range(math.ceil(n_workers / self._new_job(0).worker_processes))]
        self._numbers = itertools.count()
        self._patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        self._asked = time.monotonic()
        self._n_resubmitted, self._has_had_workers = 0, False
        self._false_start, self._summary = "", ""
        self._fault: Exception | None = None
        self._submitted, self._ended = threading.Event(), threading.Event()
        self._changing = threading.Lock()

    def __enter__(self) -> Self:
        _supervised[id(self._cluster)] = self
        # Ctrl-C cannot interrupt that thread between submitting a job and noting its id.
        threading.Thread(target=self._supervise, daemon=True).start()
        try:
            self._submitted.wait()
            self.check()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """The janitor cancels the jobs."""
        self._ended.set()
        with self._changing:
            del _supervised[id(self._cluster)]

    def check(self) -> None:
        if self._fault:
            raise self._fault

    def describe(self) -> str:
        """The jobs that are not at work, and how many were replaced."""
        return self._summary

    def _supervise(self) -> None:
        try:
            for slot in self._slots:
                self._submit(slot)
            self._submitted.set()
            while not self._ended.wait(_LOOK_SECONDS):
                self._look()
        except Exception as fault:
            self._fault = fault
            self._submitted.set()

    def _new_job(self, number: int) -> "Job":
        spec, scheduler = self._cluster.new_spec, self._cluster.scheduler
        address = scheduler.contact_address or scheduler.address
        job = spec["cls"](address, name=f"{self._cluster.name}-job{number}", **spec["options"])
        job._call = partial(
            job._call, start_new_session=True
        )  # Or Ctrl-C could end sbatch before it answers.
        return job

    def _submit(self, slot: _Slot) -> None:
        with self._changing:
            if self._ended.is_set():
                return
            number = next(self._numbers)
            job = self._new_job(number)
            asyncio.run(job.start())
            self._janitor.remember(job.job_id, [*shlex.split(job.cancel_command), job.job_id])
        slot.job, slot.number, slot.listing, slot.last_seen, slot.refusal = job, number, None, None, ""
        slot.submitted = time.monotonic()

    def _resubmit(self, slot: _Slot) -> None:
        try:
            self._submit(slot)
            self._n_resubmitted += 1
        except (RuntimeError, OSError) as error:  # The other workers go on meanwhile.
            slot.refusal, slot.due = reason_of(error), time.monotonic() + _REFUSED_SECONDS

    def _release(self, slot: _Slot) -> None:
        job, slot.job = slot.job, None
        assert job is not None
        if slot.last_seen is None:
            slot.n_false_starts += 1
            is_first, self._false_start = not self._false_start, self._post_mortem(job, slot.listing)
            if is_first:  # Its successor may queue for hours.
                logging.getLogger("nnscale_dask").warning("%s", printable(self._false_start))
        asyncio.run(job.close())
        with self._changing:
            if not self._ended.is_set():
                self._janitor.forget(job.job_id)

    def _post_mortem(self, job: "Job", listing: Listing | None) -> str:
        ended = f"Job {job.job_id} ended ({(listing or UNLISTED).state}) before its worker connected."
        files = [file for file in self._logs.glob("*") if job.job_id in re.findall(r"\d+", file.name)[-1:]]
        if not files:
            return (
                f"{ended} It left no log in {self._logs}: if its node cannot write there, set log_directory."
            )
        log = max(files, key=lambda file: file.stat().st_size)
        with log.open(errors="replace") as lines:
            end = "".join(deque(lines, _LOG_LINES)).strip()[-_LOG_CHARACTERS:]
        return f"{ended} Its log, {log}, " + (f"ends:\n{end}" if end else "is empty.")

    def _ask_the_queue(self, slots: list[_Slot]) -> None:
        shortest, longest = _ASK_SECONDS
        now = time.monotonic()
        calm = min((now - (slot.last_seen or slot.submitted) for slot in slots), default=0)
        if slots and now - self._asked >= min(max(shortest, calm / 4), longest):
            listed, self._asked = self._list_jobs(), now
            for slot in slots:
                if slot.job and listed is not None:
                    slot.listing = listed.get(slot.job.job_id, UNLISTED)

    def _without_workers(self) -> list[_Slot]:
        names = [str(worker["name"]) for worker in list(self._cluster.scheduler_info["workers"].values())]
        numbers = {int(match[1]) for match in map(_JOB_NUMBER.search, names) if match}
        self._has_had_workers |= bool(names)
        for slot in self._slots:
            if slot.number in numbers:
                slot.listing, slot.n_false_starts = None, 0
                slot.last_seen = time.monotonic()
        return [slot for slot in self._slots if slot.job and slot.number not in numbers]

    def _look(self) -> None:
        self._ask_the_queue(self._without_workers())
        idle = self._without_workers()  # The queue may have been slow to answer.
        for slot in idle:
            # Within its patience, a nanny may still restart the worker.
            is_lost = slot.last_seen is not None and time.monotonic() - slot.last_seen > self._patience
            if is_lost or (slot.listing and slot.listing.has_ended):
                self._release(slot)
        self._stop_if_hopeless()
        for slot in self._slots:
            if not (slot.job or slot.is_given_up) and time.monotonic() >= slot.due:
                self._resubmit(slot)
        self._summary = self._summarise([slot for slot in idle if slot.job])

    def _stop_if_hopeless(self) -> None:
        others = [slot for slot in self._slots if not slot.is_given_up]
        if len(others) == len(self._slots):
            return
        message = f"{_TRIES} jobs in a row did not start. {self._false_start}\nCheck the cluster's settings"
        if self._has_had_workers and not others:
            raise OSError(message)
        if not self._has_had_workers and all(slot.is_queued for slot in others):  # Theirs is the same script.
            raise ValueError(f"{message}.")

    def _summarise(self, idle: list[_Slot]) -> str:
        counts: Counter[str] = Counter()
        for slot in idle:
            if slot.listing and slot.is_queued:
                counts[f"queued ({slot.listing.reason})" if slot.listing.reason else "queued"] += 1
            elif slot.last_seen is None:
                counts["starting" if slot.listing else "submitted"] += 1
        counts.update(f"refused ({slot.refusal})" for slot in self._slots if slot.refusal)
        counts["resubmitted"] = self._n_resubmitted
        counts["given up"] = sum(slot.is_given_up for slot in self._slots)
        return ", ".join(f"{n} {'job' if n == 1 else 'jobs'} {state}" for state, n in counts.items() if n)
