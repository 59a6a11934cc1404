"""Creating a study's store, and deciding whether an existing one can be resumed or extended."""

import json
from collections.abc import Sequence
from typing import Any

import xarray as xr

from ..io.ledger import Ledger
from ..io.store import Store
from ..schema import CELL, OPTIONAL, THEORY
from ..simulation.stopping import SUMS, most_slots

_GRID = ("rules", "n_features", "n_samples")
_TARGETS = ("target_rse", "target_se")


def conflict(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    """What keeps the `wanted` attributes from containing the stored study."""
    old, new = json.loads(stored["spec"]), json.loads(wanted["spec"])
    for key, value in new.items():
        if key in _GRID:
            allowed = set(old[key]) <= set(value)
        elif key in _TARGETS:
            allowed = (value or 0) <= (old[key] or 0)
        else:
            allowed = value >= old[key] if key == "max_units" else value == old[key]
        if not allowed:
            return f"its {key} is {old[key]}, and a study can only gain cells or precision"
    known, now = json.loads(stored["problem_fingerprints"]), json.loads(wanted["problem_fingerprints"])
    return None if known.items() <= now.items() else "the problem's code or parameters have changed"


def prepare(store: Store, template: xr.Dataset, cell_keys: Sequence[str]) -> None:
    """Give the locked store the template's shape. After a kill, doing so again completes it."""
    spec = json.loads(template.attrs["spec"])

    def lay_out(target: Store) -> None:
        target.set_attributes(template.attrs | {"status": "growing"})
        Ledger.lay_out(target, cell_keys, most_slots(spec["max_units"], spec["min_replicates"]), SUMS)
        target.replace_variables(template)
        target.set_attributes({"status": "running"})

    stored = store.attributes()
    if stored is None:
        store.create(lay_out)
        return
    is_same = stored["spec"] == template.attrs["spec"] and stored["status"] != "growing"
    if not (is_same and store.has(OPTIONAL) and store.holds(template, [*CELL, *THEORY])):
        lay_out(store)
        store.consolidate()
