"""A table's answer as plain data, for JSON and CSV."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...findings.base import Finding
from ...forecasting.answer import Answer, Family, Need, Range, RuleFigures
from ...interface import speaking_to
from ..findings.words import finding_record, in_words
from .advice import action_sentence
from .wording import Wording

Record = dict[str, object]
# Keys that a program may read, whether or not the curve has their variables.
_ALWAYS_THERE = {
    "is_in_doubt": False,
    "drift_allowance": 0.0,
    "boosting_error": None,
    "boosting_error_se": None,
}


def data_check(about: Mapping[str, object], findings: Sequence[Finding]) -> dict[str, object]:
    """For a store. The notes are for those who read it with plain xarray, and are the same whoever wrote it."""
    with speaking_to("command"):
        return {
            **about,
            "notes": list(map(in_words, findings)),
            "findings": [one.record() for one in findings],
        }


def finite(values: Mapping[str, object]) -> Record:
    """JSON has no infinity, so an unbounded figure is null."""
    return {
        name: None if isinstance(own, float) and not math.isfinite(own) else own
        for name, own in values.items()
    }


def _scores(figure: Range) -> Record:
    return finite({"score_value": figure.value, "score_low": figure.low, "score_high": figure.high})


def _today(model: RuleFigures | Family) -> Record:
    """Programs read the 95% interval. The 90% one is that of the sentences and pictures."""
    return _scores(model.score_95) | finite(
        {"score_low_90": model.score.low, "score_high_90": model.score.high}
    )


def _action_records(answer: Answer) -> list[Record]:
    return [
        {
            "kind": own.kind,
            **asdict(own),
            "gain_low_90": gain.low,
            "gain_high_90": gain.high,
            "text": action_sentence(own, answer),
        }
        for own, gain in zip(answer.actions, answer.gains, strict=True)
    ]


def forecast_records(answer: Answer, rule: RuleFigures) -> list[Record]:
    """`error` is the plain error rate, which is forecast only where it is the score."""
    names = "error", "error_low", "error_high"
    return [
        {"n_samples": point.n_samples}
        | (
            finite(dict(zip(names, point.score, strict=True)))
            if answer.score_name == "error"
            else dict.fromkeys(names)
        )
        | _scores(point.score)
        for point in rule.forecast
    ]


def model_records(answer: Answer) -> list[Record]:
    return [{"name": own.name, **_today(own), "setting": own.setting or None} for own in answer.tried]


def _need_record(need: Need) -> Record:
    counts = dict(zip(("n_samples", "n_samples_low", "n_samples_high"), need.n_samples, strict=True))
    return finite(counts | {"verdict": need.verdict, "price": need.price})


def summary(answer: Answer, check: Mapping[str, object]) -> Record:
    """What the command prints as JSON. It is of the first rule, apart from `models` and `curve`."""
    lead, wording = answer.lead, Wording(answer)
    figures = {
        "task": answer.task,
        "model": lead.name,
        "rule": lead.name,
        "verdict": answer.verdict,
        "score": answer.score_name,
        "positive": answer.positive,
        **_today(lead),
        "score_se": lead.score_se,
        "constant_score": answer.constant,
        "naive_score": answer.naive,
        "error": lead.error,
        "error_se": lead.error_se,
        "balanced_error": lead.balanced_error,
        **dict(zip(("auc", "auc_low", "auc_high"), lead.auc_95 or [None] * 3, strict=True)),
        "auc_low_90": lead.auc and lead.auc.low,
        "auc_high_90": lead.auc and lead.auc.high,
        "r2": lead.r2,
        "group": check.get("group"),
        "n_groups": answer.n_groups,
        "n_features": answer.n_features,
    }
    return finite(figures | _ALWAYS_THERE | answer.traits) | {
        "models": model_records(answer),
        "class_error": finite({own.name: own.error for own in answer.classes}),
        "findings": list(map(finding_record, answer.findings)),
        "actions": _action_records(answer),
        "curve": answer.cells,
        "forecast": forecast_records(answer, lead),
        "samples_needed": answer.need and _need_record(answer.need),
        "data_check": {key: value for key, value in check.items() if key != "findings"},
        "summary": wording.sentences(),
        "details": wording.details(),
    }


def stored_check(attributes: Mapping[str, str]) -> dict[str, Any]:
    return json.loads(attributes.get("data_check", "{}"))


def csv_tables(answer: Answer | None, check: Mapping[str, Any]) -> dict[str, Sequence[Mapping[str, object]]]:
    """Names come first in a row: only there do quotes hold where a spreadsheet splits at semicolons."""
    tables: dict[str, Sequence[Mapping[str, object]]] = {}
    errors: dict[str, Record] = {}
    if answer:
        ahead = [{"rule": rule.name} | row for rule in answer.rules for row in forecast_records(answer, rule)]
        tables = {"curve": answer.cells, "forecast": ahead, "models": model_records(answer)}
        errors = {own.name: {"error": own.error} for own in answer.classes}
    if check:
        features = [{"column": name, "role": "feature"} for name in check["features"]]
        tables["columns"] = [*features, {"column": check["target"], "role": "target"}]
        tables["classes"] = [
            {"class": name, "n_rows": size} | errors.get(name, {}) for name, size in check["classes"].items()
        ]
    return {name: rows for name, rows in tables.items() if rows}
