"""The per-unit sums of a study, kept in memory and, given a store, in its `units` group."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...paths import at_once
from ...schema import SUMS
from .zarr_store import Store, read_intact

_GROUP, _ARRAY = "units", "units/sums"
_PAGE = 32  # Units per chunk. Only the driver writes, so units can share one.
_LONGEST_PAGE = 128  # That of format 1.
_Page = tuple[str, int, int]  # A cell's key, a stream, and the page's number.


class Ledger:
    def __init__(self, n_sums: int, store: Store | None = None) -> None:
        self._n_sums = n_sums
        self._pages: dict[_Page, NDArray[np.float64]] = {}
        self._unsaved: set[_Page] = set()
        self._array = store.array(_ARRAY) if store else None
        self._page_units = _PAGE if self._array is None else self._array.chunks[2]
        keys = store.group_attributes(_GROUP)["cells"] if store else ()
        self._rows = {key: row for row, key in enumerate(keys)}
        at_once(self._page, [(key, stream, 0) for key in keys for stream in range(2)])

    @staticmethod
    def lay_out(
        store: Store, keys: Sequence[str], streams: Sequence[str], n_slots: int, sum_names: Sequence[str]
    ) -> None:
        """Make room for these cells. Known ones keep their row, so growing moves nothing.

        A ledger of format 1 gains streams and sums in the same way. Its units' new sums stay unknown.
        """
        store.set_attributes({"streams": list(streams), "sums": list(sum_names)}, _GROUP)
        keys = list(dict.fromkeys([*store.group_attributes(_GROUP).get("cells", ()), *keys]))
        shape = len(keys), len(streams), -(-n_slots // _LONGEST_PAGE) * _LONGEST_PAGE, len(sum_names)
        store.require_array(_ARRAY, SUMS, shape, (1, 1, _PAGE, len(sum_names)))
        store.set_attributes({"cells": keys}, _GROUP)

    @staticmethod
    def count_cells(store: Store) -> int:
        return len(store.group_attributes(_GROUP)["cells"])

    def _region(self, name: _Page) -> tuple[int, int, slice]:
        key, stream, number = name
        return self._rows[key], stream, slice(number * self._page_units, (number + 1) * self._page_units)

    def _page(self, name: _Page) -> NDArray[np.float64]:
        """A torn page reads as empty, so its units are computed again."""
        if name not in self._pages:
            stored = None if self._array is None else read_intact(self._array, self._region(name))
            self._pages[name] = (
                np.full((self._page_units, self._n_sums), np.nan) if stored is None else stored.copy()
            )
        return self._pages[name]

    def read(self, key: str, stream: int, slot: int) -> NDArray[np.float64]:
        return self._page((key, stream, slot // self._page_units))[slot % self._page_units].copy()

    def write(self, key: str, stream: int, slot: int, sums: NDArray[np.float64]) -> None:
        name = key, stream, slot // self._page_units
        self._page(name)[slot % self._page_units] = sums
        self._unsaved.add(name)

    def _save_page(self, name: _Page) -> None:
        assert self._array is not None, "only a ledger with a store is saved"
        self._array[self._region(name)] = self._pages[name]

    def save(self) -> None:
        at_once(self._save_page, self._unsaved)
        self._unsaved.clear()
