"""A table's answer in sentences. The terminal, the page, the JSON and Prefect all show these."""

import math
from typing import NamedTuple

from ...curves.scores.ranking import Auc
from ...curves.splits import FEWEST
from ...findings import checks
from ...findings.base import Finding
from ...forecasting.answer import Answer, Need, RuleFigures
from ...forecasting.bands import REACHED, UNLIKELY
from ...forecasting.network import CALIBRATED_GROWTHS
from ...forecasting.verdict import GUESSING, HELPS, Reason
from ...schema import FORECAST_FACTORS
from ..findings.words import in_words
from ..numbers import counted, percent, rounded
from .advice import action_sentence, money
from .spelling import an, capitalised, spelt, title_of, unit_of, with_range

_CASES = {"rows": "new cases", "groups": "cases from a new group", "periods": "later cases"}


class Figure(NamedTuple):
    name: str
    value: str
    detail: str


def is_in_the_answer(finding: Finding) -> bool:
    """And so need not be shown twice."""
    return finding.changed_the_answer if isinstance(finding, checks.Noted) else finding.is_an_assumption


def _in_a_hundred(rate: float) -> str:
    scale = next((scale for scale in (100, 1000, 10_000) if rate * scale >= 1.5), 100_000)
    return f"about {round(rate * scale)} in {scale:,}" if rate * scale >= 0.5 else "none"


class Wording:
    def __init__(self, answer: Answer) -> None:
        self.answer, self._score, self._lead = answer, answer.score, answer.lead
        self.unit = unit_of(answer)
        self.model = title_of(answer.lead.name, answer.lead.setting)

    @property
    def headline(self) -> str:
        few = "rows" if self.answer.n_rows < FEWEST["rows"] else self.answer.left_out
        return {
            Reason.IN_DOUBT: "Cannot tell: this may not be a new case's score",
            Reason.TOO_FEW: f"Cannot tell: there are too few {few}",
            Reason.TOO_NOISY: f"Cannot tell: there are too few {few} to show that it beats guessing",
            Reason.GUESSING: "No better than guessing",
            Reason.NO_ERROR_LEFT: "More data helps little: no error was seen",
            Reason.FORECAST: "More data helps" if self.answer.verdict == HELPS else "More data helps little",
        }[self.answer.reason]

    def _trained_on(self, rule: RuleFigures) -> str:
        answer = self.answer
        if answer.left_out == "periods":
            return "Trained on the rows before them"
        if answer.n_trained < answer.n_in_hand and rule is self._lead:
            return f"With a sample of {answer.n_trained:,} of the {counted(answer.n_rows, 'row')}"
        rows = f"With all {counted(answer.n_rows, 'row')}"
        return f"{rows} in {counted(answer.n_in_hand, 'group')}" if self.unit == "group" else rows

    def today(self, rule: RuleFigures) -> str:
        value, low, high = (spelt(self._score, own) for own in rule.score)
        who = title_of(rule.name, rule.setting)
        if self.answer.was_chosen and who != rule.name:
            who = f"the best model, {who},"
        elif who != rule.name:
            who = f"the model, {who},"
        start = f"{self._trained_on(rule)}, {who}"
        cases = f"{_CASES[self.answer.left_out]} (95% interval {low} to {high})"
        if self._score.name == "error":
            return f"{start} errs on {value} of {cases}."
        about = (
            f' for "{self.answer.positive}"' if self._score.has_positive and self._score is not Auc else ""
        )
        beside = (
            f"errs on {percent(rule.error)} of them" if math.isnan(rule.r2) else f"its R² is {rule.r2:.2f}"
        )
        return f"{start} has {an(self._score)}{about} of {value} on {cases}, and {beside}."

    def against_the_constant(self) -> str:
        answer, score = self.answer, self._score
        has = "errs on" if score.name == "error" else f"has {an(score)} of"
        text = f"{score.constant_title} {has} {spelt(score, answer.constant)}."
        if answer.has_forecast and not answer.beats_the_constant:
            text += " The model has learnt something, but does not surely beat that on this score."
        if self._lead.auc and score is not Auc:
            text += f" The model's AUC is {with_range(Auc, self._lead.auc)}, where 0.5 is guessing and 1 is perfect."
        return text

    def worst_class(self) -> list[str]:
        tested = [own for own in self.answer.classes if not math.isnan(own.error)]
        if not (tested and self._score.units == "percent" and self._score.exact_loss):
            return []
        worst = max(tested, key=lambda own: own.error)
        text = f'It misses {percent(worst.error)} of the class "{worst.name}".'
        if self._lead.is_fitted:
            text += (
                " It is judged at the threshold that did best on its training rows, which a deployment must "
                "set too."
            )
        return [text]

    def naive(self) -> list[str]:
        if self.answer.naive is None:
            return []
        kinds = {type(finding) for finding in self.answer.findings}
        reasons = {
            checks.Leak: "reads the label from another column",
            checks.Copies: "tests on copies of its training rows",
            checks.Groups: "tests on groups that it has trained on",
            checks.Blocks: "tests on rows beside those that it has trained on",
            checks.Drift: "trains on later rows too",
            checks.InTime: "trains on later rows too",
        }
        why = (
            " and ".join(reason for kind, reason in reasons.items() if kind in kinds) or "counts every repeat"
        )
        naive = spelt(self._score, self.answer.naive)
        return [f"A plain random split would give {an(self._score)} of {naive}, but it {why}."]

    def assumptions(self) -> list[str]:
        return [*(in_words(own) for own in self.answer.findings if is_in_the_answer(own)), *self.naive()]

    def expectation(self) -> str:
        ahead = self._lead.forecast
        twice, eightfold = (
            with_range(self._score, ahead[FORECAST_FACTORS.index(times)].score) for times in (2, 8)
        )
        more = "history" if self.answer.left_out == "periods" else f"{self.unit}s"
        return f"Expect {twice} with twice the {more}, and {eightfold} with eight times; these are 90% intervals."

    def back_test(self) -> str:
        test = self._lead.back_test
        if self.answer.left_out == "periods":
            return "A forecast in time has no back-test, and assumes that older rows would be like these."
        if test is None:
            why = "There are too few groups" if self.unit == "group" else "The table is too small"
            return f"{why} for a back-test, so take the forecast as rough."
        place = (
            "inside that interval" if test.has_held else "outside it, so the forecast's intervals are widened"
        )
        return (
            f"Back-test: from {test.n_samples:,} of your {self.unit}s, the forecast of today's figure is "
            f"{with_range(self._score, test.forecast)}. The measured "
            f"{spelt(self._score, self._lead.score.value)} is {place}."
        )

    def trust(self) -> str:
        if unfounded := {
            Reason.IN_DOUBT: "Do not rely on this figure. Repeat the command, which now allows for what it finds.",
            Reason.TOO_FEW: "The table is too small for a back-test or a forecast, and this figure is rough.",
            Reason.TOO_NOISY: "There is too little data for this figure to be firm, so there is no forecast.",
            Reason.GUESSING: "Nothing shows that it has learnt anything, so there is no forecast.",
        }.get(self.answer.reason):
            return unfounded
        if self._lead.back_test is None:
            return self.back_test()
        if self._lead.back_test.has_held:
            return (
                "Today's figure is measured. The forecast passed a trial: it foresaw that from an eighth of "
                "your data."
            )
        return (
            "Today's figure is measured. The forecast missed it in a trial on an eighth of your data, so it "
            "is rough."
        )

    def _in_all(self, count: float) -> str:
        """Rounded, but never to the wrong side of what is in hand."""
        shown, in_hand = float(rounded(count).replace(",", "")), self.answer.n_in_hand
        return f"{max(shown, in_hand + 1) if count >= in_hand else min(shown, in_hand):,.0f}"

    def _how_much(self, need: Need) -> str:
        count, low, high = need.n_samples
        units, in_hand = f"{self.unit}s in all", self.answer.n_in_hand
        price = "" if need.price is None else f", for about {money(need.price)}"
        if need.verdict == UNLIKELY:
            return f"Even {CALIBRATED_GROWTHS[-1]} times the {self.unit}s are not expected to get there."
        if math.isfinite(high):
            span, extra = f"{self._in_all(low)} to {self._in_all(high)}", rounded(max(1, count - in_hand))
            return (
                f"It takes about {self._in_all(count)} {units} ({span}), which is about {extra} more{price}."
            )
        least = (
            f"It takes at least {self._in_all(low)} {units}" if math.isfinite(low) else "It is out of sight"
        )
        if low < in_hand:
            least = "Today's figure is within noise of it"
        if math.isfinite(count):
            return f"{least}, and the best guess is {self._in_all(count)} {units}{price}."
        return f"{least}, and the best guess is that more {self.unit}s will not get there."

    def target_answer(self) -> list[str]:
        if (need := self.answer.need) is None:
            return []
        asked = f"{capitalised(an(self._score))} of {spelt(self._score, need.target)}:"
        parts = [f"{asked} {need.verdict}."]
        if need.verdict == GUESSING:
            parts = [f"{asked} not met in any useful sense, since the model is {GUESSING}."]
        elif need.verdict == REACHED:
            if self._lead.score.low <= need.target <= self._lead.score.high:
                parts.append("The interval still allows a worse score than that.")
        elif self.answer.has_forecast:
            parts.append(self._how_much(need))
        if need.met_by and self.answer.is_founded:
            parts.append(f"Another model, {title_of(need.met_by)}, meets it with the data in hand.")
        return [" ".join(parts)]

    def outlook(self) -> list[str]:
        if self.answer.has_forecast and self.answer.reason is not Reason.NO_ERROR_LEFT:
            return [self.expectation(), *self.target_answer()]
        return self.target_answer()

    def advice(self) -> list[str]:
        return [action_sentence(action, self.answer) for action in self.answer.actions]

    def families(self) -> list[str]:
        listed = [
            f"{title_of(own.name, own.setting)} {spelt(self._score, own.score.value)}"
            for own in self.answer.families
        ]
        return [f"The {self._score.title} of each built-in model: {', '.join(listed)}."] if listed else []

    def limits(self) -> list[str]:
        """They rest on the same rows as the figure, and share any doubt about it."""
        answer = self.answer
        if not answer.is_founded:
            return []
        who = (
            "any model"
            if answer.families or "boosting_error" in answer.traits
            else "a model that uses this distance"
        )
        low, high = (spelt(self._score, own) for own in answer.floor[1:])
        lines = [f"The best {self._score.title} that {who} can have is estimated at {low} to {high}."]
        if not math.isnan(dimension := answer.traits["intrinsic_dimension"]):
            lines.append(f"The intrinsic dimension is estimated at {dimension:.1f}.")
        return lines

    def key_figures(self) -> list[Figure]:
        value, low, high = (spelt(self._score, own) for own in self._lead.score)
        detail = f"likely {low} to {high}"
        if self._score.name == "error":
            detail = f"wrong on {_in_a_hundred(self._lead.score.value)} new cases; {detail}"
        return [
            Figure(f"{capitalised(self._score.title)} today, of {self.model}", value, detail),
            Figure(self._score.constant_title, spelt(self._score, self.answer.constant), "the score to beat"),
        ]

    def measured(self) -> list[str]:
        return [self.today(self._lead), *self.assumptions(), *self.worst_class(), self.against_the_constant()]

    def sentences(self) -> list[str]:
        """The first screen."""
        return [
            f"{self.headline}.",
            *self.measured(),
            *self.outlook(),
            *(f"Next, {place}: {text}" for place, text in enumerate(self.advice(), 1)),
            self.trust(),
        ]

    def details(self) -> list[str]:
        return [
            *self.families(),
            *map(self.today, self.answer.rules[1:]),
            *([self.back_test()] if self.answer.has_forecast and self._lead.back_test else []),
            *self.limits(),
        ]


def forecast_table(answer: Answer) -> list[dict[str, str]]:
    """A row per size, and a column per rule."""
    return [
        {f"training {unit_of(answer)}s": f"{points[0].n_samples:,}"}
        | {
            f"{rule.name} {answer.score.title} (90% interval)": with_range(answer.score, point.score)
            for rule, point in zip(answer.rules, points, strict=True)
        }
        for points in zip(*(rule.forecast for rule in answer.rules), strict=True)
    ]
