"""A table's answer in sentences and as plain data. The terminal, the page, the JSON and Prefect all show these."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, cast

import xarray as xr

from .. import schema
from ..analysis.forecast import samples_needed
from ..analysis.verdict import (
    FEWEST,
    GUESSING,
    HELPS,
    Reason,
    constant_error,
    has_missed_back_test,
    is_balanced,
    judge,
)
from ..findings import About, Finding, found
from ..interface import speaking_to
from .finding_text import finding_record, in_words
from .numbers import counted, percent, rounded
from .words import forecast_records, records, with_band

_IN_HEADLINE = (
    About.GROUPS,
    About.TIME,
    About.SLIGHT_ORDER,
    About.COPIES,
    About.RARE_CLASS,
    About.MANY_NUMBERS,
)
_Z_95 = 1.96


def data_check(about: Mapping[str, Any], findings: Sequence[Finding]) -> dict[str, Any]:
    """For a store. The notes are for those who read it with plain xarray, and are the same whoever wrote it."""
    with speaking_to("command"):
        return {**about, "notes": list(map(in_words, findings)), "findings": list(map(asdict, findings))}


def stored_target(curve: xr.Dataset) -> float | None:
    return json.loads(curve.attrs.get("target_error", "null"))


def stored_findings(attributes: Mapping[str, Any]) -> list[Finding]:
    stored = json.loads(attributes.get("data_check", "{}")).get("findings", ())
    return [Finding(**record | {"kind": About(record["kind"])}) for record in stored]


def check_notes(attributes: Mapping[str, Any]) -> list[str]:
    """A store of format 1 has only sentences."""
    return list(map(in_words, stored_findings(attributes))) or json.loads(
        attributes.get("data_check", "{}")
    ).get("notes", [])


def _drift(curve: xr.Dataset) -> float:
    return float(curve.get("drift_allowance", 0))


class Figure(NamedTuple):
    name: str
    value: str
    detail: str


class Wording:
    """Of a finished curve's first rule."""

    def __init__(self, curve: xr.Dataset, target_error: float | None = None) -> None:
        self._curve = curve
        self._first = first = curve.isel(rule=0)
        self._target = target_error
        self.verdict, self.reason = judge(curve)
        self._left_out = curve.attrs.get("left_out", "rows")
        self.unit = "group" if self._left_out == "groups" else "row"
        self._in_hand = int(first.forecast_samples[0]) if self._left_out != "rows" else first.n_rows.item()
        self.score_name = "balanced error" if is_balanced(curve) else "error"
        self._today = float(first.anchor_error[-1])
        self.findings = stored_findings(curve.attrs)
        if has_missed_back_test(first):
            facts = {"forecast": first.back_test_error.item(), "measured": self._today}
            self.findings.append(found(About.BACK_TEST, **facts))
        self.doubts = [finding for finding in self.findings if finding.casts_doubt]
        self.shows_forecast = self.reason not in (Reason.IN_DOUBT, Reason.TOO_FEW, Reason.GUESSING)

    @property
    def headline(self) -> str:
        if self.reason is Reason.IN_DOUBT:
            first = next(
                (one for one in self.doubts if one.kind is About.LEAK),
                self.doubts[0] if self.doubts else None,
            )
            return f"Cannot tell: {_doubt_in_brief(first)}"
        few = "rows" if self._first.n_rows < FEWEST["rows"] else self._left_out
        return {
            Reason.TOO_FEW: f"Cannot tell: there are too few {few}",
            Reason.TOO_NOISY: "Cannot tell: it may be no better than guessing",
            Reason.GUESSING: "No better than guessing",
            Reason.NO_ERROR_LEFT: "More data helps little: no error was seen",
            Reason.BACK_TEST: "Cannot tell: the forecast failed a test on your own rows",
            Reason.FORECAST: "More data helps" if self.verdict == HELPS else "More data helps little",
        }[self.reason]

    def interval(self, row: xr.Dataset | None = None) -> tuple[float, float]:
        """95%, of the score. Without any error seen, up to three in the rows are still likely."""
        row = self._first if row is None else row
        error, margin = float(row.anchor_error[-1]), _Z_95 * float(row.anchor_error_se[-1])
        if math.isnan(margin):
            return 0, 1
        return max(0, error - margin), min(
            1, error + _drift(row) + max(margin, 3 / self._in_hand * (error < 1e-6))
        )

    def _tested_on(self) -> str:
        if self.reason is Reason.IN_DOUBT and not any(
            one.facts.get("error_as_rows") is not None for one in self.doubts
        ):
            return "cases like these, taken as they stand"
        return {"rows": "new cases", "groups": "cases from a new group", "periods": "later cases"}[
            self._left_out
        ]

    def _trained_on(self) -> str:
        rows = counted(self._first.n_rows.item(), "row")
        if self._left_out == "periods":
            return f"With the {counted(self._in_hand, 'row')} before them"
        return f"With all {rows}" + (f" in {counted(self._in_hand, 'group')}" if self.unit == "group" else "")

    def errors_today(self) -> list[str]:
        lines = []
        for rule in range(self._curve.sizes["rule"]):
            row = self._curve.isel(rule=rule)
            low, high = map(percent, self.interval(row))
            error = f"{percent(float(row.anchor_error[-1]))}"
            if is_balanced(row):
                what = (
                    f"has a balanced error of {error} on {self._tested_on()} (95% interval {low} to {high})"
                )
                what += f", and errs on {percent(row.full_error.item())} of them"
            else:
                what = f"errs on {error} of {self._tested_on()} (95% interval {low} to {high})"
            lines.append(f"{self._trained_on()}, {row.rule.item()} {what}.")
        return lines

    def constant(self) -> str:
        if is_balanced(self._curve):
            return f"Always naming the largest class has a balanced error of {percent(constant_error(self._curve))}."
        return f"Always naming the largest class errs on {percent(constant_error(self._curve))}."

    def worst_class(self) -> list[str]:
        if not is_balanced(self._curve):
            return []
        errors = self._first.full_class_error
        worst = errors.isel({"class": int(errors.fillna(-1).values.argmax())})
        return [f'It misses {percent(worst.item())} of the class "{worst["class"].item()}".']

    def _ahead(self, factor: int) -> xr.Dataset:
        return self._first.isel(forecast=schema.FORECAST_FACTORS.index(factor))

    def expectation(self) -> str:
        twice, eightfold = (with_band(self._ahead(factor), "forecast_error") for factor in (2, 8))
        more = "history" if self._left_out == "periods" else f"{self.unit}s"
        return f"Expect {twice} with twice the {more}, and {eightfold} with eight times; these are 90% intervals."

    def back_test(self) -> str:
        first = self._first
        if self._left_out == "periods":
            return "A forecast in time has no back-test, and assumes that older rows would be like these."
        if not first.back_test_samples or first.back_test_error.isnull():
            return "The table is too small for a back-test, so take the forecast as rough."
        place = "inside that interval"
        if has_missed_back_test(first):
            place = "outside that interval, so the forecast's intervals are widened"
        return (
            f"Back-test: from {first.back_test_samples.item():,} of your {self.unit}s, the forecast for all of them is "
            f"{with_band(first, 'back_test_error')}. The measured {percent(self._today)} is {place}."
        )

    def trust(self) -> str:
        """In plain words, for the first screen."""
        if self.reason is Reason.IN_DOUBT:
            return "Do not rely on this figure until this is settled:"
        if self.reason is Reason.TOO_FEW:
            return "The table is too small for a back-test or a forecast, and this figure is rough."
        if self.reason is Reason.TOO_NOISY:
            return "There is too little data for this figure to be firm."
        if self.reason is Reason.GUESSING:
            return "Nothing shows that this rule has learnt anything, so there is no forecast."
        if self.reason is Reason.BACK_TEST:
            return "Today's figure is measured. A trial forecast of it from an eighth of your data missed."
        if self._first.back_test_samples:
            return "Today's figure is measured. A trial forecast of it from an eighth of your data was right."
        return self.back_test()

    def needed(self) -> dict[str, Any]:
        assert self._target is not None
        needed = samples_needed(self._curve.isel(rule=[0]), self._target).isel(rule=0, n_features=0)
        return {str(name): value.item() for name, value in needed.items()}

    def _in_all(self, count: float) -> str:
        """Rounded, but never to the wrong side of what is in hand."""
        shown = float(rounded(count).replace(",", ""))
        return (
            f"{max(shown, self._in_hand + 1) if count >= self._in_hand else min(shown, self._in_hand):,.0f}"
        )

    def target_answer(self) -> list[str]:
        if self._target is None:
            return []
        needed = self.needed()
        count, low, high = (needed[f"n_samples{end}"] for end in ("", "_low", "_high"))
        article = "A" if is_balanced(self._curve) else "An"
        text = f"{article} {self.score_name} of {percent(self._target)}: "
        if needed["verdict"] == GUESSING:
            return [f"{text}not met in any useful sense, since the rule is {GUESSING}."]
        text += f"{needed['verdict']}."
        units = f"{self.unit}s in all"
        if needed["verdict"] == "already reached":
            is_narrow = self.interval()[1] > self._target
            return [f"{text} The interval still allows a little more." if is_narrow else text]
        if math.isfinite(high):
            extra = rounded(max(1, count - self._in_hand))
            text += f" It takes about {self._in_all(count)} {units} ({self._in_all(low)} to {self._in_all(high)}),"
            text += f" which is about {extra} more."
        elif math.isfinite(low) and low >= self._in_hand:
            text += f" It takes at least {self._in_all(low)} {units}"
            text += f", and the best guess is {self._in_all(count)}." if math.isfinite(count) else "."
        elif math.isfinite(low):
            text += f" Today's {self.score_name} is within noise of it."
        if self.shows_forecast and self._first.get("boosting_error", 1) <= self._target:
            text += " Boosted trees meet it with the data in hand."
        return [text]

    def _rivals(self) -> list[str]:
        first, lines = self._first, []
        if "best_k_error" in first and first.best_k_error.notnull():
            lines.append(
                f"Of k from 1 to 31, the best is {int(first.best_k)}. Choosing k so gives "
                f"{percent(first.best_k_error.item())}, on a sample of rows that had no say in the choice."
            )
        if "boosting_error" in first and first.boosting_error.notnull():
            lines.append(
                f"A quick model of another kind, boosted trees, gives {percent(first.boosting_error.item())}."
            )
        return lines

    def _floor(self) -> str:
        first, dimension = self._first, self._first.intrinsic_dimension.item()
        who = "any classifier" if "boosting_error" in first else "a classifier that uses this distance"
        return (
            f"The least {self.score_name} {who} can have is estimated at {percent(first.bayes_error_low.item())} to "
            f"{percent(first.bayes_error_high.item())}."
            + ("" if math.isnan(dimension) else f" The intrinsic dimension is estimated at {dimension:.1f}.")
        )

    def limits(self) -> list[str]:
        """They rest on the same rows as the figure, and share any doubt about it."""
        return [] if self.reason is Reason.IN_DOUBT else [*self._rivals(), self._floor()]

    def doubt_sentences(self) -> list[str]:
        return list(map(in_words, self.doubts))

    def context_sentences(self) -> list[str]:
        """What was done about groups, time, copies and classes."""
        return [in_words(one) for one in self.findings if one.kind in _IN_HEADLINE and not one.casts_doubt]

    def outlook(self) -> list[str]:
        return [*[self.expectation()] * self.shows_forecast, *self.target_answer()]

    def key_figures(self) -> list[Figure]:
        low, high = map(percent, self.interval())
        name = f"{self.score_name.capitalize()} today"
        return [
            Figure(name, percent(self._today), f"likely {low} to {high}"),
            Figure(
                "Always naming the largest class", percent(constant_error(self._curve)), "the score to beat"
            ),
        ]

    def sentences(self) -> list[str]:
        return [
            f"{self.headline}.",
            *self.errors_today(),
            *self.doubt_sentences(),
            *self.context_sentences(),
            *self.worst_class(),
            self.constant(),
            *self.outlook(),
            *[self.back_test()] * self.shows_forecast,
            *self.limits(),
        ]


def _doubt_in_brief(finding: Finding | None) -> str:
    if finding is None:
        return "the rows may not be independent"
    if finding.kind is About.LEAK:
        without = percent(cast(float, finding.facts["error"]))
        return f"{finding.column} gives the label away, and without it the figure is {without}"
    if finding.kind is About.ORDER:
        return "the order of the rows matters"
    if "error" in finding.facts:
        return f"rows may belong together by {finding.column}"
    return f"{finding.column} has too few groups"


def is_in_the_answer(finding: Finding) -> bool:
    """And so need not be shown twice."""
    return finding.casts_doubt or finding.kind in _IN_HEADLINE


def forecast_table(curve: xr.Dataset) -> list[dict[str, str]]:
    unit = "groups" if curve.attrs.get("left_out") == "groups" else "rows"
    name = "balanced error" if is_balanced(curve) else "error"
    return [
        {
            "rule": row["rule"],
            unit: f"{row['n_samples']:,}",
            f"{name}, with its 90% interval": with_band(row, "error"),
        }
        for row in forecast_records(curve)
    ]


def _finite(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def summary(curve: xr.Dataset, target_error: float | None = None) -> dict[str, Any]:
    """Of the first rule, apart from `curve`. JSON has no infinity, so an unbounded count is null."""
    first, wording = curve.isel(rule=0), Wording(curve, target_error)
    check = json.loads(curve.attrs["data_check"])
    low, high = wording.interval()
    score_se = float(first.anchor_error_se[-1]) + _drift(first) / _Z_95
    figures = {
        "rule": first.rule.item(),
        "verdict": wording.verdict,
        "score": curve.attrs["score"],
        "group": check.get("group"),
        "error": first.full_error.item(),
        "error_se": first.full_error_se.item() if is_balanced(curve) else score_se,
        "balanced_error": first.full_balanced_error.item(),
        "score_se": score_se,
        "score_low": low,
        "score_high": high,
        "n_features": first.n_features.item(),
    }
    scalars = {
        str(name): value.item()
        for name, value in first.items()
        if not value.dims and name not in schema.FULL_SIZE
    }
    plain = (
        curve.assign(error=curve.plain_error, error_se=curve.plain_error_se)
        if "plain_error" in curve
        else curve
    )
    return _finite(figures | scalars) | {
        "n_groups": first.n_groups.item(),
        "class_error": _finite(
            dict(zip(map(str, first["class"].values), first.full_class_error.values.tolist(), strict=True))
        ),
        "findings": list(map(finding_record, wording.findings)),
        "curve": records(plain.drop_vars(list(schema.PLAIN_CURVE), errors="ignore"), schema.CELL),
        "forecast": [
            {key: value for key, value in row.items() if key != "rule"}
            for row in forecast_records(curve.isel(rule=[0]))
        ],
        "samples_needed": None if target_error is None else _finite(wording.needed()),
        "data_check": {key: value for key, value in check.items() if key != "findings"},
        "summary": wording.sentences(),
    }
