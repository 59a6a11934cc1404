"""How far a store's job has come, read without disturbing it."""

import json
import time
from typing import Literal, NotRequired, TypedDict

import numpy as np

from ..io.store.lease import LAPSE_SECONDS, Report
from ..io.store.ledger import Ledger
from ..io.store.zarr_store import Store, read_intact
from ..paths import at_once
from ..schema import DONE_PATH, LOSSES_PATH


class Precision(TypedDict):
    """A table's curve has only the first."""

    largest_se: float
    cells_within_target: NotRequired[int]
    cells_capped: NotRequired[int]
    target_rse: NotRequired[float | None]
    target_se: NotRequired[float | None]
    median_rse: NotRequired[float | None]
    largest_rse: NotRequired[float | None]


class _Facts(TypedDict):
    done: int
    total: int
    unit: str
    precision: Precision | None


class Status(_Facts):
    store: str
    kind: str
    state: Literal["running", "stopped", "finished"]
    fraction: float
    seconds_left: float | None
    writer: dict[str, object] | None


def _last_report(store: Store) -> tuple[bool, Report]:
    """Whether a writer is at work, and what it or the last one said."""
    for _ in range(5):
        writers = store.writers()
        if all(writer.report for writer in writers):
            break
        time.sleep(0.05)  # It was being rewritten.
    if not writers:
        return False, {}
    writer = max(writers, key=lambda writer: writer.report.get("time", 0))
    is_fresh = time.time() - writer.report.get("time", 0) < LAPSE_SECONDS
    return is_fresh if writer.is_alive is None else writer.is_alive, writer.report


def _study_facts(store: Store) -> _Facts:
    study = store.load()
    spec, is_done = json.loads(study.attrs["spec"]), study.error.notnull().values
    facts: _Facts = {
        "done": int(is_done.sum()),
        "total": Ledger.count_cells(store),
        "unit": "cells",
        "precision": None,
    }
    if is_done.any():
        errors = np.fmin(study.excess_se, study.error_se).values[is_done]
        shares = errors / abs(study.excess.where(study.excess != 0).values[is_done])
        shares = shares[np.isfinite(shares)]
        facts["precision"] = {
            "cells_within_target": int(study.target_met.sum()),
            "cells_capped": int(study.capped.sum()),
            "target_rse": spec["target_rse"],
            "target_se": spec["target_se"],
            "median_rse": float(np.median(shares)) if shares.size else None,
            "largest_rse": float(shares.max()) if shares.size else None,
            "largest_se": float(errors.max()),
        }
    return facts


def _unit_facts(store: Store, kind: str) -> _Facts:
    array = store.array(LOSSES_PATH if kind == "curve" else DONE_PATH, "r")
    firsts = at_once(lambda number: read_intact(array, (number, 0)[: array.ndim]), range(array.shape[0]))
    done = sum(
        first is not None and bool(np.isfinite(first) if kind == "curve" else first) for first in firsts
    )
    return {"done": done, "total": len(firsts), "unit": "units", "precision": None}


def read_status(store: Store) -> Status:
    """For a stopped run, `seconds_left` is at its last pace."""
    attributes = store.open().attrs
    kind, (is_running, report) = attributes["kind"], _last_report(store)
    facts = _study_facts(store) if kind == "study" else _unit_facts(store, kind)
    is_finished = attributes["status"] == "finished" and facts["done"] == facts["total"]
    if is_finished and kind == "curve":
        errors = store.load().error_se
        facts["precision"] = {"largest_se": float(errors.max())} if errors.notnull().any() else None
    about_writer = {key: report.get(key) for key in ("host", "pid", "has_workers", "cluster")}
    return {
        **facts,
        "store": str(store),
        "kind": kind,
        "state": "finished" if is_finished else "running" if is_running else "stopped",
        "fraction": 1.0 if is_finished else report.get("fraction", facts["done"] / facts["total"]),
        "seconds_left": 0.0 if is_finished else report.get("seconds_left"),
        "writer": about_writer if is_running else None,
    }
