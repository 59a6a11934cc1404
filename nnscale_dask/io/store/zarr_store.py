"""A Zarr store that one job owns: created whole or not at all, and never over other data."""

from __future__ import annotations

import json
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.codecs import ZstdCodec

from ...paths import (
    Item,
    Location,
    as_path,
    as_remote,
    at_once,
    for_zarr,
    is_remote,
    reaching,
    read_at_once,
    remove_file,
)
from ...schema import FORMAT_VERSION, Variable
from .lease import Lease, Writer, writers

if TYPE_CHECKING:
    import xarray as xr
    from zarr.core.indexing import BasicSelection

Attributes = dict[str, Any]  # As read from JSON.
_Mode = Literal["r", "r+", "a"]
_CHECKED = ZstdCodec(level=1, checksum=True)
_TORN = RuntimeError, ValueError  # What decoding a damaged chunk raises.
_ROOT, _UPLOADING = "zarr.json", "uploading"


def read_intact(array: zarr.Array, region: BasicSelection) -> Any:
    """None if a chunk is torn, as a power cut may leave it."""
    try:
        return array[region]
    except _TORN:
        return None


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        # A killed writer leaves a temporary file, and some S3 servers list an emptied folder.
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        # Between changing the attributes and consolidating, there is none.
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        yield


class Store:
    def __init__(self, location: Location) -> None:
        self.path = as_path(location)

    def __str__(self) -> str:
        return str(self.path)

    def beside(self, suffix: str) -> Path:
        """Where a figure or page of this store goes: paper.zarr.png, which no file of a user's is named."""
        return self.path.with_name(f"{self.path.name.removesuffix('.zarr')}.zarr{suffix}")

    def _sibling(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def attributes(self) -> Attributes | None:
        """None if nothing is there yet. Anything but a store of ours is refused."""
        with reaching(self.path, "read"):
            try:
                root = read_at_once(self.path / _ROOT)
            except (FileNotFoundError, NotADirectoryError):
                if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
                    return None
                root = b"{}"
        try:
            attributes = json.loads(root)["attributes"]
            version, _ = int(attributes["format_version"]), attributes["kind"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(
                f"{self} holds other data, or its {_ROOT} is damaged. It is left as it is: choose another path."
            ) from None
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self} has store format {version}, and this release knows format {FORMAT_VERSION}. "
                "Upgrade nnscale-dask."
            )
        return None if attributes.get("status") == _UPLOADING else dict(attributes)

    def lock(self, resources: ExitStack) -> Lease:
        """Be the only writer until `resources` closes."""
        self.attributes()
        with reaching(self.path, "write"):
            return resources.enter_context(Lease(self._sibling("writer"), str(self)))

    def writers(self) -> list[Writer]:
        """Who is writing it, or last left it unfinished."""
        with reaching(self.path, "read"):
            return writers(self._sibling("writer"))

    def create(self, lay_out: Callable[[Store], None]) -> None:
        """Have `lay_out` fill a new store elsewhere, then move it into place."""
        with ExitStack() as stack:
            remote = is_remote(self.path)
            draft = Store(
                stack.enter_context(tempfile.TemporaryDirectory()) if remote else self._sibling("draft")
            )
            shutil.rmtree(draft.path, ignore_errors=True)
            lay_out(draft)
            draft.consolidate()
            if remote:
                self._upload(draft.path)
            else:
                with suppress(FileNotFoundError):  # Windows renames over no folder, even an empty one.
                    self.path.rmdir()
                draft.path.replace(self.path)

    def _upload(self, draft: Path) -> None:
        """S3 cannot rename, so the root first says that the store is ours but not yet there."""
        storage, root = as_remote(self.path).fs, draft / _ROOT
        mark = {"format_version": FORMAT_VERSION, "kind": "", "status": _UPLOADING}
        (self.path / _ROOT).write_text(json.dumps({"attributes": mark}))
        found = {f"s3://{key}" for key in storage.find(str(self))}
        at_once(storage.rm_file, found - {f"{self}/", f"{self}/{_ROOT}"})
        files = [file for file in draft.rglob("*") if file.is_file() and file != root]
        storage.pipe({f"{self}/{file.relative_to(draft).as_posix()}": file.read_bytes() for file in files})
        (self.path / _ROOT).write_bytes(root.read_bytes())

    def try_writing(self, array: str) -> None:
        """Inside an array's folder, where no reader would notice a leftover."""
        self.array(array)
        probe = self.path / array / f".probe-{uuid.uuid4().hex}"
        probe.write_bytes(b"probe")
        remove_file(probe)

    def _group(self, mode: _Mode = "r+", path: str | None = None) -> zarr.Group:
        return zarr.open_group(
            for_zarr(self.path), mode=mode, path=path, use_consolidated=False, zarr_format=3
        )

    def set_status(self, status: str, **attributes: object) -> None:
        self.set_attributes({"status": status, **attributes})
        self.consolidate()

    def set_attributes(self, attributes: Attributes, group: str | None = None) -> None:
        self._group("a", group).attrs.update(attributes)

    def group_attributes(self, group: str) -> Attributes:
        with self._trusting_metadata(group):
            return dict(self._group("r", group).attrs)

    @contextmanager
    def _trusting_metadata(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, FileNotFoundError):
            raise ValueError(
                f"{self} has lost the {_ROOT} of {name}, and cannot be mended. Delete it, or choose another path."
            ) from None

    @_quietly()
    def replace_variables(self, dataset: xr.Dataset) -> None:
        """Lay out small root variables afresh. `consolidate` makes them visible."""
        self.remove(map(str, dataset.variables))
        root = self._group("a")
        encoding = {
            name: {"compressors": _CHECKED, "chunks": dataset[name].shape} for name in dataset.variables
        }
        dataset.assign_attrs(root.attrs).to_zarr(
            for_zarr(self.path), mode="a", consolidated=False, encoding=encoding
        )

    def remove(self, names: Iterable[str]) -> None:
        root = self._group("a")
        for name in names:
            if name in root:
                del root[name]

    def write_values(self, dataset: xr.Dataset, names: Iterable[str]) -> None:
        at_once(lambda name: self.array(name).set_basic_selection(..., dataset[name].values), names)

    def require_array(
        self,
        name: str,
        variable: Variable,
        shape: Sequence[int],
        chunks: Sequence[int],
        dtype: DTypeLike = float,
    ) -> None:
        """An array that reads as the variable's blank until written. If it exists, it is resized."""
        root = self._group("a")
        if name in root:
            self.array(name).resize(tuple(shape))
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

    def array(self, name: str, mode: _Mode = "r+") -> Any:
        with self._trusting_metadata(name):
            return zarr.open_array(for_zarr(self.path), path=name, mode=mode, zarr_format=3)

    def require_labels(self, name: str, long_name: str, labels: NDArray[np.generic]) -> None:
        """A dimension's coordinate. It is written again if it is torn or lost."""
        is_text = labels.dtype.kind in "OUT"
        variable = Variable((name,), long_name, None)
        self.require_array(name, variable, labels.shape, labels.shape, str if is_text else labels.dtype)
        stored = read_intact(self.array(name), ...)
        if stored is None or stored.tolist() != labels.tolist():
            self.array(name)[...] = labels

    def holds(self, dataset: xr.Dataset, names: Iterable[Hashable]) -> bool:
        """Whether these variables are stored as given, and so neither torn nor lost."""

        def is_stored(name: str) -> bool:
            given, stored = dataset[name].variable, read_intact(self.array(name), ...)
            return stored is not None and given.equals(given.copy(data=stored.astype(given.dtype)))

        return all(at_once(is_stored, map(str, names)))

    @_quietly()
    def consolidate(self) -> None:
        zarr.consolidate_metadata(for_zarr(self.path))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _TORN as error:
            raise ValueError(
                f"{self} has a damaged chunk. Repeat the command that wrote it, which mends it."
            ) from error

    def reading_each(self, pieces: Iterable[Item]) -> Iterator[Item]:
        """For what is made from its chunks lazily."""
        with self._reading():
            yield from pieces

    def open(self) -> xr.Dataset:
        """The root group, lazily."""
        import xarray as xr

        if self.attributes() is None:
            raise ValueError(f"There is no store at {self}. Check the path.")
        with reaching(self.path, "read"), self._reading(), _quietly():
            return xr.open_zarr(for_zarr(self.path), chunks=None)

    def load(self) -> xr.Dataset:
        dataset = self.open()
        with reaching(self.path, "read"), self._reading():
            return dataset.load()
