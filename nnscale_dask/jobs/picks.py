"""The step after a table's curve that picks rows, writes their file, and says what they are worth."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..curves.model import Model
from ..diagnostics.assessment import Assessment
from ..diagnostics.parts import full_table
from ..diagnostics.picking.of_table import Batch, pick_from_table, pool_of
from ..diagnostics.row_table import row_records
from ..findings.picks import Picked, PickedRows
from ..forecasting.stored import today
from ..interface import setting
from ..io.tables.earlier_picks import REASON, ROW, TRAIN_ONLY, WithPicks, holds_picks, rounds_of
from ..paths import make_folder, reaching
from ..report.export import to_csv
from ..specs.curve import AssessSpec


class Picking(NamedTuple):
    path: Path
    finding: Picked
    actions: list[PickedRows]


def _digest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _is_untouched(path: Path) -> bool:
    digest = _digest_path(path)
    return digest.is_file() and digest.read_text() == hashlib.sha256(path.read_bytes()).hexdigest()


class PickJob:
    def __init__(self, assessment: Assessment, spec: AssessSpec) -> None:
        """Bad input is refused here, before the curve is measured."""
        assert spec.pick is not None
        assert spec.picks is not None
        self._assessment, self._spec, self._count, self._location = assessment, spec, spec.pick, spec.picks
        self._table = full_table(assessment.view.whole.table)
        self._pool, self._asked = pool_of(self._table), next(rounds_of(spec.picks))
        with reaching(self._asked, "write"):
            is_taken = self._asked.exists() and (self._asked.is_dir() or self._asked.stat().st_size > 0)
        if is_taken and not holds_picks(self._asked):
            raise ValueError(
                f"{self._asked} is not an earlier export, and is left as it is. Give {setting('picks')} another path."
            )

    def _is_free(self, path: Path) -> bool:
        """A file must stay if it was edited, or is the only record that some labelled rows were picked."""
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return True
        source = self._table.columns.source
        listed = source.picked.get(path, []) if isinstance(source, WithPicks) else []
        return path.is_file() and _is_untouched(path) and bool(np.isin(listed, self._pool).all())

    def _write(self, batch: Batch) -> Path:
        assert self._table.choice.target is not None
        count = len(batch.rows)
        said = {
            self._table.choice.target.name: np.full(count, None),
            REASON: np.array(batch.reasons),
            TRAIN_ONLY: np.full(count, 0 if batch.is_random else 1),
        }
        hidden = [REASON, TRAIN_ONLY, *([ROW] if self._table.columns.named(REASON) else [])]
        content = to_csv(row_records(self._table, batch.rows, said, hidden))
        with reaching(self._asked, "write"):
            path = next(filter(self._is_free, rounds_of(self._location)))
            make_folder(path.parent)
            path.write_bytes(content)
            _digest_path(path).write_text(hashlib.sha256(content).hexdigest())
        return path

    def run(self, curve: xr.Dataset, model: Model) -> Picking:
        batch = pick_from_table(self._assessment, self._spec, model, self._count)
        path, count, cost = self._write(batch), len(batch.rows), self._spec.label_cost
        finding = Picked(
            count=count,
            n_pool=len(self._pool),
            file=path.name,
            kept_file=None if path == self._asked else self._asked.name,
            is_random=batch.is_random,
            shares=list(batch.worth) if batch.worth else None,
            price=None if cost is None else cost * count,
        )
        if batch.is_random or batch.worth is None:
            return Picking(path, finding, [])
        gain, low, high = (share * today(curve.isel(rule=0, n_features=0)) for share in batch.worth)
        return Picking(path, finding, [PickedRows(gain=gain, gain_low=low, gain_high=high, n_labels=count)])
