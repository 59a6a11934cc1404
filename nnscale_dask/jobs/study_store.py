"""Creating a study's store, and deciding whether an existing one can be resumed or extended."""

import json
from collections.abc import Collection, Mapping, Sequence

import xarray as xr

from .. import schema
from ..io.store.ledger import Ledger
from ..io.store.zarr_store import Store
from ..simulation.grid import Grid
from ..simulation.stopping import STREAMS, most_slots
from ..simulation.sums import SUMS
from ..specs.base import validated
from ..specs.study import StudySpec

_AXES = ("rules", "n_features", "n_samples")

Attributes = Mapping[str, object]  # Of a store.


def stored_spec(attributes: Attributes) -> StudySpec:
    return validated(StudySpec, json.loads(str(attributes["spec"])))


def _fingerprints(attributes: Attributes, subject: str) -> dict[str, str]:
    return json.loads(str(attributes.get(f"{subject}_fingerprints", "{}")))


def _without(problem: dict[str, object], swept: Collection[str]) -> dict[str, object]:
    kept = {key: value for key, value in problem.items() if key not in swept}
    if isinstance(inner := problem.get("problem"), dict):
        kept["problem"] = _without(inner, set(swept) - set(problem))
    return kept


def _allows(key: str, old: StudySpec, new: StudySpec) -> bool:
    before, after = getattr(old, key), getattr(new, key)
    if key == "problem":
        return _without(before, new.sweep) == _without(after, new.sweep)
    if key == "sweep":
        return set(before) == set(after)
    if key in ("target_rse", "target_se"):
        return (after or 0) <= (before or 0)
    if key in ("max_units", "n_trials") and before and after:
        return after >= before
    return key in _AXES or after == before


def settings_conflict(old: StudySpec, new: StudySpec) -> str | None:
    for key in StudySpec.model_fields:
        if not _allows(key, old, new):
            return f"its {key} is {getattr(old, key)}, and a study can only gain cells or precision"
    for name, definition in old.definitions.items():
        given = new.definitions.get(name)
        # Nothing that a store names is ever imported.
        if given is None and (":" in definition or definition.startswith("<")):
            return f"its rule {name!r} is not among those given"
        if given not in (None, definition):
            return f"its rule {name!r} is {definition}"
    return None


def joined(old: StudySpec, new: StudySpec) -> StudySpec:
    """The new settings, over the cells of both."""
    rules = new.definitions | {
        name: text for name, text in old.definitions.items() if name not in new.definitions
    }
    axes = {
        "rules": rules,
        "n_features": old.n_features + new.n_features,
        "n_samples": old.n_samples + new.n_samples,
        "sweep": {name: [*values, *new.sweep[name]] for name, values in old.sweep.items()},
    }
    return validated(StudySpec, new.model_dump() | axes)


def code_conflict(stored: Attributes, grid: Grid, code_fingerprints: Mapping[str, str]) -> str | None:
    """`grid` holds the stored cells. A store that has no fingerprints of its rules' code is judged without."""
    if not _fingerprints(stored, "problem").items() <= grid.problem_fingerprints.items():
        return "the problem's code or parameters have changed"
    old = stored_spec(stored)
    present = {"rule": grid.rule_fingerprints(old.n_samples, old.n_features), "code": code_fingerprints}
    for subject, now in present.items():
        for name, fingerprint in _fingerprints(stored, subject).items():
            if now.get(name) != fingerprint:
                return f"the code or parameters of its rule {name!r} have changed"
    return None


def prepare(store: Store, template: xr.Dataset, cell_keys: Sequence[str]) -> None:
    """Give the locked store the template's shape. After a kill, doing so again completes it."""

    def lay_out(target: Store) -> None:
        target.set_attributes(template.attrs | {"status": "growing"})
        Ledger.lay_out(target, cell_keys, STREAMS, most_slots(stored_spec(template.attrs)), SUMS)
        target.replace_variables(template)
        target.set_attributes({"status": "running"})

    stored = store.attributes()
    if stored is None:
        store.create(lay_out)
        return
    is_same = all(
        stored.get(key) == template.attrs.get(key) for key in ("spec", "format_version", "code_fingerprints")
    )
    if not (
        is_same
        and stored["status"] != "growing"
        and store.holds(template, [*template.coords, *schema.THEORY])
    ):
        lay_out(store)
        store.consolidate()
