"""A table's answer in sentences and as plain data. The terminal, the page, the JSON and Prefect all show these."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import xarray as xr

from ... import schema
from ...curves.scores.base import Z_95
from ...curves.splits import FEWEST
from ...findings.base import Finding, restored
from ...findings.legacy import About, found
from ...forecasting.any_curve import samples_needed
from ...forecasting.bands import drift_of
from ...forecasting.floor import MOST_BOOSTED_CLASSES
from ...forecasting.verdict import (
    GUESSING,
    HELPS,
    NO_ERROR,
    Reason,
    constant_error,
    has_missed_back_test,
    is_balanced,
    judge,
)
from ...interface import speaking_to
from ..findings.words import finding_record, in_words
from ..numbers import counted, percent, points, rounded
from ..records import forecast_records, records, with_band
from .advice import action_records

_IN_HEADLINE = (
    About.GROUPS,
    About.TIME,
    About.SLIGHT_ORDER,
    About.COPIES,
    About.RARE_CLASS,
    About.MANY_NUMBERS,
    About.SAMPLED,
)
_UNSEEN_ERRORS = 3  # The rule of three: so many are still likely, at 95%, where none was seen.
_CASES = {"rows": "new cases", "groups": "cases from a new group", "periods": "later cases"}


def data_check(about: Mapping[str, Any], findings: Sequence[Finding]) -> dict[str, Any]:
    """For a store. The notes are for those who read it with plain xarray, and are the same whoever wrote it."""
    with speaking_to("command"):
        return {
            **about,
            "notes": list(map(in_words, findings)),
            "findings": [one.record() for one in findings],
        }


def stored_target(curve: xr.Dataset) -> float | None:
    return json.loads(curve.attrs.get("target_error", "null"))


def stored_findings(attributes: Mapping[str, Any]) -> list[Finding]:
    stored = json.loads(attributes.get("data_check", "{}")).get("findings", ())
    return [restored(record) for record in stored if "type" in record]


def check_notes(attributes: Mapping[str, Any]) -> list[str]:
    """A store of format 1 has only sentences."""
    if findings := stored_findings(attributes):
        return list(map(in_words, findings))
    return json.loads(attributes.get("data_check", "{}")).get("notes", [])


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
        self.doubts = [finding for finding in self.findings if getattr(finding, "casts_doubt", False)]
        self._is_unfounded = self.reason in (Reason.IN_DOUBT, Reason.TOO_FEW)
        self._is_boosted = first.n_classes.item() <= MOST_BOOSTED_CLASSES
        has_forecast = bool(first.forecast_error_high.notnull().all())
        has_learnt = self.reason not in (Reason.GUESSING, Reason.TOO_NOISY)
        self.shows_forecast = has_forecast and has_learnt and not self._is_unfounded

    @property
    def headline(self) -> str:
        if self.reason is Reason.IN_DOUBT:
            return f"Cannot tell: {_doubt_in_brief(self.doubts)}"
        few = "rows" if self._first.n_rows < FEWEST["rows"] else self._left_out
        return {
            Reason.TOO_FEW: f"Cannot tell: there are too few {few}",
            Reason.TOO_NOISY: "Cannot tell: it may be no better than guessing",
            Reason.GUESSING: "No better than guessing",
            Reason.NO_ERROR_LEFT: "More data helps little: no error was seen",
            Reason.BACK_TEST: "Cannot tell: the forecast failed a test on your own rows",
            Reason.FORECAST: "More data helps" if self.verdict == HELPS else "More data helps little",
        }[self.reason]

    def _margin(self, row: xr.Dataset) -> float:
        """Half of the 95% interval. Where every case went one way, the standard error is zero and says nothing."""
        error, margin = float(row.anchor_error[-1]), Z_95 * float(row.anchor_error_se[-1])
        if math.isnan(margin) or NO_ERROR <= error <= 1 - NO_ERROR:
            return margin
        n_tested = self._in_hand
        if self._left_out == "periods":
            n_tested = row.n_rows.item() - self._in_hand
        return max(margin, _UNSEEN_ERRORS / n_tested)

    def standard_error(self) -> float:
        """Of the score, widened so that 1.96 of them reach the interval's upper end."""
        return (self._margin(self._first) + drift_of(self._first)) / Z_95

    def interval(self, row: xr.Dataset | None = None) -> tuple[float, float]:
        """95%, of the score."""
        row = self._first if row is None else row
        error, margin = float(row.anchor_error[-1]), self._margin(row)
        if math.isnan(margin):
            return 0, 1
        return max(0, error - margin), min(1, error + margin + drift_of(row))

    def _tested_on(self) -> str:
        has_too_few_groups = any("error_as_rows" in one.facts for one in self.doubts)
        if self.reason is Reason.IN_DOUBT and not has_too_few_groups:
            return "cases like these, taken as they stand"
        return _CASES[self._left_out]

    def _trained_on(self) -> str:
        if self._left_out == "periods":
            return f"With the {counted(self._in_hand, 'row')} before them"
        rows = f"With all {counted(self._first.n_rows.item(), 'row')}"
        return f"{rows} in {counted(self._in_hand, 'group')}" if self.unit == "group" else rows

    def _error_today(self, row: xr.Dataset) -> str:
        low, high = map(percent, self.interval(row))
        score = percent(float(row.anchor_error[-1]))
        who = f"{self._trained_on()}, {row.rule.item()}"
        cases = f"{self._tested_on()} (95% interval {low} to {high})"
        if is_balanced(row):
            plain = percent(row.full_error.item())
            return f"{who} has a balanced error of {score} on {cases}, and errs on {plain} of them."
        return f"{who} errs on {score} of {cases}."

    def errors_today(self) -> list[str]:
        return [self._error_today(self._curve.isel(rule=at)) for at in range(self._curve.sizes["rule"])]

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

    @property
    def _has_back_test(self) -> bool:
        return bool(self._first.back_test_samples and self._first.back_test_error.notnull())

    def back_test(self) -> str:
        first = self._first
        if self._left_out == "periods":
            return "A forecast in time has no back-test, and assumes that older rows would be like these."
        if not self._has_back_test:
            why = "There are too few groups" if self.unit == "group" else "The table is too small"
            return f"{why} for a back-test, so take the forecast as rough."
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
            return "There is too little data for this figure to be firm, so there is no forecast."
        if self.reason is Reason.GUESSING:
            return "Nothing shows that this rule has learnt anything, so there is no forecast."
        if self.reason is Reason.BACK_TEST:
            return "Today's figure is measured. A trial forecast of it from an eighth of your data missed."
        if self._has_back_test:
            return "Today's figure is measured. It lies in the range that an eighth of your data forecast."
        return self.back_test()

    def needed(self) -> dict[str, Any]:
        assert self._target is not None
        needed = samples_needed(self._curve.isel(rule=[0]), self._target).isel(rule=0, n_features=0)
        return {str(name): value.item() for name, value in needed.items()}

    def _in_all(self, count: float) -> str:
        """Rounded, but never to the wrong side of what is in hand."""
        shown = float(rounded(count).replace(",", ""))
        shown = max(shown, self._in_hand + 1) if count >= self._in_hand else min(shown, self._in_hand)
        return f"{shown:,.0f}"

    def _how_much(self, needed: Mapping[str, Any]) -> str | None:
        count, low, high = (needed[f"n_samples{end}"] for end in ("", "_low", "_high"))
        units = f"{self.unit}s in all"
        if math.isfinite(high):
            span = f"{self._in_all(low)} to {self._in_all(high)}"
            extra = rounded(max(1, count - self._in_hand))
            return f"It takes about {self._in_all(count)} {units} ({span}), which is about {extra} more."
        if not math.isfinite(low):
            return None
        if low < self._in_hand:
            return f"Today's {self.score_name} is within noise of it."
        guess = f", and the best guess is {self._in_all(count)}" if math.isfinite(count) else ""
        return f"It takes at least {self._in_all(low)} {units}{guess}."

    def _trees_meet(self, target: float) -> bool:
        """And beat the constant answer, which meets any target that is loose enough."""
        if "boosting_error" not in self._first:
            return False
        error, standard_error = self._first.boosting_error.item(), self._first.boosting_error_se.item()
        return error <= target and error + 2 * standard_error < constant_error(self._curve)

    def target_answer(self) -> list[str]:
        if self._target is None:
            return []
        needed = self.needed()
        verdict = needed["verdict"]
        article = "A" if is_balanced(self._curve) else "An"
        asked = f"{article} {self.score_name} of {percent(self._target)}:"
        if self._is_unfounded:
            return [f"{asked} {verdict}."]
        if verdict == "already reached":
            caution = (
                " The interval still allows more than that." if self.interval()[1] > self._target else ""
            )
            return [f"{asked} {verdict}.{caution}"]
        parts: list[str | None]
        if verdict == GUESSING:
            parts = [f"{asked} not met in any useful sense, since the rule is {GUESSING}."]
        elif verdict == "cannot tell" and (drift := drift_of(self._first)):
            parts = [f"{asked} {verdict}.", f"A later case may add {points(drift)} points to any forecast."]
        else:
            parts = [f"{asked} {verdict}.", self._how_much(needed)]
        if self._trees_meet(self._target):
            trees = "Boosted trees meet" if self._is_boosted else "One deep tree meets"
            parts.append(f"{trees} it with the data in hand.")
        return [" ".join(filter(None, parts))]

    def _rivals(self) -> list[str]:
        first, lines = self._first, []
        gives = "gives a balanced error of" if is_balanced(self._curve) else "errs on"
        if "best_k_error" in first and first.best_k_error.notnull():
            lines.append(
                f"Of k from 1 to 31, the best is {int(first.best_k)}. Tested on rows that had no say in "
                f"choosing it, the best k {gives} {percent(first.best_k_error.item())}."
            )
        if "boosting_error" in first and first.boosting_error.notnull():
            model = "boosted trees" if self._is_boosted else "one deep tree"
            score = percent(first.boosting_error.item())
            lines.append(f"A quick model of another kind, {model}, {gives} {score}.")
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
        return [] if self._is_unfounded else [*self._rivals(), self._floor()]

    def doubt_sentences(self) -> list[str]:
        return list(map(in_words, self.doubts))

    def context_sentences(self) -> list[str]:
        """What was done about groups, time, copies and classes."""
        return [
            in_words(one)
            for one in self.findings
            if one.kind in _IN_HEADLINE and not getattr(one, "casts_doubt", False)
        ]

    def outlook(self) -> list[str]:
        if self.shows_forecast and self.reason is not Reason.NO_ERROR_LEFT:
            return [self.expectation(), *self.target_answer()]
        return self.target_answer()

    def advice(self) -> list[str]:
        return [action["text"] for action in action_records(self._curve)]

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
            *(f"Next, {place}: {text}" for place, text in enumerate(self.advice(), 1)),
            *([self.back_test()] if self.shows_forecast else []),
            *self.limits(),
        ]


def _doubt_in_brief(doubts: Sequence[Finding]) -> str:
    """A leak comes first, since it spoils every other figure."""
    if not doubts:
        return "the rows may not be independent"
    finding = next((one for one in doubts if one.kind == About.LEAK), doubts[0])
    if finding.kind == About.LEAK:
        without = percent(cast(float, finding.facts["error"]))
        return f"{finding.column} gives the label away, and without it the figure is {without}"
    if finding.kind == About.SCATTERED_COPIES:
        return "many rows are copies of others"
    if finding.kind == About.ORDER:
        return "the order of the rows matters"
    if "error" in finding.facts:
        return f"rows may belong together by {finding.column}"
    return f"{finding.column} has too few groups"


def is_in_the_answer(finding: Finding) -> bool:
    """And so need not be shown twice."""
    return getattr(finding, "casts_doubt", False) or finding.kind in _IN_HEADLINE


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
    score_se = wording.standard_error()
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
        "actions": action_records(curve),
        "curve": records(plain.drop_vars(list(schema.PLAIN_CURVE), errors="ignore"), schema.CELL),
        "forecast": [
            _finite({key: value for key, value in row.items() if key != "rule"})
            for row in forecast_records(curve.isel(rule=[0]))
        ],
        "samples_needed": None if target_error is None else _finite(wording.needed()),
        "data_check": {key: value for key, value in check.items() if key != "findings"},
        "summary": wording.sentences(),
    }
