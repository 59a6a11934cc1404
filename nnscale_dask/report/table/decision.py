"""Whether to buy labels, and what to do first. A target, where there is one, decides both."""

from ...curves.splits import FEWEST
from ...findings.actions import Action, FewerFeatures, LargerK, OtherModel
from ...findings.picks import PickedRows
from ...forecasting.answer import Answer, Need
from ...forecasting.bands import LIKELY, REACHED, UNLIKELY
from ...forecasting.verdict import HELPS, Reason
from ...interface import setting
from ..numbers import rounded
from .advice import action_sentence
from .spelling import title_of, unit_of

_BETTER_COLUMNS = "Look for new columns that say more about what is predicted."


def _is_free(action: Action) -> bool:
    return isinstance(action, OtherModel | LargerK | FewerFeatures)


def more_needed(answer: Answer, need: Need) -> str:
    return rounded(max(1, need.n_samples.value - answer.n_in_hand))


def are_rows_in_hand_enough(answer: Answer, need: Need) -> bool:
    """By the best guess, for a model that missed the target on a sample of them."""
    return answer.is_on_a_sample and need.verdict != REACHED and need.n_samples.value <= answer.n_in_hand


def _without_a_forecast(answer: Answer) -> str:
    few = "rows" if answer.n_rows < FEWEST["rows"] else answer.left_out
    return {
        Reason.IN_DOUBT: "Cannot tell: this may not be a new case's score",
        Reason.TOO_FEW: f"Cannot tell: there are too few {few}",
        Reason.TOO_NOISY: f"Cannot tell: there are too few {few} to show that the model beats guessing",
        Reason.GUESSING: "Do not buy labels yet: the model is no better than guessing",
    }[answer.reason]


def _is_surely_met(answer: Answer, need: Need) -> bool:
    now = answer.lead.score
    return need.verdict == REACHED and not now.low <= need.target <= now.high


def _for_a_target(answer: Answer, need: Need) -> str:
    if _is_surely_met(answer, need):
        return "No more labels are needed: the target is met"
    if need.verdict == REACHED:
        return "The target seems to be met, but narrowly"
    if are_rows_in_hand_enough(answer, need):
        return "Do not buy labels yet: training on all the rows may reach the target"
    if need.verdict == LIKELY:
        return f"About {more_needed(answer, need)} more labelled {unit_of(answer)}s should reach the target"
    if need.verdict == UNLIKELY:
        return "Do not buy labels for this target: they are unlikely to reach it"
    if answer.verdict == HELPS:
        return "More labels should help, but may not reach the target"
    return "More labels are a poor bet: they help little, and may not reach the target"


def headline(answer: Answer) -> str:
    need = answer.need
    if need and need.met_by and answer.is_founded:
        return "Do not buy labels yet: another model meets the target"
    if answer.reason not in (Reason.FORECAST, Reason.NO_ERROR_LEFT):
        return _without_a_forecast(answer)
    if answer.reason is Reason.NO_ERROR_LEFT:
        return "More labels are not worth buying: no error was seen"
    if not answer.beats_the_constant:
        outlook = "may help, but" if answer.verdict == HELPS else "help little, and"
        return f"More labels {outlook} the model does not yet surely beat a fixed guess"
    if need:
        return _for_a_target(answer, need)
    if answer.verdict != HELPS:
        return "More labels are probably not worth buying: they help little"
    if answer.actions and _is_free(answer.actions[0]):
        return "More labels should help, but a free change helps more"
    return "More labels are probably worth buying"


def first_step(answer: Answer) -> str:
    """It never says to buy where the headline says not to. A change that costs nothing comes before any purchase."""
    need, units = answer.need, f"{unit_of(answer)}s"
    kind = "periods" if answer.left_out == "periods" else units
    small_batch = f"Label a small batch of new {kind}, and measure again before a larger purchase."
    if need and answer.has_forecast and answer.beats_the_constant and _is_surely_met(answer, need):
        return "Use the model, and watch its score on new cases."
    if free := next(filter(_is_free, answer.actions), None):
        return action_sentence(free, answer)
    if need and need.met_by and answer.is_founded:
        return f"Try {title_of(need.met_by)} ({setting('model', need.met_by)})."
    match answer.reason:
        case Reason.IN_DOUBT:
            return "Measure it again."
        case Reason.TOO_FEW | Reason.TOO_NOISY:
            return small_batch
        case Reason.GUESSING:
            return f"Check the labels. {_BETTER_COLUMNS}"
        case Reason.NO_ERROR_LEFT:
            return "Check that every column will be known for a new case, and then use the model."
    if not answer.beats_the_constant:
        return small_batch if answer.verdict == HELPS else _BETTER_COLUMNS
    if need and need.verdict == REACHED:
        return "Check the model on fresh cases before you rely on the target."
    if need and are_rows_in_hand_enough(answer, need):
        return "Train the model on all the rows, and measure it on some that you hold out."
    if need and need.verdict == LIKELY:
        return (
            f"Label about {more_needed(answer, need)} more {units} in batches, and measure again after each."
        )
    if need and need.verdict == UNLIKELY:
        return f"{_BETTER_COLUMNS} Otherwise, ease the target."
    if answer.verdict == HELPS and answer.actions:
        # Picks are an action only if they beat random rows, and their count is the user's budget.
        picks = [action for action in answer.actions if isinstance(action, PickedRows)]
        return action_sentence((picks or answer.actions)[0], answer)
    return _BETTER_COLUMNS
