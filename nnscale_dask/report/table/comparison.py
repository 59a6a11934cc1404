"""A comparison of sets of features, in words, as a picture and as plain data. The best set comes first."""

import math
from collections.abc import Sequence
from typing import BinaryIO

import xarray as xr

from ... import schema
from ...forecasting.comparison import Standing
from ...forecasting.network import CALIBRATED_GROWTHS
from ...forecasting.verdict import Reason
from ..numbers import rounded
from ..svg import Series
from .charts import chart_of
from .picture import save_series
from .plain_data import Record, finite
from .series import measured, near_today
from .spelling import an, change, spelt, title_of, unit_of, with_range, with_unit
from .wording import INTERVALS, Wording

Standings = Sequence[Standing]


def _has_learnt(own: Standing) -> bool:
    return own.answer.reason in (Reason.FORECAST, Reason.NO_ERROR_LEFT)


def headline(sets: Standings) -> str:
    best, *others = sets
    if all(own.answer.reason is Reason.GUESSING for own in sets):
        return "No winner: no set is better than guessing"
    if not _has_learnt(best):
        return f'No clear winner: "{best.name}" leads, but is not shown to beat guessing'
    if close := [f'"{own.name}"' for own in others if not own.is_behind]:
        return f'No clear winner: "{best.name}" is too close to {" and ".join(close)}'
    gap = with_unit(best.answer.score, others[0].gap.value)
    return f'"{best.name}" wins: its {best.answer.score.title} is {gap} better than the next'


def _gap(own: Standing) -> str:
    score, (gap, low, high) = own.answer.score, own.gap
    if math.isnan(low):
        return f"{with_unit(score, gap)} worse"
    span = f"{change(score, low)} to {change(score, high)}"
    if low < 0:
        span = f"from {change(score, -low)} better to {change(score, high)} worse"
    return f"{with_unit(score, gap)} worse ({span})"


def _worth(own: Standing) -> str:
    (likely, low, high), most = own.times_the_rows, CALIBRATED_GROWTHS[-1]
    units = f"{unit_of(own.answer)}s"
    if not own.is_behind:
        return "That may be chance."
    if math.isnan(likely):
        return f"It has no forecast, so the gap cannot be put in {units}."
    if likely > most:
        return f"It is not expected to catch up even with {most} times the {units}."
    upper = f"{high:.2g}" if high <= most else f"over {most}"
    span = f"{low:.2g} to {upper}"
    more = rounded((likely - 1) * own.answer.n_in_hand)
    return f"To catch up it would need about {likely:.2g} times the {units} ({span}), or about {more} more."


def sentences(sets: Standings) -> list[str]:
    """One for each set."""
    best, *others = sets
    score = best.answer.score
    return [
        f'"{best.name}" scores best. {Wording(best.answer).today(best.answer.lead)}',
        *(
            f'"{own.name}" has {an(score)} of {spelt(score, own.answer.lead.score.value)} with '
            f"{title_of(own.answer.lead.name)}, which is {_gap(own)}. {_worth(own)}"
            for own in others
        ),
    ]


def warnings(sets: Standings) -> list[str]:
    """One that holds for only some of the sets names them."""
    owners: dict[str, list[str]] = {}
    for own in sets:
        wording = Wording(own.answer)
        doubts = [] if _has_learnt(own) else [wording.trust()]
        for text in dict.fromkeys([*wording.assumptions(), *doubts]):
            owners.setdefault(text, []).append(f'"{own.name}"')
    return [
        text if len(names) == len(sets) else f"For {' and '.join(names)}: {text}"
        for text, names in owners.items()
    ]


def changes(sets: Standings) -> list[str]:
    return list(dict.fromkeys(text for own in sets for text in Wording(own.answer).changes()))


def first_screen(sets: Standings) -> list[str]:
    lines = [f"{headline(sets)}.", *sentences(sets), *warnings(sets), " ".join(changes(sets)), INTERVALS]
    return list(filter(None, lines))


def _series(sets: Standings) -> list[Series]:
    series = []
    for style, own in enumerate(sets):
        label = f"{own.name}: {spelt(own.answer.score, own.answer.lead.score.value)}"
        series += measured(near_today(own.answer, own.answer.lead.curve), style, label)
    return series


def save_comparison(sets: Standings, file: BinaryIO, kind: str) -> None:
    """The picture may travel without its page, so it carries the gaps and the warnings."""
    notes = [*(f'"{own.name}" is {_gap(own)}.' for own in sets[1:]), *warnings(sets), INTERVALS]
    save_series(sets[0].answer, _series(sets), headline(sets), notes, file, kind)


def contents(sets: Standings) -> dict[str, object]:
    best = sets[0]
    return {
        "headline": headline(sets),
        "sentences": sentences(sets),
        "warnings": warnings(sets),
        "changes": changes(sets),
        "intervals": INTERVALS,
        "charts": list(filter(None, [chart_of(best.answer, _series(sets))])),
        "sets": [
            {
                "set": own.name,
                "model": Wording(own.answer).model,
                own.answer.score.title: with_range(own.answer.score, own.answer.lead.score),
                "against the best": "" if own is best else _gap(own),
            }
            for own in sets
        ],
    }


def set_records(comparison: xr.Dataset, sets: Standings) -> list[Record]:
    return [
        {"name": own.name}
        | finite({key: comparison[key][at].item() for key in schema.COMPARED})
        | finite(dict(zip(("gap", "gap_low_90", "gap_high_90"), own.gap, strict=True)))
        for at, own in enumerate(sets)
    ]


def summary(comparison: xr.Dataset, sets: Standings) -> Record:
    return {
        "score": comparison.attrs["score"],
        "best": sets[0].name,
        "headline": headline(sets),
        "sets": set_records(comparison, sets),
        "summary": sentences(sets),
        "notes": warnings(sets),
    }
