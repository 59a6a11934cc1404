"""What a study shows, in plain words, and the samples that each of its curves needs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...forecasting.any_curve import samples_needed
from ...law.extrapolation import has_own_law
from ..numbers import percent, rounded
from ..svg import plain

NEAR_LIMIT = 1.05
_CLEAR = 3  # Standard errors, before a difference is claimed.
_MOST_RULES = 4

Needed = dict[str, Any]  # A row of the table of samples needed, as it is exported.


class _Gain(NamedTuple):
    n_features: int
    share: float  # Of the excess, removed between two sizes. NaN unless the fall is clear.
    se: float


def is_density(of_rule: xr.Dataset) -> bool:
    """In format 1, only its name says so."""
    return bool(np.any(of_rule.get("estimates_density", "-density" in of_rule.rule.item())))


def is_regression(study: xr.Dataset) -> bool:
    return study.attrs.get("task") == "numbers"


def error_name(of_rule: xr.Dataset) -> str:
    return "mean squared error" if is_regression(of_rule) and not is_density(of_rule) else "error"


def has_limits(of_rule: xr.Dataset) -> bool:
    return bool(np.isfinite(of_rule.error_limit.values).all())


def excess_of(of_rule: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """With its standard error, by dimension and size. Without a known limit it is the error itself."""
    names = ("excess", "excess_se") if has_limits(of_rule) else ("error", "error_se")
    return of_rule[names[0]].values, of_rule[names[1]].values


def _dimensions(n_features: int) -> str:
    return f"{n_features} dimension" + "s" * (n_features != 1)


def _gain(n_features: int, values: np.ndarray, errors: np.ndarray) -> _Gain:
    before, after = values
    if not (before > _CLEAR * errors[0] and before - after > _CLEAR * np.hypot(*errors)):
        return _Gain(n_features, np.nan, np.nan)
    return _Gain(n_features, 1 - after / before, np.hypot(errors[1], errors[0] * after / before) / before)


def _last_gains(of_rule: xr.Dataset) -> tuple[np.ndarray, list[_Gain]] | None:
    """In the lowest and highest dimension, over about the last factor of ten that both have measured."""
    values, errors = excess_of(of_rule)
    known = np.isfinite(values + errors)
    begun = np.flatnonzero(known.sum(axis=1) > 1)
    ends = np.unique(begun[[0, -1]]) if begun.size else begun
    shared, sizes = np.flatnonzero(known[ends].all(axis=0)), of_rule.n_samples.values
    if not ends.size or shared.size < 2:
        return None
    pair = [shared[abs(np.log10(sizes[shared[-1]] / sizes[shared[:-1]]) - 1).argmin()], shared[-1]]
    return sizes[pair], [_gain(int(of_rule.n_features[i]), values[i, pair], errors[i, pair]) for i in ends]


def headline(study: xr.Dataset) -> str:
    """Of the first rule that has two sizes to compare."""
    for index, rule in enumerate(study.rule.values):
        if not (found := _last_gains(study.isel(rule=index))):
            continue
        sizes, gains = found
        clear, low, high = [gain for gain in gains if gain.share > 0], gains[0], gains[-1]
        if not clear:
            return f"{rule} shows no clear gain from {sizes[0]:,} to {sizes[1]:,} samples"
        if len(clear) < len(gains):
            return f"More data helps {rule} in {_dimensions(clear[0].n_features)}"
        if low.share - high.share > _CLEAR * np.hypot(low.se, high.se):
            return (
                f"More data helps {rule}, but less in {high.n_features} dimensions than in {low.n_features}"
            )
        return f"More data helps {rule}"
    return "Too few sizes are measured to say whether more data helps"


def _gain_sentence(of_rule: xr.Dataset) -> Iterator[str]:
    if not (found := _last_gains(of_rule)):
        return
    (before, after), gains = found
    rule = of_rule.rule.item()
    what = f"the {error_name(of_rule)}"
    if has_limits(of_rule) and not is_density(of_rule):
        what += " above its limit"
    cuts = ", and ".join(
        f"by {100 * share:.1f} ± {max(200 * se, 0.1):.1f}% in {_dimensions(n_features)}"
        for n_features, share, se in gains
        if share > 0
    )
    unclear = " or ".join(_dimensions(gain.n_features) for gain in gains if np.isnan(gain.share))
    parts = [f"cut {what} {cuts}"] * bool(cuts) + [f"brought no clear gain in {unclear}"] * bool(unclear)
    yield f"For {rule}, going from {before:,} to {after:,} samples {', but '.join(parts)}."


def _law_sentence(study: xr.Dataset) -> str:
    follows = study.follows_law.values
    n_confirmed, n_excluded = follows.sum(), (study.theory_note.values != "").sum()
    n_open = follows.size - n_confirmed - n_excluded
    if not n_excluded and study.exponent_theory.isnull().all():
        return "Theory gives no exponent to test these curves against."
    text = "The power law that theory predicts is "
    if follows.size == 1:
        return text + ("confirmed." if n_confirmed else f"not confirmed ({study.fit_note.item()}).")
    text += f"confirmed for {n_confirmed or 'none'} of the {follows.size} curves"
    if len(follows) == 1 and 0 < n_confirmed <= 8:
        text += f" (n = {', '.join(map(str, study.n_features.values[follows[0]]))})"
    text += "." + f" For {n_excluded} of them, theory itself expects no such law." * bool(n_excluded)
    rest = " for the rest" * bool(n_confirmed + n_excluded)
    return text + f" These measurements do not settle it{rest}." * bool(n_open)


def _default_targets(of_rule: xr.Dataset) -> np.ndarray:
    limits = of_rule.error_limit.values
    if (limits > 0).all():
        return limits * NEAR_LIMIT
    # With no limit to be near, take the lowest error that every dimension has reached.
    least = np.fmax.reduce(np.fmin.reduce(of_rule.error.values, axis=1))
    step = 10 ** (np.floor(np.log10(least)) - 1) if least > 0 else 1.0
    return np.full(len(limits), np.ceil(least / step) * step)


def _needed(curve: xr.Dataset, target: float, confidence: float) -> Needed:
    names = "n_samples", "n_samples_low", "n_samples_high"
    measured = np.isfinite(curve.error.values)
    unknown: Needed = dict.fromkeys((*names, "basis"))
    if not measured.any():
        return unknown | {"verdict": "not measured"}
    limit, sizes = curve.error_limit.item(), curve.n_samples.values[measured]
    is_reached = (curve.error.values[measured] <= target).any()
    if not is_reached and target <= limit:
        return unknown | {"verdict": "unreachable, as the limit is no lower"}
    # Without a law, samples_needed would extrapolate by the model for tables, which ignores the limit.
    has_law = has_own_law(curve)
    highest = np.inf if is_regression(curve) else 1
    if not 0 <= target < highest or not (is_reached or has_law):
        return unknown | {"verdict": "cannot tell"}
    found = samples_needed(curve, target, confidence)
    best, low, high = (found[name].item() for name in names)
    # Interpolation errs by more than the noise does, so the ends move out to sizes that were measured.
    low = sizes[sizes < low].max(initial=sizes[0]) if low <= sizes[-1] else low
    high = sizes[sizes >= high][0] if high <= sizes[-1] else high if has_law else np.inf
    basis = "measured" if is_reached else "extrapolated" if best < np.inf else None
    return dict(zip(names, (best, float(low), float(high)), strict=True)) | {
        "basis": "smallest size" if best == sizes[0] else basis,
        "verdict": found.verdict.item(),
    }


def needed_rows(study: xr.Dataset, target_error: float | None) -> list[Needed]:
    """A row per curve. The default target is just above the curve's limit."""
    rows = []
    for index, rule in enumerate(study.rule.values):
        of_rule = study.isel(rule=index)
        targets = _default_targets(of_rule) if target_error is None else target_error
        for column, target in enumerate(np.broadcast_to(targets, study.sizes["n_features"]).tolist()):
            curve = of_rule.isel(n_features=column)
            rows.append(
                {"rule": rule, "n_features": curve.n_features.item(), "estimates_density": is_density(curve)}
                | {"error_limit": curve.error_limit.item(), "target_error": target}
                | _needed(curve, target, study.attrs["confidence"])
            )
    return rows


def _spell_error(study: xr.Dataset, error: float) -> str:
    return plain(error) if is_regression(study) else percent(error)


def spell_target(study: xr.Dataset, row: Needed) -> str:
    target = row["target_error"]
    if np.isnan(target):
        return ""
    return f"{target:.2g}" if row["estimates_density"] else _spell_error(study, target)


def spell_samples(row: Needed) -> str:
    best, low, high = (row[f"n_samples{end}"] for end in ("", "_low", "_high"))
    if low is None or low == np.inf:
        return ""
    if high == best and row["basis"] == "smallest size":
        return f"{best:,.0f} or fewer"
    if best == np.inf:
        return f"at least {rounded(low)}"
    span = f"{rounded(low)} to {rounded(high)}" if high < np.inf else f"at least {rounded(low)}"
    return f"about {rounded(best)} ({span})"


def _needed_sentence(study: xr.Dataset, needed: Sequence[Needed]) -> Iterator[str]:
    rows = [row for row in needed if row["rule"] == needed[0]["rule"] and row["verdict"] != "not measured"]
    ends = rows[:1] + rows[1:][-1:]
    if not ends:
        return
    is_shared = spell_target(study, ends[0]) == spell_target(study, ends[-1])
    parts = [
        (spell_samples(row) or row["verdict"])
        + f" in {_dimensions(row['n_features'])}"
        + f", for {spell_target(study, row)}" * (not is_shared)
        + ", by extrapolation" * (row["basis"] == "extrapolated")
        for row in ends
    ]
    an_error = (
        "a mean squared error" if is_regression(study) and not ends[0]["estimates_density"] else "an error"
    )
    goal = f"to reach {an_error} of {spell_target(study, ends[0])}" if is_shared else "to come near its limit"
    if is_shared and ends[0]["error_limit"] == ends[-1]["error_limit"] > 0:
        goal += f" (its limit is {_spell_error(study, ends[0]['error_limit'])})"
    if any(map(spell_samples, ends)):
        yield f"Samples that {ends[0]['rule']} needs {goal}: {'; '.join(parts)}."
    else:
        verdicts = "; ".join(dict.fromkeys(row["verdict"] for row in ends))
        yield f"No sample size can be given for {ends[0]['rule']} {goal}. Verdict: {verdicts}."


def answer(study: xr.Dataset, needed: Sequence[Needed]) -> list[str]:
    rules = range(min(study.sizes["rule"], _MOST_RULES))
    gains = [sentence for index in rules for sentence in _gain_sentence(study.isel(rule=index))]
    return [*gains, *_needed_sentence(study, needed), _law_sentence(study)]
