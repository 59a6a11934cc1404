"""nnscale report"""

from ..display import note, say
from .options import Output, Place
from .outputs import figure_path, write_answers, write_figure, write_file, write_page
from .running import print_json


def report(
    store: Place,
    /,
    *,
    output: Output = None,
    target_error: str | None = None,
    csv: Place | None = None,
    figure: Place | None = None,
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
    figure
        Also save the curves as a new .svg, .pdf or .png file.
    json
        Print one JSON object.
    """
    from nnscale_dask.io.store.zarr_store import Store
    from nnscale_dask.paths import as_path
    from nnscale_dask.report.page import build_report, check_kind
    from nnscale_dask.specs.curve import as_error_rate

    wanted, source = as_error_rate(target_error), Store(store)
    stored, path, wants_page = source.open(), None, output is not None or csv is None
    picture = None if figure is None else figure_path(figure)
    files = []
    if csv is not None and "query" in stored.dims and not (wants_page or picture):
        files.append(as_path(csv) / f"{source.path.name}.{stored.attrs['kind']}.csv")
        write_answers(files[0], source, stored)
    else:
        check_kind(stored, str(source))  # Before loading, as other stores may not fit in memory.
        result = source.load()
        page, tables = build_report(result, str(source), wanted)
        if picture:
            write_figure(picture, result)
        if wants_page:
            path = source.beside(".html") if output is None else as_path(output)
            write_page(path, page, "Choose another path with -o.")
        for name, content in tables.items() if csv is not None else ():
            files.append(as_path(str(csv)) / name)
            write_file(files[-1], [content])
    if csv is not None and stored.attrs["status"] != "finished":
        note("The run is unfinished, so the tables hold only what it has computed.")
    if json:
        written = {"store": str(source), "report": path and str(path), "csv": list(map(str, files))}
        print_json(written | {"figure": picture and str(picture)})
    else:
        lines = [f"Report: {path}"] * wants_page + [f"Figure: {picture}"] * bool(picture)
        say("\n".join([*lines, *(f"Table: {file}" for file in files)]))
