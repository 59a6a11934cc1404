"""Files written for people. A page or a table of answers that is not ours is never overwritten."""

import io
import threading
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr

    from nnscale_dask.io.store.zarr_store import Store

_drawing = threading.Lock()  # Flows may run side by side, and Matplotlib's settings are the whole process's.


def write_file(path: Path, pieces: Iterable[bytes]) -> None:
    from nnscale_dask.paths import make_folder, reaching

    with reaching(path, "write"):
        make_folder(path.parent)
        with path.open("wb") as file:
            file.writelines(pieces)


def write_page(path: Path, page: str, remedy: str) -> None:
    from nnscale_dask.paths import reaching
    from nnscale_dask.report.page import SIGNATURE

    with reaching(path, "write"):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(512)
            if start and SIGNATURE.encode() not in start:
                raise ValueError(f"{path} is not an nnscale report, and is left as it is. {remedy}")
    write_file(path, [page.encode()])


def figure_path(location: str) -> Path:
    """A picture cannot be told to be ours, so none is overwritten."""
    from nnscale_dask.paths import as_path, reaching

    path = as_path(location)
    if path.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise ValueError(f"--figure writes a .svg, .pdf or .png file, but got {location}.")
    with reaching(path, "write"):
        if path.exists():
            raise ValueError(
                f"{path} exists, and is left as it is. Delete it, or give --figure another path."
            )
    return path


def write_figure(path: Path, result: "xr.Dataset") -> None:
    from nnscale_dask.report.pictures import save_picture

    picture = io.BytesIO()
    with _drawing:
        save_picture(result, picture, path.suffix[1:].lower())
    write_file(path, [picture.getvalue()])


def write_beside(store: "Store", result: "xr.Dataset", target_error: float | None = None) -> dict[str, str]:
    """Write the page and the figure of a finished result, and return where they and the store are."""
    from nnscale_dask.report.page import render_page

    page, figure = store.beside(".html"), store.beside(".png")
    write_figure(figure, result)
    write_page(page, render_page(result, str(store), target_error), "Free that path, and repeat the command.")
    return {"store": str(store), "report": str(page), "figure": str(figure)}


def _free_path(
    location: str,
    option: str,
    suffixes: Collection[str],
    inputs: Iterable[str | None],
    is_ours: Callable[[Path], bool],
) -> Path:
    """Checked before the work starts."""
    from nnscale_dask.paths import as_path, lies_in, reaching

    path = as_path(location)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{option} writes a {' or '.join(suffixes)} file, but got {location}.")
    if any(lies_in(path, as_path(given)) for given in filter(None, inputs)):
        raise ValueError(f"{path} is an input, or lies inside one. Give {option} another path.")
    with reaching(path, "write"):
        if path.is_dir() or (path.exists() and path.stat().st_size and not is_ours(path)):
            raise ValueError(
                f"{path} is not an earlier export, and is left as it is. Give {option} another path."
            )
    return path


def export_path(location: str, inputs: Iterable[str | None]) -> Path:
    from nnscale_dask.report.query_results import WRITERS, is_export

    return _free_path(location, "--export", WRITERS, inputs, is_export)


def rows_path(location: str, inputs: Iterable[str | None]) -> Path:
    from nnscale_dask.report.export import holds_row_scores

    return _free_path(location, "--rows", [".csv"], inputs, holds_row_scores)


def write_answers(path: Path, store: "Store", answers: "xr.Dataset") -> None:
    """On a disk the file appears whole or not at all."""
    from nnscale_dask.paths import is_remote, make_folder, reaching
    from nnscale_dask.report.query_results import WRITERS, answer_tables

    draft = path if is_remote(path) else path.with_name(f".{path.name}.draft")
    with reaching(path, "write"):
        make_folder(path.parent)
        with draft.open("wb") as file:
            WRITERS[path.suffix.lower()](store.reading_each(answer_tables(answers)), file)
        if draft != path:
            draft.replace(path)
