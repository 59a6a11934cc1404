"""A result as one HTML file that needs no network and runs no script."""

import base64
import hashlib
import json
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np
import xarray as xr

from .. import schema
from ..forecasting.conclusion import answer_of, stored_findings, stored_question
from ..io.formats.names import grouped
from ..law.power_law import fit_power_law, up_to_date
from ..law.sweeps import sweep_as_rules
from . import export, reproduce
from .findings.words import in_words
from .study import charts as study_page
from .study import conclusions as study_answer
from .table import charts as table_page
from .table import plain_data

# Near the top of every page, so that one can be told from a user's own file.
SIGNATURE = '<meta name="generator" content="nnscale-dask">'


class Report(NamedTuple):
    page: str
    csv_files: dict[str, bytes]  # By file name.


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("nnscale_dask.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _study(
    study: xr.Dataset, spec: dict[str, Any], location: str, target_error: float | None
) -> tuple[dict[str, Any], dict[str, export.Rows]]:
    context = {
        "subject": spec["problem"]["name"],
        "command": reproduce.study_commands(spec, location),
        "own_problems": reproduce.own_problems(spec["problem"]),
        "own_rules": reproduce.own_rules(spec["rules"]),
        "result": None,
    }
    # A store killed while it was being extended may lack variables.
    required = set(schema.MEASURED | schema.SIMULATED | schema.THEORY) - schema.OPTIONAL
    is_whole = required <= set(study)
    if not (is_whole and np.isfinite(study.error.values).any()):
        return context, {}
    study = up_to_date(study) if study.attrs.get("status") == "finished" else fit_power_law(study)
    curves = sweep_as_rules(study)
    needed = study_answer.needed_rows(curves, target_error)
    return context | {"result": study_page.contents(curves, needed)}, export.study_tables(study, needed)


def _curve(
    curve: xr.Dataset, spec: dict[str, Any], location: str, target_error: float | None
) -> tuple[dict[str, Any], dict[str, export.Rows]]:
    check = plain_data.stored_check(curve.attrs)
    has_result = curve.attrs.get("status") == "finished" and set(schema.FORECAST) <= set(curve)
    answer = answer_of(curve, target_error) if has_result else None
    question = stored_question(curve).model_dump()
    if target_error is not None:
        question |= {"target_error": None, "target_score": target_error}
    context = {
        "subject": reproduce.file_name(spec.get("table", location)),
        "command": reproduce.curve_command(
            spec, location, question, is_grouped=curve.attrs.get("left_out") == "groups"
        ),
        "check": check,
        "notes": list(map(in_words, stored_findings(curve.attrs))),
        "feature_names": grouped(check.get("features", [])),
        "result": answer and table_page.contents(answer),
    }
    return context, plain_data.csv_tables(answer, check)


def check_kind(dataset: xr.Dataset, location: str) -> str:
    kind = dataset.attrs.get("kind", "other")
    if kind not in ("study", "curve"):
        raise ValueError(
            f"{reproduce.file_name(location)} holds {kind} results, and a page is for those of simulate "
            "or curve. Export it with --csv FOLDER, or read it with xarray.open_zarr."
        )
    return kind


def build_report(dataset: xr.Dataset, location: str, target_error: float | None = None) -> Report:
    """The page and the CSV tables of a study or a table's curve, finished or not."""
    kind, name = check_kind(dataset, location), reproduce.file_name(location)
    spec = json.loads(dataset.attrs["spec"])
    context, tables = (_study if kind == "study" else _curve)(dataset.compute(), spec, location, target_error)
    # With the store's name in front, a table never replaces a user's own cells.csv.
    files = {f"{name}.{table}.csv": export.to_csv(rows) for table, rows in tables.items()}
    style = _templates().get_template("page.css").render()
    page = (
        _templates()
        .get_template(f"{kind}.html")
        .render(
            context,
            signature=SIGNATURE,
            style=style,
            style_hash=_base64(hashlib.sha256(style.encode()).digest()),
            store_name=name,
            spec=spec,
            target_error=target_error,
            is_finished=dataset.attrs.get("status") == "finished",
            versions=json.loads(dataset.attrs["versions"]),
            digest=dataset.attrs.get("input_stamps"),
            downloads=[
                (table, file, _base64(files[file])) for table, file in zip(tables, files, strict=True)
            ],
        )
    )
    # A file name that is not valid Unicode leaves lone surrogates, which cannot be written.
    return Report(page.encode(errors="replace").decode(), files)


def render_page(dataset: xr.Dataset, location: str, target_error: float | None = None) -> str:
    """The HTML report of a study or a table's curve. `location` is its store, and only names the page."""
    return build_report(dataset, location, target_error).page
