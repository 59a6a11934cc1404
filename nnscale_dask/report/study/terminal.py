"""A study's result as a table, sentences and plain data."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr
from scipy import special

from ... import schema
from ...law.measurements import FitSettings, is_percentage
from ...law.sweeps import sweep_as_rules, sweep_dims
from ...problems.sweeps import spell_point
from ..numbers import rounded
from ..records import records

_MOST_NAMED_CELLS = 12
_MOST_DECIMALS = 9
_FINEST_SHOWN = 1e-4  # Relative, of a forecast.
_LOPSIDED = 1.3  # Up to this ratio of its two sides, an interval is printed as ± the longer.


Row = Mapping[str, float]  # Of `records`. A missing value is None, and the few texts are only printed.


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:#.{digits}g}"


def _decimals(spread: float) -> int:
    """Enough to show two digits of it."""
    return int(np.clip(1 - np.floor(np.log10(spread)), 0, _MOST_DECIMALS)) if 0 < spread < np.inf else 3


def _with_interval(row: Row, name: str) -> str:
    if row.get(name) is None:
        return ""
    estimate, low, high = (row[name + end] for end in ("", "_low", "_high"))
    shorter, longer = sorted([estimate - low, high - estimate])
    spell = spell_spread = f"{{:.{_decimals(longer)}f}}".format
    if longer >= 1e4:  # As a squared error may be. The estimate keeps the digits that its interval allows.
        digits = 2 + int(np.log10(max(abs(estimate) / longer, 1)))
        spell, spell_spread = f"{{:.{digits}g}}".format, "{:.2g}".format
    hides_a_bound = abs(estimate) < longer and low * high >= 0  # As a limit's, which stops at zero.
    if longer <= _LOPSIDED * shorter and not hides_a_bound:
        return f"{spell(estimate)} ± {spell_spread(longer)}"
    return f"{spell(estimate)} ({spell(low)} to {spell(high)})"


def _with_error(row: Row, name: str, study: xr.Dataset) -> str:
    if row.get(name) is None:
        return ""
    spread = special.ndtri((1 + study.attrs.get("confidence", 0.95)) / 2) * row[f"{name}_se"]
    return _with_interval(
        {**row, f"{name}_low": row[name] - spread, f"{name}_high": row[name] + spread}, name
    )


def curve_dims(study: xr.Dataset) -> tuple[str, ...]:
    """A curve from elsewhere may name no dimension."""
    return *sweep_dims(study), *(dim for dim in schema.CURVE if dim in study.dims)


def _without_empty_columns(table: list[dict[str, str]]) -> list[dict[str, str]]:
    filled = {column for row in table for column, text in row.items() if text}
    return [{column: text for column, text in row.items() if column in filled} for row in table]


def fit_table(study: xr.Dataset) -> list[dict[str, str]]:
    """A row per curve. Columns that are empty throughout are left out."""
    study = sweep_as_rules(study)
    is_paper_law = "exponent_theory" not in study or np.allclose(study.exponent_theory, -2 / study.n_features)
    table = [
        {
            "rule": row["rule"],
            "n": str(row.get("n_features", "")),
            "slope": _with_error(row, "slope", study),
            "-2/n" if is_paper_law else "theory": _number(
                row.get("exponent_theory", -2 / row["n_features"]) if "n_features" in row else None
            ),
            "exponent": _with_interval(row, "exponent"),
            "a, fitted": _with_interval(row, "coefficient"),
            "a, theory": _number(row.get("coefficient_theory")),
            "limit, fitted": _with_interval(row, "fitted_limit"),
            "verdict": row["fit_note"],
        }
        for row in records(study, curve_dims(study))
    ]
    return _without_empty_columns(table)


def difference_table(study: xr.Dataset) -> list[dict[str, str]]:
    """A row per curve that is held against another, at the largest size that both have."""
    if "difference" not in study:
        return []
    study = sweep_as_rules(study)
    is_compared = study.difference.notnull() & ((study.difference != 0) | (study.difference_se > 0))
    cells = study[["difference", "difference_se", "gain", "gain_se", "gain_theory", "versus"]]
    rows = records(
        xr.broadcast(cells.assign(is_compared=is_compared))[0].transpose(*schema.CELL), schema.CELL
    )
    largest = {(row["rule"], row["n_features"]): row for row in rows if row["is_compared"]}
    table = [
        {
            "rule": row["rule"],
            "against": row["versus"],
            "n": str(row["n_features"]),
            "M": f"{row['n_samples']:,}",
            "difference in error": _with_error(row, "difference", study),
            "gain": _with_error(row, "gain", study),
            "gain, theory": _number(row["gain_theory"], 2),
        }
        for row in largest.values()
    ]
    return _without_empty_columns(table)


def _name_cells(mask: xr.DataArray) -> str:
    labels = [mask[dim].values for dim in schema.CELL]
    cells = [f"{labels[0][i]} n={labels[1][j]} M={labels[2][k]}" for i, j, k in np.argwhere(mask.values)]
    more = len(cells) - _MOST_NAMED_CELLS
    return "; ".join(cells[:_MOST_NAMED_CELLS]) + (f"; and {more} more" if more > 0 else "")


def formula(row: Row) -> str:
    """The measured line, with digits enough to give back the curve."""
    first, last, slope = row["slope_min_samples"], row["slope_max_samples"], row["slope"]
    coefficient = row["slope_coefficient"]
    limit = f"{row['slope_limit']:.{_decimals(abs(coefficient) * last**slope / 100)}f}"
    sign = "-" if coefficient < 0 else "+"
    return f"error = {limit} {sign} {abs(coefficient):.4g} M^{slope:.4f} for M from {first:,} to {last:,}"


def _name(row: Row, swept: tuple[str, ...] = ()) -> str:
    rule = f"{row['rule']}{spell_point({dim: row[dim] for dim in swept})}"
    return f"{rule}, n = {row['n_features']}" if "n_features" in row else rule


def _formulas(study: xr.Dataset) -> list[str]:
    rows = [row for row in records(study, curve_dims(study)) if row.get("slope") is not None]
    sentences = [f"{_name(row)}: {formula(row)}." for row in rows[:_MOST_NAMED_CELLS]]
    if len(rows) > _MOST_NAMED_CELLS:
        sentences.append("The other formulas are in the slope_ columns of the fits.")
    return sentences


def _plainly(row: Row, limit: str | float) -> str:
    way = "falls" if row["slope_coefficient"] * row["slope"] < 0 else "rises"
    if row["slope"] >= 0:
        return f"the error {way} with more data, and shows no sign of levelling off"
    is_free = limit == "free" or (limit == "auto" and row.get("error_limit") is None)
    if is_free and row["fitted_limit"] is None:
        return f"the error {way}, but these sizes do not show where it ends. The formula describes them alone"
    end = _with_interval(row, "fitted_limit") or f"{row['slope_limit']:.4g}"
    return (
        f"the error {way} towards a limit of {end}. "
        f"At the largest sizes, ten times the data closes {1 - 10 ** row['slope']:.0%} of the gap to it"
    )


def _in_plain_words(study: xr.Dataset) -> Iterator[str]:
    """What a fit means, for the curves that have no theory to be held against."""
    for row in records(study, curve_dims(study))[:_MOST_NAMED_CELLS]:
        has_theory = row.get("exponent_theory", row.get("n_features")) is not None
        if not has_theory and row.get("slope") is not None:
            yield f"{_name(row)}: {_plainly(row, FitSettings.of(study).limit)}."


def _spell_error(value: float, spread: float, *, as_percentage: bool) -> str:
    """With digits enough to tell the ends of an interval apart."""
    if as_percentage:
        return f"{100 * value:.{max(_decimals(100 * spread), 1)}f}%"
    return f"{value:.{_decimals(spread)}f}"


def forecast_sentences(fit: xr.Dataset, ahead: xr.Dataset) -> Iterator[str]:
    """A sentence for each curve and size of a result of `forecast`."""
    for row in records(ahead, (*curve_dims(ahead), "n_samples")):
        start = f"{_name(row, sweep_dims(fit))}: at {row['n_samples']:,} samples"
        if row["error"] is None:
            yield f"{start} there is no forecast, as that size is below the curve's, or the curve has no fit."
            continue
        spread = max(row["error_high"] - row["error_low"], _FINEST_SHOWN * abs(row["error"]))
        error, low, high = (
            _spell_error(row[f"error{end}"], spread, as_percentage=is_percentage(fit))
            for end in ("", "_low", "_high")
        )
        yield f"{start}, expect an error of {error} ({low} to {high})."


def needed_sentences(fit: xr.Dataset, needed: xr.Dataset) -> Iterator[str]:
    """A sentence for each curve of a result of `samples_needed`."""
    error = needed.attrs["error"]
    target = f"{100 * error:g}%" if is_percentage(fit) else f"{error:g}"
    for row in records(needed, (*sweep_dims(fit), *curve_dims(needed))):
        best, low, high = (row[f"n_samples{end}"] for end in ("", "_low", "_high"))
        if low is None or low == np.inf:
            count = ""
        elif best == np.inf:
            count = f" It takes at least {rounded(low)} samples."
        else:
            span = f"{rounded(low)} to {rounded(high)}" if high < np.inf else f"at least {rounded(low)}"
            count = f" It takes about {rounded(best)} samples ({span})."
        name = _name(row, sweep_dims(fit))
        yield f'{name}: for an error of {target}, the verdict is "{row["verdict"]}".{count}'


def remarks(study: xr.Dataset) -> list[str]:
    """What a reader should know beside the table."""
    study, sentences = sweep_as_rules(study), []
    for rule in study.rule.values if "bayes_error" in study else ():
        limits = study.error_limit.sel(rule=rule)
        if limits.min() == limits.max() > 0:
            bayes = study.sel(rule=rule).bayes_error.values[0]
            limit = limits.values[0]
            if study.attrs.get("task") == "numbers":
                sentences.append(
                    f"{rule} tends to a mean squared error of {limit:.5g}; the noise's variance is {bayes:.5g}."
                )
            else:
                sentences.append(f"{rule} tends to P_inf = {limit:.5f}; the Bayes error is {bayes:.6f}.")
    sentences += _formulas(study)
    sentences += _in_plain_words(study)
    level = f"Intervals are {study.attrs.get('confidence', 0.95):.0%}"
    if study.attrs.get("fit_model") == "one term":
        sentences.append(f"{level}. They hold the noise alone, and say nothing of larger M.")
    else:
        sentences.append(
            f"{level}. The exponent, a and the limit are for M without end, and allow for higher-order terms."
        )
    if "capped" in study:
        short = study.error.notnull() & ~study.target_met
        if study.capped.any():
            sentences.append(
                f"Cells that hit the cap (raise max_units to go on): {_name_cells(study.capped)}."
            )
        if (short & ~study.capped).any():
            sentences.append(
                "Cells that ended just above the target, since no cell may stop on its own values "
                f"(lower the target to go on): {_name_cells(short & ~study.capped)}."
            )
    return sentences
