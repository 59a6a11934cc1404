"""A table's answer in sentences. The terminal, the page, the JSON and Prefect all show these."""

import math

from ...curves.scores.ranking import Auc
from ...findings import checks
from ...findings.base import Finding
from ...forecasting.answer import Answer, Need, RuleFigures
from ...forecasting.bands import REACHED, UNLIKELY
from ...forecasting.network import CALIBRATED_GROWTHS
from ...forecasting.verdict import GUESSING, Reason
from ...schema import FORECAST_FACTORS
from ..findings.brief import changes
from ..findings.words import in_words
from ..numbers import counted, money, percent, rounded
from . import decision
from .advice import action_sentence
from .plain_words import in_plain_words
from .spelling import an, spelt, title_of, unit_of, with_range

INTERVALS = "Ranges are 90% intervals: they hold the truth about 9 times in 10."


def is_in_the_answer(finding: Finding) -> bool:
    """And so need not be shown twice."""
    return finding.changed_the_answer if isinstance(finding, checks.Noted) else finding.is_an_assumption


class Wording:
    def __init__(self, answer: Answer) -> None:
        self.answer, self._score, self._lead = answer, answer.score, answer.lead
        self.unit = unit_of(answer)
        self.model = title_of(answer.lead.name, answer.lead.setting)

    @property
    def headline(self) -> str:
        return decision.headline(self.answer)

    def _trained_on(self, rule: RuleFigures) -> str:
        answer = self.answer
        if answer.left_out == "periods":
            return "Trained on the rows before them"
        if answer.is_on_a_sample and rule is self._lead:
            return f"With a sample of {answer.n_trained:,} of the {counted(answer.n_rows, 'row')}"
        rows = f"With all {counted(answer.n_rows, 'row')}"
        return f"{rows} in {counted(answer.n_in_hand, 'group')}" if self.unit == "group" else rows

    def today(self, rule: RuleFigures) -> str:
        who = title_of(rule.name, rule.setting)
        if who != rule.name:
            is_best = self.answer.was_chosen and rule is self._lead
            who = f"the {'best ' if is_best else ''}model, {who},"
        plainly = in_plain_words(self.answer, rule.score.value)
        figure = f"{an(self._score)} of {with_range(self._score, rule.score)}"
        return f"{self._trained_on(rule)}, {who} {plainly}: {figure}."

    def against_the_constant(self) -> str:
        answer, score = self.answer, self._score
        text = f"{score.constant_title} would give {spelt(score, answer.constant)}."
        if answer.has_forecast and not answer.beats_the_constant:
            text += " The model has learnt something, but does not surely beat that."
        return text

    def other_scores(self) -> list[str]:
        lead, lines = self._lead, []
        if not math.isnan(lead.r2):
            lines.append(f"The model's R² is {lead.r2:.2f}.")
        elif self._score.name != "error":
            lines.append(f"The model's plain error, over all cases, is {percent(lead.error)}.")
        if lead.auc and self._score is not Auc:
            lines.append(
                f"The model's AUC is {with_range(Auc, lead.auc)}, where 0.5 is guessing and 1 is perfect."
            )
        return lines

    def worst_class(self) -> list[str]:
        """An overall rate can hide a class that is mostly missed."""
        tested = [own for own in self.answer.classes if not math.isnan(own.error)]
        if not (tested and self._score.units == "percent"):
            return []
        tested.sort(key=lambda own: -own.error)
        if not tested[0].error:
            return []
        shown = tested if len(tested) == 2 else tested[:1]
        misses = " and ".join(f'{percent(own.error)} of the class "{own.name}"' for own in shown)
        text = f"The model misses {misses}".replace("\n", " ")
        if self._lead.is_fitted and self._score.has_threshold:
            text += ", at a tuned threshold that a deployment must set too"
        return [f"{text}."]

    def baseline(self) -> str:
        return " ".join([self.against_the_constant(), *self.worst_class()])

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
        if self._lead.score.low <= self.answer.naive <= self._lead.score.high:
            return [f"A plain random split would show {an(self._score)} of {naive}, which is about the same."]
        return [f"A plain random split would show {an(self._score)} of {naive}, which misleads: it {why}."]

    def assumptions(self) -> list[str]:
        return [*(in_words(own) for own in self.answer.findings if is_in_the_answer(own)), *self.naive()]

    def expectation(self) -> str:
        ahead = self._lead.forecast
        whole, twice, eightfold = (
            with_range(self._score, ahead[FORECAST_FACTORS.index(times)].score) for times in (1, 2, 8)
        )
        if self.answer.is_on_a_sample:  # The verdict is the gain over all the rows, and not over the sample.
            return (
                f"With all {counted(self.answer.n_rows, 'row')}, expect {an(self._score)} of {whole}; "
                f"with twice the rows, {twice}; with eight times, {eightfold}."
            )
        more = "history" if self.answer.left_out == "periods" else f"{self.unit}s"
        return f"With twice the {more}, expect {an(self._score)} of {twice}; with eight times, {eightfold}."

    def back_test(self) -> str:
        test = self._lead.back_test
        if self.answer.left_out == "periods":
            return "The forecast is untested here, and assumes that more rows would be like these."
        if test is None:
            why = "There are too few groups" if self.unit == "group" else "The table is too small"
            return f"{why} to test the forecast, so take it as rough."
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
            Reason.TOO_FEW: "The table is too small for a forecast, and this figure is rough.",
            Reason.TOO_NOISY: "There is too little data for this figure to be firm, so there is no forecast.",
            Reason.GUESSING: "Nothing shows that it has learnt anything, so there is no forecast.",
        }.get(self.answer.reason):
            return unfounded
        if self.answer.is_on_a_sample:
            return (
                "The forecast is rough: it starts from the sample, and forecasts have been tested "
                f"only up to {CALIBRATED_GROWTHS[-1]} times the rows that they start from."
            )
        if self._lead.back_test is None:
            return self.back_test()
        if self._lead.back_test.has_held:
            return "The forecast passed a trial: given an eighth of your data, it foresaw today's score."
        return "The forecast is rough: given an eighth of your data in a trial, it missed today's score."

    def _in_all(self, count: float) -> str:
        """Rounded, but never to the wrong side of what is in hand."""
        shown, in_hand = float(rounded(count).replace(",", "")), self.answer.n_in_hand
        return f"{max(shown, in_hand + 1) if count >= in_hand else min(shown, in_hand):,.0f}"

    def _how_much(self, need: Need) -> str:
        count, low, high = need.n_samples
        units, in_hand = f"{self.unit}s in all", self.answer.n_in_hand
        price = ""
        if need.price and self.answer.label_cost:
            total = rounded(need.price) if need.price >= 100 else money(need.price)
            price = f", costing about {total} at {self.answer.label_cost:,g} a label"
        if need.verdict == UNLIKELY:
            return f"Even {CALIBRATED_GROWTHS[-1]} times the {self.unit}s are not expected to get there."
        if decision.are_rows_in_hand_enough(self.answer, need):
            guess = f"The best guess is that it takes about {self._in_all(count)} of the rows in hand"
            if math.isfinite(high):
                return f"{guess} ({self._in_all(low)} to {self._in_all(high)})."
            return f"{guess}, but no number is sure to be enough."
        if math.isfinite(high):
            extra = decision.more_needed(self.answer, need)
            span = f"{self._in_all(low)} to {self._in_all(high)}"
            return (
                f"It takes about {self._in_all(count)} {units} ({span}), which is about {extra} more{price}."
            )
        least = (
            f"It takes at least {self._in_all(low)} {units}" if math.isfinite(low) else "It is out of sight"
        )
        if self._lead.score.low <= need.target <= self._lead.score.high:
            least = "Today's range already includes it"
        elif self.answer.is_on_a_sample and low <= in_hand:
            least = "With luck, the rows in hand would do"
        elif low <= in_hand or rounded(low) == rounded(in_hand):
            least = f"With luck, a few more {self.unit}s would do"
        if math.isfinite(count):
            guess = f"about {decision.more_needed(self.answer, need)} more {self.unit}s{price}"
            return f"{least}. The best guess is {guess}, but no number is sure to be enough."
        return f"{least}, and the best guess is that more {self.unit}s will not get there."

    def target_answer(self) -> list[str]:
        if (need := self.answer.need) is None:
            return []
        asked = f"The target, {an(self._score)} of {spelt(self._score, need.target)}:"
        parts = [f"{asked} {need.verdict}."]
        if need.verdict == GUESSING:
            parts = [f"{asked} not met in any useful sense, since the model is {GUESSING}."]
        elif need.verdict == REACHED:
            if self._lead.score.low <= need.target <= self._lead.score.high:
                parts.append("The range still allows a worse score than that.")
        elif self.answer.has_forecast:
            parts.append(self._how_much(need))
        if need.met_by and self.answer.is_founded:
            parts.append(f"Another model, {title_of(need.met_by)}, meets it with the data in hand.")
        return [" ".join(parts)]

    def outlook(self) -> list[str]:
        if self.answer.has_forecast and self.answer.reason is not Reason.NO_ERROR_LEFT:
            return [self.expectation(), *self.target_answer()]
        return self.target_answer()

    def first_step(self) -> str:
        return decision.first_step(self.answer)

    def other_steps(self) -> list[str]:
        steps = (action_sentence(action, self.answer) for action in self.answer.actions)
        return [step for step in steps if step != self.first_step()]

    def changes(self) -> list[str]:
        return changes([own for own in self.answer.findings if not is_in_the_answer(own)])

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

    def sentences(self) -> list[str]:
        """The first screen, a topic to a line."""
        lines = [
            f"{self.headline}.",
            self.today(self._lead),
            self.baseline(),
            *self.outlook(),
            f"First: {self.first_step()}",
            *self.assumptions(),
            " ".join(self.changes()),
            f"{self.trust()} {INTERVALS}",
        ]
        return list(filter(None, lines))

    def details(self) -> list[str]:
        return [
            *(f"Also: {step}" for step in self.other_steps()),
            *self.other_scores(),
            *self.families(),
            *map(self.today, self.answer.rules[1:]),
            *([self.back_test()] if self.answer.has_forecast and self._lead.back_test else []),
            *self.limits(),
        ]


def forecast_table(answer: Answer) -> list[dict[str, str]]:
    """A row per size, and a column per rule."""
    return [
        {f"labelled {unit_of(answer)}s": f"{points[0].n_samples:,}"}
        | {
            f"{answer.score.title} of {rule.name}": with_range(answer.score, point.score)
            for rule, point in zip(answer.rules, points, strict=True)
        }
        for points in zip(*(rule.forecast for rule in answer.rules), strict=True)
    ]
