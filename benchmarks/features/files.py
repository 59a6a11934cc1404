"""A case's files, and reading them as a user of PyArrow or pandas would."""

import sqlite3
from contextlib import closing

import numpy as np

from .inputs import LABELLED, Inputs


def table_path(case, inputs):
    return inputs.folder / f"points.{case.file}"


def _write_text(table, path, case):
    from pyarrow import csv

    csv.write_csv(table, path)
    if case.file == "comma.csv":
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def _write(table, path, case):
    """Each format by the library that people most often write it with."""
    match case.file:
        case "csv" | "comma.csv":
            _write_text(table, path, case)
        case "sqlite":
            with closing(sqlite3.connect(path)) as database:
                table.to_pandas().to_sql("points", database, index=False)
        case "sav":
            from pyreadstat import write_sav

            write_sav(table.to_pandas(), path)
        case "delta":
            from deltalake import write_deltalake

            write_deltalake(path, table)
        case "jsonl":
            table.to_pandas().to_json(path, orient="records", lines=True)
        case "xlsx":
            table.to_pandas().to_excel(path, index=False)
        case "dta":
            table.to_pandas().to_stata(path, write_index=False)
        case _:
            getattr(table.to_pandas(), f"to_{case.file}")(path)


def write_files(case, inputs):
    import pyarrow as pa

    path, points, labels = table_path(case, inputs), inputs.points, inputs.labels
    np.save(inputs.folder / "labels.npy", labels)
    if case.n_queries:
        np.save(inputs.folder / "queries.npy", inputs.queries)
    if case.file == "npy":
        np.save(path, points)
        return
    if case.n_picks:  # The queries are the pool.
        points, labels = np.vstack([points, inputs.queries]), [*labels, *[None] * case.n_queries]
    _write(pa.table({f"x{i}": column for i, column in enumerate(points.T)} | {"label": labels}), path, case)


def read_with_arrow(case, path):
    if case.file == "parquet":
        from pyarrow import parquet

        table = parquet.ParquetFile(path).read()
    elif case.file == "feather":
        from pyarrow import feather

        table = feather.read_table(path)
    elif case.file == "jsonl":
        from pyarrow import json

        table = json.read_json(path)
    elif case.file == "delta":
        from deltalake import DeltaTable

        table = DeltaTable(path).to_pyarrow_table()
    else:
        from pyarrow import csv

        delimiter, decimal = ";," if case.file == "comma.csv" else ",."
        types = {f"x{i}": "float64" for i in range(case.n_features)} | {"label": "int64"}
        table = csv.read_csv(
            path,
            csv.ReadOptions(block_size=max(2**20, 2**12 * case.n_features)),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=types, decimal_point=decimal),
        )
    # Through DLPack, because to_numpy would import pandas.
    columns = [[np.from_dlpack(chunk) for chunk in column.chunks] for column in table.columns]
    points = np.empty((case.n_features, len(table)))
    for row, chunks in zip(points, columns, strict=False):
        np.concatenate(chunks, out=row)
    return points.T, np.concatenate(columns[-1])


def read_with_pandas(case, path):
    import pandas as pd

    if case.file == "parquet":
        frame = pd.read_parquet(path)
    elif case.file in ("dta", "sav"):
        frame = (pd.read_stata if case.file == "dta" else pd.read_spss)(path)
    elif case.file == "xlsx":
        frame = pd.read_excel(path, engine="calamine")
    else:
        frame = pd.read_csv(path, **{"sep": ";", "decimal": ","} if case.file == "comma.csv" else {})
    return frame.iloc[:, :-1].to_numpy(), frame["label"].to_numpy()


def read_with_calamine(case, path):
    from python_calamine import CalamineWorkbook

    cells = np.array(CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1:], float)
    return cells[:, :-1], cells[:, -1].astype(int)


def read_with_sqlite(case, path):
    with closing(sqlite3.connect(path)) as database:
        cells = np.array(database.execute("select * from points").fetchall())
    return cells[:, :-1], cells[:, -1].astype(int)


def readers(case):
    """The fastest comes first."""
    arrow, pandas = {"PyArrow": read_with_arrow}, {"pandas": read_with_pandas}
    if case.job == "answer" or case.file in ("dta", "sav"):
        return pandas
    if case.file == "xlsx":
        return {"calamine": read_with_calamine} | pandas
    if case.file == "sqlite":
        return {"sqlite3": read_with_sqlite}
    return arrow if case.file in ("feather", "jsonl", "delta") else arrow | pandas


def read_inputs(case, folder):
    inputs = Inputs(None, None, np.load(folder / "queries.npy") if case.n_queries else None, folder)
    if case.job == "study":
        return inputs
    if case.file == "npy":
        labels = np.load(folder / "labels.npy") if case.job in LABELLED else None
        return inputs._replace(points=np.load(table_path(case, inputs)), labels=labels)
    points, labels = next(iter(readers(case).values()))(case, table_path(case, inputs))
    return inputs._replace(points=np.ascontiguousarray(points[: case.n_rows]), labels=labels[: case.n_rows])
