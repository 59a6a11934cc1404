"""What to do next, in words."""

from functools import singledispatch

from ...findings.actions import Action, FewerFeatures, LargerK, MoreRows, OtherModel
from ...findings.picks import PickedRows
from ...forecasting.answer import Answer
from ...interface import setting
from ...io.formats.names import grouped
from ..numbers import counted, money
from .spelling import change, title_of, unit_of, with_unit


@singledispatch
def _what(action: Action, answer: Answer) -> str:
    raise TypeError(f"{type(action).__name__} has no sentence in report/table/advice.py.")


@_what.register
def _more_rows(action: MoreRows, answer: Answer) -> str:
    how = "of history" if answer.left_out == "periods" else "at random"
    return f"Label {counted(action.count, f'more {unit_of(answer)}')} {how}, which doubles the data"


@_what.register
def _picked_rows(action: PickedRows, answer: Answer) -> str:
    return f"Label the {counted(action.n_labels, 'picked row')} in place of as many random ones"


@_what.register
def _other_model(action: OtherModel, answer: Answer) -> str:
    return f"Use {title_of(action.model)} ({setting('model', action.model)})"


@_what.register
def _larger_k(action: LargerK, answer: Answer) -> str:
    return f"Let more neighbours vote (the rule {action.k}-NN)"


@_what.register
def _fewer_features(action: FewerFeatures, answer: Answer) -> str:
    return (
        f"Keep {len(action.columns)} of the {action.n_columns} columns ({', '.join(grouped(action.columns))})"
    )


def action_sentence(action: Action, answer: Answer) -> str:
    score, gain = answer.score, answer.gains[answer.actions.index(action)]
    span = f"{change(score, gain.low)} to {change(score, gain.high)}"
    if gain.low <= 0:
        span = f"it may gain nothing, or up to {change(score, gain.high)}"
    moves = "rises" if score.is_higher_better else "falls"
    text = f"{_what(action, answer)}: the {score.title} {moves} by about {with_unit(score, action.gain)} ({span})."
    if action.price is not None:
        text += f" It costs about {money(action.price)}." if action.price else " It needs no labels."
    return text.replace("\n", " ")
