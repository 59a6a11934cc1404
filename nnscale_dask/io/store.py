"""A Zarr store that one job owns: created whole or not at all, and never over other data."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import filelock
import xarray as xr
import zarr
from zarr.codecs import ZstdCodec

from ..schema import FORMAT_VERSION, Variable

Location = str | PathLike[str]
_CHECKED = ZstdCodec(level=1, checksum=True)  # A torn chunk then fails loudly.


class Store:
    def __init__(self, location: Location) -> None:
        text = str(location)
        # Through a file:// URL Zarr would write in place, and a kill could tear a chunk.
        if text.startswith("file://"):
            text = unquote(urlsplit(text).path)
        elif "://" in text:
            raise ValueError(f"A store must be a path on a local or shared disk, but got {text}.")
        self.path = Path(text).expanduser().resolve()

    def __str__(self) -> str:
        return str(self.path)

    def beside(self, suffix: str) -> Path:
        """Where a figure or page of this store goes: paper.zarr.png, which no file of a user's is named."""
        return self.path.with_name(self.path.name + suffix)

    def _sibling(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def attributes(self) -> dict[str, Any] | None:
        """None if nothing is there yet. Anything but a store of ours is refused."""
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            return None
        try:
            attributes = json.loads((self.path / "zarr.json").read_bytes())["attributes"]
            version, _ = int(attributes["format_version"]), attributes["kind"]
        except (OSError, ValueError, KeyError, TypeError):
            raise ValueError(
                f"{self} holds other data, which is left as it is. Choose another path."
            ) from None
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self} has store format {version}, and this release knows format {FORMAT_VERSION}. "
                "Upgrade nnscale-dask."
            )
        return dict(attributes)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock when its process dies."""
        try:
            self.attributes()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._sibling("lock"), thread_local=False)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"Another run is writing {self}. Wait for it, or choose another path.") from None
        except OSError as error:
            raise ValueError(f"Cannot write {self}: {error.strerror}. Choose another path.") from None
        try:
            yield
        finally:
            lock.release()

    def create(self, lay_out: Callable[["Store"], None]) -> None:
        """Have `lay_out` fill a new store beside this one, then move it into place."""
        draft = Store(self._sibling("draft"))
        shutil.rmtree(draft.path, ignore_errors=True)
        lay_out(draft)
        draft.consolidate()
        draft.path.replace(self.path)

    def _group(self, mode: Any = "r+", path: str | None = None) -> zarr.Group:
        return zarr.open_group(self.path, mode=mode, path=path, use_consolidated=False, zarr_format=3)

    def set_attributes(self, attributes: dict[str, Any], group: str | None = None) -> None:
        self._group("a", group).attrs.update(attributes)

    def group_attributes(self, group: str) -> dict[str, Any]:
        return dict(self._group("r", group).attrs)

    def replace_variables(self, dataset: xr.Dataset) -> None:
        """Lay out small root variables afresh. `consolidate` makes them visible."""
        root = self._group("a")
        for name in dataset.variables:
            if str(name) in root:
                del root[str(name)]
        encoding = {
            name: {"compressors": _CHECKED, "chunks": dataset[name].shape} for name in dataset.variables
        }
        dataset.assign_attrs(root.attrs).to_zarr(self.path, mode="a", consolidated=False, encoding=encoding)

    def write_values(self, dataset: xr.Dataset, names: Iterable[str]) -> None:
        root = self._group()
        for name in names:
            self._array(root, name)[...] = dataset[name].values

    def require_array(
        self, name: str, variable: Variable, shape: Sequence[int], chunks: Sequence[int], dtype: Any = float
    ) -> None:
        """An array that reads as the variable's blank until written. If it exists, it is resized."""
        root = self._group("a")
        if name in root:
            self._array(root, name).resize(tuple(shape))
            return
        root.create_array(
            name,
            shape=tuple(shape),
            chunks=tuple(chunks),
            dtype=dtype,
            fill_value=variable.blank,
            compressors=_CHECKED,
            dimension_names=variable.dims,
            attributes={"long_name": variable.long_name},
        )

    @staticmethod
    def _array(group: zarr.Group, name: str) -> Any:
        return group[name]

    def array(self, name: str) -> Any:
        return self._array(self._group(), name)

    def consolidate(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self.path)

    def open(self) -> xr.Dataset:
        """The root group, lazily."""
        if self.attributes() is None:
            raise ValueError(f"There is no store at {self}. Check the path.")
        return xr.open_zarr(self.path, chunks=None)
