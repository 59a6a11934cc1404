"""From a finished curve to its answer. This is the one place where a figure for a reader is computed."""

import json
import math
from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr

from .. import schema
from ..curves.scores.base import Score
from ..curves.scores.ranking import Auc
from ..findings.base import Finding
from ..findings.checks import HeavyTails, MissedBackTest, Noted
from ..interface import setting
from ..specs.curve import Question
from .advice import ranked_actions
from .answer import Answer, BackTest, ClassFigures, Family, Need, Point, Range, RuleFigures
from .bands import REACHED, measured_losses, needed_of
from .network import CALIBRATED_LEVEL
from .stored import as_current, interval_of, score_of, today
from .verdict import Reason, beats_the_constant, has_missed_back_test, judge

# With more of the squared error in the worst 1% of the rows, a plain interval held 82% of the time on public tables.
_HEAVY_TAIL = 0.25
_ASSUMED_IN_FORMAT_2 = ("groups", "time", "slight-drift", "copies", "rare-class", "many-numbers", "sampled")


def stored_findings(attributes: Mapping[str, str]) -> list[Finding]:
    check = json.loads(attributes.get("data_check", "{}"))
    notes = check.get("notes", [])
    records = check.get("findings", [{}] * len(notes))
    return [
        Finding.restored(record)
        if "type" in record
        else Noted(
            record.get("column"),
            text=note,
            changed_the_answer=record.get("casts_doubt", False) or record.get("kind") in _ASSUMED_IN_FORMAT_2,
        )
        for record, note in zip(records, notes, strict=True)
    ]


def stored_question(curve: xr.Dataset) -> Question:
    return Question(**{name: json.loads(curve.attrs.get(name, "null")) for name in Question.model_fields})


def target_of(question: Question, score: type[Score]) -> float | None:
    """In the score's own units."""
    if question.target_error is not None and score.is_higher_better:
        raise ValueError(
            f"The score is {score.title}, of which more is better. Give {setting('target_score')} "
            f"in place of {setting('target_error')}."
        )
    target = question.target_score if question.target_error is None else question.target_error
    if target is not None and not 0 <= score.value(target) < score.worst:
        raise ValueError(
            f"A target for the {score.title} must be a rate such as 0.05 or 5%, but got {target:g}."
        )
    return target


def _points(score: type[Score], table: Iterable[tuple[float, float, float]]) -> list[Point]:
    return [
        Point(
            int(size),
            Range.of_loss(score, loss, *np.clip([loss - 2 * error, loss + 2 * error], 0, score.worst)),
        )
        for size, loss, error in table
        if np.isfinite(loss)
    ]


def _rule(row: xr.Dataset, *, has_forecast: bool) -> RuleFigures:
    score = score_of(row)
    is_rate = "full_absolute_error" not in row
    bands = zip(*(row[f"forecast_error{end}"].values for end in ("", "_low", "_high")), strict=True)
    forecast = [
        Point(int(size), Range.of_loss(score, *band))
        for size, band in zip(row.forecast_samples, bands, strict=True)
    ]
    back_test = auc = None
    if row.back_test_samples and row.back_test_error.notnull():
        band = Range.of_loss(score, *(row[f"back_test_error{end}"].item() for end in ("", "_low", "_high")))
        back_test = BackTest(int(row.back_test_samples), band, not has_missed_back_test(row))
    if score is Auc:
        auc = Range.of_loss(score, today(row), *interval_of(row))
    elif row.auc.notnull():
        loss = 1 - row.auc.item()
        auc = Range.of_loss(
            Auc, loss, *Auc.interval(loss, row.auc_se.item(), 0, Auc().grain(row.class_rows.values))
        )
    return RuleFigures(
        name=row.rule.item(),
        is_fitted=bool(row.is_fitted),
        setting=str(row.setting.item()) if row.is_fitted else "",
        score=Range.of_loss(score, today(row), *interval_of(row)),
        score_se=float(row.anchor_error_se[-1]),
        error=row.full_error.item() if is_rate else math.nan,
        error_se=row.full_error_se.item() if is_rate else math.nan,
        balanced_error=float(row.get("full_balanced_error", math.nan)),
        r2=math.nan if is_rate else 1 - (row.full_error.item() / row.target_spread.item()) ** 2,
        auc=auc,
        curve=_points(score, measured_losses(row).T),
        forecast=forecast if has_forecast else [],
        back_test=back_test,
    )


def _families(first: xr.Dataset, lead: RuleFigures) -> list[Family]:
    if "model" not in first.dims:
        return []
    score, families = score_of(first), []
    for name in first.model.values.tolist():
        own = first.sel(model=name)
        losses, errors = own.model_loss.values, own.model_loss_se.values
        interval = score.interval(losses[-1], errors[-1], own.model_skew.item(), first.score_grain.item())
        figure = lead.score if name == lead.name else Range.of_loss(score, losses[-1], *interval)
        curve = _points(score, zip(first.halving_samples.values, losses, errors, strict=True))
        families.append(Family(name, str(own.model_setting.item()), figure, curve))
    return sorted(families, key=lambda own: (round(score.value(own.score.value), 12), own.name != lead.name))


def _need(first: xr.Dataset, question: Question, families: list[Family]) -> Need | None:
    score = score_of(first)
    if (target := target_of(question, score)) is None:
        return None
    likeliest, fewest, most, verdict = needed_of(first, score.value(target), CALIBRATED_LEVEL)
    in_hand, price, met_by = int(first.forecast_samples[0]), None, None
    if question.label_cost and in_hand < likeliest < math.inf:
        labels_each = first.n_rows.item() / in_hand if first.attrs["left_out"] == "groups" else 1
        price = question.label_cost * labels_each * (likeliest - in_hand)
    if families and verdict != REACHED:
        loss, *ends = map(score.value, families[0].score)
        # The constant answer meets any target that is loose enough.
        if loss <= score.value(target) and max(ends) < first.constant_loss and families[0].name != first.rule:
            met_by = families[0].name
    return Need(target, verdict, Range(likeliest, fewest, most), price, met_by)


def _findings(first: xr.Dataset) -> list[Finding]:
    findings = stored_findings(first.attrs)
    if first.tail_share > _HEAVY_TAIL:
        findings.append(HeavyTails(share=first.tail_share.item()))
    if has_missed_back_test(first):
        findings.append(MissedBackTest())
    return findings


def _cells(curve: xr.Dataset) -> list[dict[str, str | int | float | None]]:
    if "plain_error" in curve:
        curve = curve.assign(error=curve.plain_error, error_se=curve.plain_error_se).drop_vars(
            list(schema.PLAIN_CURVE)
        )
    if "absolute_error" in curve:
        curve = curve.rename(
            error="rmse", error_se="rmse_se", absolute_error="mae", absolute_error_se="mae_se"
        )
    cells = curve[[name for name in sorted(map(str, curve)) if curve[name].dims == schema.CELL]].to_dataframe(
        schema.CELL
    )
    frame = cells.dropna(how="all").reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _classes(first: xr.Dataset) -> list[ClassFigures]:
    if "full_class_error" not in first:
        return []
    columns = first["class"].values, first.class_rows.values, first.full_class_error.values
    return [
        ClassFigures(str(name), int(size), float(error)) for name, size, error in zip(*columns, strict=True)
    ]


def conclude(curve: xr.Dataset, question: Question) -> Answer:
    curve = as_current(curve)
    rows = [curve.isel(rule=at, n_features=0) for at in range(curve.sizes["rule"])]
    first, score, judgement = rows[0], score_of(curve), judge(curve)
    has_forecast = judgement.reason in (Reason.FORECAST, Reason.NO_ERROR_LEFT)
    rules = [_rule(row, has_forecast=has_forecast) for row in rows]
    families, in_hand = _families(first, rules[0]), int(first.forecast_samples[0])
    spec = json.loads(curve.attrs.get("spec", "{}"))
    is_on_a_sample = first.is_fitted and first.halving_samples[-1] < first.anchor_samples[-1]
    return Answer(
        verdict=judgement.verdict,
        reason=judgement.reason,
        task=curve.attrs["task"],
        score_name=score.name,
        positive=curve.attrs.get("positive"),
        left_out=curve.attrs["left_out"],
        n_rows=first.n_rows.item(),
        n_features=first.n_features.item(),
        n_groups=first.n_groups.item(),
        n_in_hand=in_hand,
        n_trained=int(first.halving_samples[-1]) + 1 if is_on_a_sample else in_hand,
        rules=rules,
        was_chosen=bool(families) and not (spec.get("model") or spec.get("rules")),
        families=families,
        constant=score.value(first.constant_loss.item()),
        beats_the_constant=beats_the_constant(first),
        naive=score.value(first.naive_loss.item()) if "naive_loss" in first else None,
        floor=Range.of_loss(score, math.nan, first.bayes_error_low.item(), first.bayes_error_high.item()),
        classes=_classes(first),
        findings=_findings(first),
        actions=ranked_actions(first, judgement, question.label_cost),
        need=_need(first, question, families),
        traits={
            str(name): value.item()
            for name, value in sorted(first.items(), key=lambda item: str(item[0]))
            if not value.dims and name not in schema.FULL_SIZE | schema.BY_RULE
        },
        cells=_cells(curve),
    )


def answer_of(curve: xr.Dataset, target: float | None = None) -> Answer:
    """The stored answer, unless there is a new target or the store is older than answers."""
    if target is None and "answer" in curve.attrs:
        return Answer.from_json(curve.attrs["answer"])
    question = stored_question(curve)
    if target is not None:
        question = Question(target_score=target, label_cost=question.label_cost)
    return conclude(curve, question)
