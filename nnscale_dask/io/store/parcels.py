"""Scratch files of arrays, which one unit writes and others read in part."""

import json
import shutil
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...paths import is_remote, make_folder, open_for_ranges, read_at_once

Parcel = tuple[NDArray[Any], ...]
_SPARE = 1.2  # The need is an estimate.


class Slip(NamedTuple):
    """Where a parcel lies in its file."""

    offset: int
    checksum: int
    layouts: list[tuple[str, list[int]]]  # Each array's dtype and shape.


def check_room(folder: Path, n_bytes: int, remedy: str) -> None:
    if not is_remote(folder) and (free := shutil.disk_usage(folder).free) < _SPARE * n_bytes:
        raise ValueError(
            f"This needs about {_SPARE * n_bytes / 1e9:.3g} GB in {folder}, "
            f"which has {free / 1e9:.3g} GB free. {remedy}."
        )


def _bytes_of(array: NDArray[np.generic]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def write_parcels(path: Path, post: Iterable[tuple[str, Parcel]]) -> dict[str, Slip]:
    """By address. The file appears whole, also if two workers write it at once."""
    make_folder(path.parent)
    draft = path if is_remote(path) else path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    slips = {}
    with draft.open("wb") as file:
        for address, parcel in post:
            offset, checksum = file.tell(), 0
            for array in parcel:
                content = _bytes_of(np.ascontiguousarray(array)).data
                checksum = zlib.crc32(content, checksum)
                file.write(content)
            slips[address] = Slip(
                offset, checksum, [(array.dtype.str, list(array.shape)) for array in parcel]
            )
    if draft is not path:
        draft.replace(path)
    return slips


def read_parcel(path: Path, slip: Slip) -> Parcel:
    parcel, checksum = tuple(np.empty(shape, dtype) for dtype, shape in slip.layouts), 0
    with open_for_ranges(path) as file:
        file.seek(slip.offset)
        for content in map(_bytes_of, parcel):
            file.readinto(content.data)  # type: ignore[attr-defined]
            checksum = zlib.crc32(content.data, checksum)
    if checksum != slip.checksum:
        raise OSError(f"The scratch file {path} is damaged")
    return parcel


def save_slips(path: Path, slips: dict[str, Slip]) -> None:
    path.with_suffix(".json").write_text(json.dumps(slips))


def intact_slips(path: Path) -> dict[str, Slip] | None:
    """None unless the file and its saved slips are both there, and agree."""
    with suppress(OSError, ValueError):
        listed = json.loads(read_at_once(path.with_suffix(".json")))
        slips = {address: Slip(*slip) for address, slip in listed.items()}
        for slip in slips.values():
            read_parcel(path, slip)
        return slips
    return None


def remove_folder(folder: Path) -> None:
    if is_remote(folder):
        from ...s3 import file_system

        with suppress(FileNotFoundError):
            file_system().rm(str(folder), recursive=True)
    else:  # On exFAT, macOS adds and removes a ._NAME file beside each of ours.
        shutil.rmtree(folder, ignore_errors=True)
