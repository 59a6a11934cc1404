"""One table of a SQLite database, which is opened read-only."""

import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from ...findings.reading import ChosenTable
from ...paths import is_remote, read_at_once
from .several import choose_table
from .source import Column, Kind, Loaded, Role, check_size, kind_of

SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3")
# Views, virtual tables and computed columns are programs, and so are never read.
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'"
_STORED_COLUMNS = "SELECT name, pk FROM pragma_table_xinfo(?) WHERE hidden IN (0, 3)"


def _connect(path: Path) -> sqlite3.Connection:
    if not is_remote(path):
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection = sqlite3.connect(":memory:")
    connection.deserialize(read_at_once(path))
    return connection


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(name: str, cells: Sequence[object], role: Role | None) -> tuple[Column, pa.Array]:
    """Each cell has a type of its own. A mixture, such as numbers and empty text, is read as a CSV's column is."""
    try:
        array = pa.array(cells)
    except pa.ArrowException:
        spelt = pa.array([None if cell is None else str(cell) for cell in cells])
        return Column(name, Kind.TEXT, role, is_spelt=True), spelt
    return Column(name, kind_of(array.type), role), array


def _read(database: sqlite3.Connection, wanted: str | None) -> Loaded:
    def shape(table: str) -> tuple[int, int]:
        (n_rows,) = database.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()
        return n_rows, len(database.execute(_STORED_COLUMNS, [table]).fetchall())

    tables = [name for (name,) in database.execute(_TABLES)]
    table = choose_table(tables, wanted, lambda table: math.prod(shape(table)), "table")
    check_size(*shape(table))
    is_key = dict(database.execute(_STORED_COLUMNS, [table]))
    keys = [name for name in is_key if is_key[name]]
    # Through an index, the rows would come in its order.
    rows = database.execute(f"SELECT {', '.join(map(_quoted, is_key))} FROM {_quoted(table)} NOT INDEXED")
    described = [
        _column(name, cells, Role.INDEX if [name] == keys else None)
        for name, cells in zip(is_key, zip(*rows, strict=True), strict=False)
    ]
    columns = [column for column, _ in described]
    if all(column.kind is Kind.TEXT for column in columns):  # As SQLite's own import of a CSV leaves them.
        columns = [column._replace(is_spelt=True) for column in columns]
    findings = [ChosenTable(name=table, names=tables)] if len(tables) > 1 and wanted is None else []
    return Loaded(columns, [pa.chunked_array([array]) for _, array in described], findings)


def open_sqlite(path: Path, wanted: str | None) -> Loaded:
    try:
        with closing(_connect(path)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            (page_bytes,) = database.execute("PRAGMA page_size").fetchone()
            source = _read(database, wanted)
    except sqlite3.Error as error:
        raise ValueError(f"it is not a readable SQLite database ({error}). Save it again") from None
    if path.stat().st_size % page_bytes:  # SQLite would fill the rest of the last page with zeros.
        raise ValueError("it is cut short. Save it again")
    return source
