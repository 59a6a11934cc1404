"""nnscale report"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..display import note, say
from .running import Output, Place, print_json

if TYPE_CHECKING:
    import xarray as xr

    from nnscale_dask.io.store import Store


def error_rate(text: str) -> float:
    from nnscale_dask.analysis.forecast import check_error_rate

    try:
        return check_error_rate(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except ValueError:
        raise ValueError(f"--target-error must be a rate such as 0.05 or 5%, but got {text}.") from None


@contextmanager
def _writing(path: Path, remedy: str) -> Iterator[None]:
    from nnscale_dask.io.paths import is_remote, storage_faults

    try:
        with storage_faults():
            if not is_remote(path):  # On S3 that would try to create the bucket.
                path.parent.mkdir(parents=True, exist_ok=True)
            yield
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from None


def _write_page(path: Path, page: str, remedy: str) -> None:
    from nnscale_dask.report.page import SIGNATURE

    with _writing(path, remedy):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(512)
            if start and SIGNATURE.encode() not in start:
                raise ValueError(f"{path} is not an nnscale report, and is left as it is. {remedy}")
        path.write_bytes(page.encode())


def write_beside(store: "Store", result: "xr.Dataset", target_error: float | None = None) -> dict[str, str]:
    """Write the page and the figure of a finished result, and return where they are."""
    from nnscale_dask.report.curves import save_curves
    from nnscale_dask.report.page import render_page

    page, figure, picture = store.beside(".html"), store.beside(".png"), io.BytesIO()
    remedy = "The result is saved: free that path, and repeat the command."
    save_curves(result, picture)
    with _writing(figure, remedy):
        figure.write_bytes(picture.getvalue())
    _write_page(page, render_page(result, str(store), target_error), remedy)
    return {"report": str(page), "figure": str(figure)}


def report(
    store: Place,
    /,
    *,
    output: Output = None,
    target_error: str | None = None,
    csv: Place | None = None,
    json: bool = False,
) -> None:
    """Write a study or a table's curve, finished or not, as one offline HTML page.

    Parameters
    ----------
    store
        The Zarr store of simulate or curve.
    output
        The page. By default it goes beside the store. Only an earlier report is overwritten.
    target_error
        Say how many samples reach this error, such as 0.05 or 5%.
    csv
        Write the tables as CSV files in this folder, and a page only with -o. It takes any kind of store.
    json
        Print one JSON object.
    """
    from nnscale_dask.io.paths import as_path
    from nnscale_dask.io.store import Store
    from nnscale_dask.report.export import query_csv
    from nnscale_dask.report.page import build_report, check_kind

    wanted, source = None if target_error is None else error_rate(target_error), Store(store)
    stored, path, wants_page = source.open(), None, output is not None or csv is None
    tables: dict[str, Iterable[bytes]]
    if "query" in stored.dims and not wants_page:
        tables = {f"{source.path.name}.{stored.attrs['kind']}.csv": query_csv(stored)}
    else:
        check_kind(stored, str(source))  # Before loading, as other stores may not fit in memory.
        page, contents = build_report(source.load(), str(source), wanted)
        tables = {name: [content] for name, content in contents.items()}
        if wants_page:
            path = source.beside(".html") if output is None else as_path(output)
            _write_page(path, page, "Choose another path with -o.")
    files = {} if csv is None else {as_path(csv) / name: pieces for name, pieces in tables.items()}
    for file, pieces in files.items():
        with _writing(file, "Choose another folder with --csv."), source.reading(), file.open("wb") as stream:
            stream.writelines(pieces)
    if csv is not None and stored.attrs["status"] != "finished":
        note("The run is unfinished, so the tables hold only what it has computed.")
    if json:
        print_json({"store": str(source), "report": path and str(path), "csv": list(map(str, files))})
    else:
        say("\n".join([*[f"Report: {path}"] * wants_page, *(f"Table: {file}" for file in files)]))
