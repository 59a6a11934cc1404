"""A case's arrays and files, and reading those files as a user of PyArrow or pandas would."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

LABELLED = ("vote", "window_vote", "pnn", "edit", "condense", "quantize")


class Inputs(NamedTuple):
    points: np.ndarray | None
    labels: np.ndarray | None
    queries: np.ndarray | None
    folder: Path
    truth: np.ndarray | None = None  # The queries' labels, for checks only.


def make_inputs(case, folder):
    """Overlapping classes with heavy tails, correlated features and unequal scales; or small counts."""
    rng, count = np.random.default_rng([7919, case.n_features]), case.n_rows + case.n_queries
    n_hidden = min(case.n_features, 30)
    centres = rng.normal(0, 4 / n_hidden**0.5, (case.n_classes, n_hidden))
    mixing = np.linalg.qr(rng.normal(size=(case.n_features, n_hidden)))[0] * rng.uniform(0.6, 1.5, n_hidden)
    shares = rng.uniform(1, 3, case.n_classes)
    labels = rng.choice(case.n_classes, count, p=shares / shares.sum())
    if case.kind == "counts":
        points = rng.poisson(0.6 * np.exp(0.4 * centres)[labels])
    else:
        points = (centres[labels] + rng.gumbel(size=(count, n_hidden))) @ mixing.T
        if case.n_features > n_hidden:
            points += rng.uniform(-0.3, 0.3, points.shape)
        points = points.astype(np.float32) if case.kind == "float32" else points.round(6)
    rows, rest = slice(case.n_rows), slice(case.n_rows, None)
    return Inputs(points[rows], labels[rows], points[rest] if case.n_queries else None, folder, labels[rest])


def table_path(case, inputs):
    return inputs.folder / f"points.{case.file}"


def write_files(case, inputs):
    import pyarrow as pa
    from pyarrow import csv, parquet

    path = table_path(case, inputs)
    np.save(inputs.folder / "labels.npy", inputs.labels)
    if case.n_queries:
        np.save(inputs.folder / "queries.npy", inputs.queries)
    if case.file == "npy":
        np.save(path, inputs.points)
        return
    table = pa.table({f"x{i}": column for i, column in enumerate(inputs.points.T)} | {"label": inputs.labels})
    if case.file == "parquet":
        parquet.write_table(table, path)
    elif case.file == "xlsx":
        table.to_pandas().to_excel(path, index=False)
    else:
        csv.write_csv(table, path)
        if case.file == "comma.csv":
            path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def read_with_arrow(case, path):
    if case.file == "parquet":
        from pyarrow import parquet

        table = parquet.ParquetFile(path).read()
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
    elif case.file == "xlsx":
        frame = pd.read_excel(path, engine="calamine")
    else:
        frame = pd.read_csv(path, **{"sep": ";", "decimal": ","} if case.file == "comma.csv" else {})
    return frame.iloc[:, :-1].to_numpy(float), frame["label"].to_numpy()


def read_with_calamine(case, path):
    from python_calamine import CalamineWorkbook

    cells = np.array(CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1:], float)
    return cells[:, :-1], cells[:, -1].astype(int)


def readers(case):
    """The fastest comes first."""
    fastest = {"calamine": read_with_calamine} if case.file == "xlsx" else {"PyArrow": read_with_arrow}
    return fastest | {"pandas": read_with_pandas}


def read_inputs(case, folder):
    inputs = Inputs(None, None, np.load(folder / "queries.npy") if case.n_queries else None, folder)
    if case.job == "study":
        return inputs
    if case.file == "npy":
        labels = np.load(folder / "labels.npy") if case.job in LABELLED else None
        return inputs._replace(points=np.load(table_path(case, inputs)), labels=labels)
    points, labels = next(iter(readers(case).values()))(case, table_path(case, inputs))
    return inputs._replace(points=np.ascontiguousarray(points), labels=labels)
