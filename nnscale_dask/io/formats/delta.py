"""A Delta Lake table. Its folder keeps deleted and replaced rows too, and only its log tells which are current."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import compute

from ...paths import is_remote
from .extras import library
from .parquet import Parquet, Parts
from .source import Loaded, Source

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"


def _current_files(table: "DeltaTable") -> pa.Table:
    """They come in the order written."""
    files = pa.table(table.get_add_actions(flatten=True))
    if compute.any(compute.match_substring_regex(files["path"], r"^/|:/|(^|/)\.\./")).as_py():
        raise ValueError(
            "its log names files outside its folder, as a shallow clone's does. Read the original"
        )
    return files.sort_by([("modification_time", "ascending"), ("path", "ascending")])


def _has_plain_files(table: "DeltaTable") -> bool:
    """Whether each current file is good as it stands, with all its rows and under its own column names."""
    protocol = table.protocol()
    features = set(protocol.reader_features or ()) - {"timestampNtz"}
    return protocol.min_reader_version != 2 and not features  # Version 2 is that of renamed columns.


def _open(path: Path, table: "DeltaTable") -> Source:
    files = _current_files(table)
    if not len(files):
        raise ValueError("it has no rows of data")
    if _has_plain_files(table):
        paths = [path / unquote(name) for name in files["path"].to_pylist()]
        partitions = {key: files[f"partition.{key}"] for key in table.metadata().partition_columns}
        return Parquet(Parts(paths, partitions, pa.schema(table.schema().to_arrow())))
    if is_remote(path):
        raise ValueError(
            "it has deletion vectors or renamed columns, which are read only from a disk. Copy it"
        )
    # In one partition, the rows come in the same order every time.
    rows = table.scan(session_config={"datafusion.execution.target_partitions": 1})
    return Loaded.from_arrow(pa.table(rows))


def open_delta(path: Path) -> Source:
    deltalake = library("deltalake", "delta")
    with tempfile.TemporaryDirectory() as folder:
        if is_remote(path):  # So that S3 is reached by one client, with one set of keys.
            path.fs.get(f"{path.path}/{LOG}/", f"{folder}/{LOG}/", recursive=True)  # type: ignore[attr-defined]
        try:
            return _open(path, deltalake.DeltaTable(folder if is_remote(path) else path))
        except deltalake.exceptions.DeltaError as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"it is not a readable Delta table ({cause}). Save it again") from None
