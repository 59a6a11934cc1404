"""The charts and tables of a study's page."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ... import schema
from ..records import records
from ..svg import Axis, Series, chart, count, in_groups, markers, plain, rate, signed
from . import conclusions as study_answer
from .conclusions import Needed
from .terminal import difference_table, fit_table, remarks

_SIZES = Axis("Reference samples, M", count)

Chart = dict[str, object]  # What the template draws.


def _by_size(of_rule: xr.Dataset, columns: Sequence[int]) -> tuple[list[Series], list[Series]]:
    """The series of the curves, and those of their local slopes."""
    sizes, has_limits = of_rule.n_samples.values, study_answer.has_limits(of_rule)
    excess, errors = study_answer.excess_of(of_rule)
    curves, slopes = [], []
    for style, column in enumerate(columns):
        row, values, bar = of_rule.isel(n_features=column), excess[column], 2 * errors[column]
        label, theory = f"n = {row.n_features.item()}", row.exponent_theory.item()
        limit, size = row.error_limit.item() if has_limits else 0, abs(values)
        if not (size > 0).any():
            continue
        last = np.flatnonzero(size > 0)[-1]
        near = np.array([max(sizes[0], sizes[last] / 1000), sizes[last]])
        guide = size[last] * (near / sizes[last]) ** theory if has_limits else np.nan
        points = np.where(size > 0, [size, size - bar, size + bar], np.nan)
        exact, fit = (abs(row[name].values - limit) for name in ("error_exact", "error_fit"))
        curves += [
            Series(
                "wide", sizes, np.where(exact > 0, exact, np.nan), style, "exact theory", sets_range=False
            ),
            Series("dotted", near, guide, style, "theoretical slope", sets_range=False),
            Series("solid", sizes, fit, style, "fit", sets_range=False),
            *markers(sizes, points, values > 0, style, label, "below the limit"),
        ]
        slope, spread = row.local_slope.values, 2 * row.local_slope_se.values
        if np.isfinite(slope).any():
            slopes += [
                Series("dotted", sizes[[0, last]], theory, style, "theoretical exponent"),
                Series("solid", sizes, slope, style),
                Series("filled", sizes, slope, style, label, slope - spread, slope + spread),
            ]
    return curves, slopes


def _error_axis(of_rule: xr.Dataset) -> Axis:
    if study_answer.is_density(of_rule):
        return Axis("Integrated squared error")
    title = study_answer.error_name(of_rule).capitalize()
    if study_answer.has_limits(of_rule):
        return Axis(f"{title} above its limit")
    return Axis(title, plain if study_answer.is_regression(of_rule) else rate)


def _size_charts(study: xr.Dataset) -> Iterator[tuple[Chart | None, Chart | None]]:
    groups = in_groups(study.sizes["n_features"])
    for index, rule in enumerate(study.rule.values):
        of_rule = study.isel(rule=index)
        height = _error_axis(of_rule)
        for columns in groups:
            first, last = study.n_features.values[[columns[0], columns[-1]]]
            title = rule + f", n = {first} to {last}" * (len(groups) > 1)
            curves, slopes = _by_size(of_rule, columns)
            yield (
                chart(title, _SIZES, height, curves),
                chart(title, _SIZES, Axis("Log-log slope", is_log=False), slopes),
            )


def _dimension_charts(
    study: xr.Dataset,
    height: Axis,
    values: np.ndarray,
    is_firm: np.ndarray,
    doubt: str,
    theory: ArrayLike = np.nan,
) -> list[Chart]:
    """`values` holds estimates, lows and highs, by rule and dimension. Those not firm are hollow."""
    dimensions, charts = study.n_features.values, []
    theory = np.broadcast_to(theory, is_firm.shape)
    across = Axis("Dimensions, n", count, dimensions[-1] > 10 * dimensions[0], dimensions.tolist())
    for rules in in_groups(study.sizes["rule"]):
        series = []
        is_one_law = (theory[rules] == theory[rules[0]]).all()
        for style, index in enumerate(rules):
            shift, rule = 1.3 * (style - (len(rules) - 1) / 2), study.rule.values[index]
            if not (is_one_law and style):
                series.append(
                    Series("dotted", dimensions, theory[index], None if is_one_law else style, "theory")
                )
            series += markers(dimensions, values[:, index], is_firm[index], style, rule, doubt, shift)
        charts.append(chart("", across, height, series))
    return [one for one in charts if one]


def _needed_charts(study: xr.Dataset, needed: Sequence[Needed]) -> list[Chart]:
    shape = study.follows_law.shape
    basis = np.reshape([str(row["basis"]) for row in needed], shape)
    counts = np.array([[row[f"n_samples{end}"] for row in needed] for end in ("", "_low", "_high")], float)
    values = np.where(np.isin(basis, ["measured", "extrapolated"]), counts.reshape(3, *shape), np.nan)
    return _dimension_charts(
        study, Axis("Samples needed", count), values, basis == "measured", "extrapolated"
    )


def _trust_table(study: xr.Dataset) -> list[dict[str, str]]:
    measured, capped = (
        np.isfinite(study.error.values).sum(axis=2).ravel(),
        study.capped.values.sum(axis=2).ravel(),
    )
    table = []
    for index, (row, fit) in enumerate(zip(fit_table(study), records(study, schema.CURVE), strict=True)):
        p_value, verdict = fit["fit_p_value"], row.pop("verdict")
        table.append(
            {
                "theory" if name == "-2/n" else name: text if name == "rule" else signed(text)
                for name, text in row.items()
            }
            | {
                "sizes": f"{measured[index]}" + f", {capped[index]} capped" * bool(capped[index]),
                "fit from": f"{fit['fit_min_samples']:,}" if fit["fit_min_samples"] else "",
                "p": ""
                if p_value is None
                else "< 0.001"
                if p_value < 1e-3
                else plain(float(f"{p_value:.2g}")),
                "verdict": verdict,
            }
        )
    return [row for row, n_sizes in zip(table, measured, strict=True) if n_sizes]


def contents(study: xr.Dataset, needed: Sequence[Needed]) -> dict[str, object]:
    """For a fitted study with at least one measured cell."""
    curves, slopes = zip(*_size_charts(study), strict=True)
    exponents = np.array([study[f"exponent{end}"].values for end in ("", "_low", "_high")])
    return {
        "headline": study_answer.headline(study),
        "answer": study_answer.answer(study, needed),
        "is_regression": study_answer.is_regression(study),
        "confidence": f"{study.attrs['confidence']:.0%}",
        "near_limit": study_answer.NEAR_LIMIT,
        "n_measured": int(np.isfinite(study.error.values).sum()),
        "n_cells": study.error.size,
        "n_capped": int(study.capped.values.sum()),
        "curve_charts": list(filter(None, curves)),
        "slope_charts": list(filter(None, slopes)),
        "exponent_charts": _dimension_charts(
            study,
            Axis("Exponent of M", is_log=False),
            exponents,
            study.follows_law.values,
            "law not confirmed",
            study.exponent_theory.values,
        ),
        "needed_charts": _needed_charts(study, needed),
        "needed": [
            {
                "rule": row["rule"],
                "n": str(row["n_features"]),
                "target": study_answer.spell_target(study, row),
                "samples": study_answer.spell_samples(row),
                "verdict": row["verdict"] + " (extrapolated)" * (row["basis"] == "extrapolated"),
            }
            for row in needed
            if row["verdict"] != "not measured"
        ],
        "differences": [
            {name: text if name in ("rule", "against") else signed(text) for name, text in row.items()}
            for row in difference_table(study)
        ],
        "trust": _trust_table(study),
        "remarks": remarks(study),
    }
