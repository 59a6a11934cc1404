"""nnscale compare"""

import io
import os
import sys
from pathlib import PurePath
from typing import Annotated, Any

from cyclopts import Parameter

from nnscale_dask.specs.base import validated
from nnscale_dask.specs.curve import AssessSpec, FileCurveSpec
from nnscale_dask.specs.reading import FileOptions

from ..display import say, show_paths
from .options import Output, Place, Reading, given, options_of, own_fields
from .outputs import write_file, write_page
from .running import RunOptions, print_json, run

_OF_ONE_CURVE = ("rules", "n_samples", "target_error", "target_score", "label_cost")
_Settings: Any = options_of(
    AssessSpec, [name for name in own_fields(AssessSpec, FileOptions) if name not in _OF_ONE_CURVE]
)


def _parsed(texts: list[str]) -> dict[str, list[str | int]]:
    sets: dict[str, list[str | int]] = {}
    for text in texts:
        name, _, columns = (part.strip() for part in text.partition("="))
        if not (name and columns) or name in sets:
            raise ValueError(
                f"Each --set is a name of its own, then = and columns with commas, but got {text}."
            )
        sets[name] = [column.strip() for column in columns.split(",") if column.strip()]
    return sets


def compare(
    table: Place,
    /,
    *,
    sets: Annotated[list[str], Parameter(name="--set", metavar="NAME=COLUMNS")],
    output: Output = None,
    rule: str | None = None,
    json: bool = False,
    settings: _Settings = _Settings(),
    reading: Reading = Reading(),
    options: RunOptions = RunOptions(),
) -> None:
    """Which features, or which embedding, predict the same rows best, and by how much?

    Example: nnscale compare reviews.parquet --target stars --set small=minilm --set large=mpnet

    Parameters
    ----------
    table
        Any table that curve takes.
    sets
        A name, then = and its columns with commas between them. Give it at least twice. COLUMN@MODEL embeds prose.
    output
        A folder for each set's store and for the page and its figure. By default it is named after the table.
    rule
        Judge every set by this vote, such as 1-NN, and not by its best model.
    json
        Print one JSON object.
    """
    from nnscale_dask.forecasting.comparison import compared, standings
    from nnscale_dask.jobs.assessing import comparison_jobs
    from nnscale_dask.paths import as_path
    from nnscale_dask.report.page import comparison_name, render_comparison
    from nnscale_dask.report.table import comparison

    spec = validated(FileCurveSpec, given(settings, reading) | {"table": table, "rules": rule and [rule]})
    sys.path.append(os.getcwd())  # As for a script, a model's module may lie here.
    jobs = comparison_jobs(spec.table, spec, _parsed(sets))
    folder = as_path(output or PurePath(table).name.partition(".")[0] + "-compare")
    curves = {}
    for name, job in jobs.items():
        job.use_store(None, str(folder / "set"))
        curves[name] = run(job, "curve:curve", spec, options)
    result, stem, picture = compared(curves), comparison_name(curves), io.BytesIO()
    ranked, page, figure = standings(result, curves), folder / f"{stem}.html", folder / f"{stem}.png"
    write_page(page, render_comparison(result, ranked, curves), "Free that path, and repeat the command.")
    comparison.save_comparison(ranked, picture, "png")
    write_file(figure, [picture.getvalue()])
    paths = {"report": str(page), "figure": str(figure)}
    if json:
        stores = {name: str(job.store) for name, job in jobs.items()}
        print_json(comparison.summary(result, ranked) | {"stores": stores} | paths)
    else:
        say("\n".join(comparison.first_screen(ranked)))
        show_paths(paths)
