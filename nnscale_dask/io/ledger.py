"""The per-unit sums of a study, kept in memory and, given a store, in its `units` group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..schema import SUMS
from .store import Store

_GROUP, _ARRAY = "units", "units/sums"
_PAGE = 128  # Units per chunk. Only the driver writes, so units can share one.


class Ledger:
    def __init__(self, n_sums: int, store: Store | None = None) -> None:
        self._n_sums = n_sums
        self._pages: dict[tuple[str, int, int], NDArray[np.float64]] = {}
        self._array: Any = store and store.array(_ARRAY)
        keys = store.group_attributes(_GROUP)["cells"] if store else ()
        self._rows = {key: row for row, key in enumerate(keys)}

    @staticmethod
    def lay_out(store: Store, keys: Sequence[str], n_slots: int, sum_names: Sequence[str]) -> None:
        """Make room for these cells. Known ones keep their row, so growing moves nothing."""
        store.set_attributes({"streams": ["pilot", "main"], "sums": list(sum_names)}, _GROUP)
        keys = list(dict.fromkeys([*store.group_attributes(_GROUP).get("cells", ()), *keys]))
        shape = len(keys), 2, -(-n_slots // _PAGE) * _PAGE, len(sum_names)
        store.require_array(_ARRAY, SUMS, shape, (1, 1, _PAGE, len(sum_names)))
        store.set_attributes({"cells": keys}, _GROUP)

    def _region(self, key: str, stream: int, slot: int) -> tuple[int, int, slice]:
        start = slot - slot % _PAGE
        return self._rows[key], stream, slice(start, start + _PAGE)

    def _page(self, key: str, stream: int, slot: int) -> NDArray[np.float64]:
        name = key, stream, slot // _PAGE
        if name not in self._pages:
            self._pages[name] = np.full((_PAGE, self._n_sums), np.nan)
            if self._array is not None:
                self._pages[name][:] = self._array[self._region(key, stream, slot)]
        return self._pages[name]

    def read(self, key: str, stream: int, slot: int) -> NDArray[np.float64]:
        return self._page(key, stream, slot)[slot % _PAGE].copy()

    def write(self, key: str, stream: int, slot: int, sums: NDArray[np.float64]) -> None:
        page = self._page(key, stream, slot)
        page[slot % _PAGE] = sums
        if self._array is not None:
            self._array[self._region(key, stream, slot)] = page
