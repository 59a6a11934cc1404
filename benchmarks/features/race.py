"""One row of the suite: ours and the fastest peer, through one interface, with both answers checked."""

import gc
import importlib
import json
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nnscale_dask as nn
from nnscale_dask.cores import thread_count

from . import ours
from . import peers as rivals
from .checks import check
from .files import write_files
from .inputs import make_inputs
from .processes import in_fork, own_environment, prefect_server, time_call, time_process

LIBRARIES = (
    "faiss imblearn.under_sampling pykdtree.kdtree scipy.stats sklearn.cluster statsmodels.nonparametric.api"
)


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    name: str = ""
    answer: dict | None = None  # Where it is needed later, as a study's is to scale its peer.


def _checked(case, inputs, name, seconds, megabytes, answer):
    try:
        check(case, inputs, answer, exact=not name)
    except AssertionError as error:
        raise AssertionError(f"WRONG ANSWER from {name or 'ours'}: {error}") from None
    return Timing(seconds, megabytes, name, answer if case.job == "study" else None)


def preload():
    """Spares every fork the imports. No thread pool may start here, since OpenMP's would not survive a fork."""
    for name in LIBRARIES.split():
        with suppress(ImportError):
            importlib.import_module(name)
    for name in (
        "KNeighborsClassifier",
        "ParzenDensity",
        "assess",
        "learning_curve",
        "read_table",
        "simulate",
    ):
        getattr(nn, name)
    nn.kneighbors(np.eye(3), n_jobs=1)
    gc.freeze()


def finishers(names, measure, slack):
    """Those that finish within `slack` times the best so far, the fastest first."""
    timings = []
    for name in names:
        with suppress(TimeoutError):
            timings.append(
                measure(name, slack * min(own.seconds for own in timings) + 0.05 if timings else 0)
            )
    return sorted(timings, key=lambda timing: timing.seconds)


class Track:
    """What rows share: a scratch folder, the peers' standings, and the Prefect server once a flow needs it."""

    def __init__(self, resources: ExitStack):
        self.resources, self.threads = resources, thread_count()
        self.folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        self.environment, self.standings, self.inputs = own_environment(self.folder), {}, {}

    @cached_property
    def server(self):
        return self.resources.enter_context(prefect_server(self.environment, self.folder))

    def prepare(self, case, size):
        """Only the small inputs, which warm each side up, and the latest others are kept."""
        key = repr(case), size
        if key not in self.inputs:
            for old in [old for old in self.inputs if "small" not in (size, old[1])]:
                shutil.rmtree(self.inputs.pop(old).folder)
            inputs = make_inputs(case.at(size), Path(tempfile.mkdtemp(dir=self.folder)))
            if case.file != "npy" or case.start or "command" in case.runs:
                in_fork(write_files, case.at(size), inputs)
            self.inputs[key] = inputs
        return case.at(size), self.inputs[key]

    def in_memory(self, case, size, call, name="", limit=0):
        small, full = self.prepare(case, "small"), self.prepare(case, size)

        def measure():
            call(*small)
            return _checked(*full, name, *time_call(partial(call, *full), limit))

        return in_fork(measure)

    def peer_in_memory(self, case, size):
        """At ten times the size, only those race that came within three times the best at the usual size."""
        key, peers = (repr(case), size, "memory"), rivals.peers(case, self.threads)

        def measure(name, limit):
            return self.in_memory(case, size, partial(peers[name], threads=self.threads), name, limit)

        if key not in self.standings:
            usual = self.standings.get((repr(case), "usual", "memory")) if size == "large" else None
            names = [peer.name for peer in usual if peer.seconds < 3 * usual[0].seconds] if usual else peers
            self.standings[key] = finishers(names, measure, 3 if size == "usual" else 1.2)
        return self.standings[key][0]

    def on_cluster(self, case, size):
        best = self.peer_in_memory(case, size)
        # A study's peer is credited with perfect scaling already, and a bandwidth or a choice of picks is one job.
        rival = None if case.job in ("study", "bandwidth", "picks") else best.name.removesuffix(" in parts")
        mine, *mapped = in_fork(
            _on_fresh_cluster, *self.prepare(case, size), rival, self.prepare(case, "small")
        )
        return mine, min([best._replace(name=f"{best.name} in memory"), *mapped])

    def in_process(self, case, inputs, interface, name="", limit=None):
        """`name` is a peer's; without one it is our turn."""
        folder, is_command = (
            Path(tempfile.mkdtemp(dir=inputs.folder)),
            interface in ("command", "flow") and not name,
        )
        output = folder / ("result.zarr" if is_command else "result.npz")
        if is_command:
            command = ours.command(case, inputs, output, interface == "flow")
        else:
            arguments = (
                interface,
                json.dumps(asdict(case)),
                inputs.folder,
                name or interface,
                self.threads,
                output,
            )
            command = [sys.executable, "-m", f"{__package__}.script", *map(str, arguments)]
        environment = dict(self.environment)
        if case.start == "first":
            environment["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        if interface == "flow":
            url = (
                self.server
            )  # A temporary server then finds its database built, as on any run but the first.
            environment |= {} if case.start == "server" else {"PREFECT_API_URL": url}
        for _ in range(3):
            seconds, megabytes, printed = time_process(command, environment, limit)
            if ("Compiling kernels" in printed) == (case.start == "first" and not name):
                break
            shutil.rmtree(output, ignore_errors=True)  # It compiled, so it runs again on the warm cache.
        else:
            raise RuntimeError("The kernel cache was not as cold, or as warm, as this case needs.")

        def judge():
            answer = ours.stored_answer(case, inputs, output) if is_command else dict(np.load(output))
            return _checked(case, inputs, name, seconds, megabytes, answer)

        return in_fork(judge)

    def peer_in_process(self, case, size, interface):
        """They race again, because importing counts here. Only the winner runs as a flow."""
        key, full = (repr(case), size, "process"), self.prepare(case, size)
        if key not in self.standings:
            known = [peer.name for peer in self.standings.get((repr(case), size, "memory"), [])]
            names = dict.fromkeys([*known, *rivals.peers(case, self.threads)])
            self.standings[key] = finishers(names, partial(self.in_process, *full, "command"), 1)
        best = self.standings[key][0]
        return self.in_process(*full, "flow", best.name) if interface == "flow" else best

    def show_help(self):
        plain = [sys.executable, "-c", "import argparse; argparse.ArgumentParser().parse_args()"]
        timings = []
        for name, command, word in (("", ours.NNSCALE, "simulate"), ("argparse", plain, "usage")):
            seconds, megabytes, printed = min(
                time_process([*command, "--help"], self.environment) for _ in range(3)
            )
            if word not in printed:
                raise RuntimeError(f"WRONG ANSWER from {name or 'ours'}: {printed}")
            timings.append(Timing(seconds, megabytes, name))
        return timings

    def row(self, case, interface, size):
        if case.start == "help":
            mine, peer = self.show_help()
        elif case.start or interface in ("command", "flow"):
            mine = self.in_process(*self.prepare(case, size), interface)
            peer = self.peer_in_process(case, size, interface)
        elif interface == "Dask":
            mine, peer = self.on_cluster(case, size)
        else:
            mine, peer = self.in_memory(case, size, getattr(ours, interface)), self.peer_in_memory(case, size)
        seconds = peer.seconds
        if case.job == "study":
            overhead = seconds - peer.answer["sampling"] if interface in ("command", "flow") else 0
            seconds = overhead + np.sum(peer.answer["cost"] / mine.answer["error_se"] ** 2) / self.threads
        return {
            "peer": peer.name,
            "scaled": case.job == "study",
            "peer_seconds": float(seconds),
            "seconds": mine.seconds,
            "megabytes": mine.megabytes,
            "peer_megabytes": peer.megabytes,
        }


def _on_fresh_cluster(case, inputs, rival, small):
    """Both sides read the same Zarr chunks: four of references, and two of queries."""
    import dask.array as da
    import zarr

    from nnscale_dask.jobs.cluster import connect
    from nnscale_dask.specs.cluster import ClusterSettings

    def stored(name, array, n_chunks):
        path, chunks = inputs.folder / f"{name}.zarr", (-(-len(array) // n_chunks), array.shape[1])
        return da.from_zarr(
            zarr.create_array(path, data=array, chunks=chunks, compressors=None, overwrite=True)
        )

    queries = stored("queries", inputs.queries, 2) if case.n_queries else None
    lazy = inputs._replace(points=stored("points", inputs.points, 4), queries=queries)
    calls = {"": partial(ours.on_cluster, case, lazy)}
    if rival:
        calls[f"{rival} on Dask"] = partial(rivals.on_cluster, rivals.peers(case, 1)[rival], case, lazy)
    timings = []
    with connect(ClusterSettings(workers=2)) as client:
        # The untimed call below may not reach every worker.
        client.run(ours.plainest, *small)
        if rival:
            client.run(rivals.peers(case, 1)[rival], *small, 1)
        for name, call in calls.items():
            call()  # Load the kernels of this size.
            timings.append(_checked(case, inputs, name, *time_call(call, client=client)))
    return timings
