"""Feather and Arrow IPC files, and the Arrow streams that Hugging Face saves."""

from pathlib import Path

import pyarrow as pa

from ...paths import read_at_once
from .source import Loaded

SUFFIXES = (".feather", ".ftr", ".arrow", ".arrows", ".ipc")
_FILE_MARKS = (b"ARROW1", b"FEA1")  # A stream has none, and goes by the same extensions.


def open_arrow(path: Path) -> Loaded:
    from pyarrow import feather

    content = read_at_once(path)
    if content.startswith(_FILE_MARKS):
        table = feather.read_table(pa.BufferReader(content))
    else:
        table = pa.ipc.open_stream(content).read_all()
    table.validate(full=True)  # Arrow uses these buffers as they are, and a damaged offset would crash it.
    return Loaded.from_arrow(table)
