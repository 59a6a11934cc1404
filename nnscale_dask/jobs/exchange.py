"""A search by parts of space as the units of a job. Its parcels lie in scratch files, so it resumes at any stage."""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..io.store.parcels import Slip, intact_slips, read_parcel, remove_folder, save_slips, write_parcels
from ..pairwise.arrays import Arrays, MaybeLazy
from ..pairwise.dask.by_space import FILE_QUERIES, FILE_REFERENCES, BySpace, Inbox, Post, Stage
from ..pairwise.dask.chunks import starts_of
from ..paths import at_once
from .job import Unit
from .workers import code_version

Result = TypeVar("Result")
Mail = list[list[tuple[Path, Slip]]]  # For each inbox.
_Place = tuple[str, int]  # A stage, and the number of its unit.


class Pieces(NamedTuple):
    """Arrays of the same rows, and how they are cut for filing."""

    arrays: Sequence[MaybeLazy] = ()
    sizes: Sequence[int] = ()
    resumed_at: Collection[int] = ()  # Rows where a piece is best read just after the one before it.


def _with_mail(work: Callable[..., Result], number: int, mail: Mail) -> Result:
    return work(number, *((read_parcel(*found) for found in inbox) for inbox in mail))


def _post_to(path: Path, work: Callable[..., Post], *arguments: object) -> dict[str, Slip]:
    slips = write_parcels(path, work(*arguments))
    save_slips(path, slips)
    return slips


class Exchange:
    def __init__(self, search: BySpace, references: Pieces, queries: Pieces, scratch: Path) -> None:
        self._search = search
        self._pieces = {FILE_REFERENCES: references, FILE_QUERIES: queries}
        self._stages = search.stages(len(references.sizes), len(queries.sizes))
        plan = (
            code_version(),
            *(own.tolist() for own in (*search.walls, search.block_edges)),
            references.sizes,
        )
        self.folder = scratch / hashlib.sha256(pickle.dumps((plan, queries.sizes))).hexdigest()[:16]
        self._delivered: dict[tuple[str, str], dict[int, Slip]] = defaultdict(dict)
        self._done: set[_Place] = set()
        self._waiting: list[tuple[Stage, int]] = []
        self._n_live = 0
        self.n_units = sum(stage.n_units for stage in self._stages)

    def resume(self) -> None:
        """Scratch of another plan is removed, and a damaged file is written again."""
        if self.folder.parent.exists():
            for other in {*self.folder.parent.iterdir()} - {self.folder}:
                remove_folder(other)
        if self.folder.exists():
            for draft in self.folder.glob("*.partial"):
                draft.unlink()
            places = [(stage.name, number) for stage in self._stages for number in range(stage.n_units)]
            for place, slips in zip(places, at_once(intact_slips, map(self._path, places)), strict=True):
                if slips is not None:
                    self._deliver(place, slips)

    @property
    def n_done(self) -> int:
        return len(self._done)

    @property
    def stage(self) -> str | None:
        """The first that has work left."""
        unfinished = (stage.name for stage in self._stages if self._missing(stage))
        return None if self.n_done == self.n_units else next(unfinished)

    def _missing(self, stage: Stage) -> list[int]:
        return [number for number in range(stage.n_units) if (stage.name, number) not in self._done]

    def _path(self, place: _Place) -> Path:
        return self.folder / f"{place[0]}-{place[1]}.parcels"

    def _deliver(self, place: _Place, slips: dict[str, Slip]) -> None:
        self._done.add(place)
        for address, slip in slips.items():
            self._delivered[place[0], address][place[1]] = slip

    def _record(self, place: _Place, slips: dict[str, Slip]) -> None:
        self._n_live -= 1
        self._deliver(place, slips)

    def _mail(self, inboxes: Sequence[Inbox], number: int) -> Mail:
        return [
            [
                (self._path((inbox.sender, sender)), slip)
                for sender, slip in sorted(self._delivered[inbox.sender, inbox.address(number)].items())
            ]
            for inbox in inboxes
        ]

    def _work(self, stage: Stage, number: int) -> object:
        """None if it must wait for the piece before it."""
        post = partial(_post_to, self._path((stage.name, number)))
        if stage.name not in self._pieces:
            return partial(post, _with_mail, stage.work, number, self._mail(stage.inboxes, number))
        arrays, sizes, resumed_at = self._pieces[stage.name]
        start = starts_of(sizes)[number]
        if start in resumed_at and number and (stage.name, number - 1) not in self._done:
            return None
        import dask

        blocks = (array[start : start + sizes[number]] for array in arrays)
        return dask.delayed(partial(post, stage.work, start), name=stage.name)(*blocks)

    def next_unit(self) -> Unit | None:
        """A stage starts when the one before it has ended."""
        if not (self._waiting or self._n_live):
            stages = ([(stage, number) for number in self._missing(stage)] for stage in self._stages)
            self._waiting = next(filter(None, stages), [])
        for at, (stage, number) in enumerate(self._waiting):
            if (work := self._work(stage, number)) is not None:
                del self._waiting[at]
                self._n_live += 1
                label = f"{self._search.reduction.name}_{stage.name}"
                return Unit(label, work, partial(self._record, (stage.name, number)))
        return None

    def gathering(self, block: int) -> Callable[[], Arrays]:
        """Once every stage has ended."""
        return partial(_with_mail, self._search.gather, block, self._mail(self._search.result_inboxes, block))
