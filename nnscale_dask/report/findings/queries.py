"""A query job's findings in words."""

from ...findings import queries
from ...interface import setting
from ...io.formats.names import listing
from .words import sentence, some


@sentence.register
def _features(finding: queries.Features) -> str:
    return f"Features: {listing(finding.columns)}. Others can be chosen with {setting('features')}."


@sentence.register
def _predicted_task(finding: queries.PredictedTask) -> str:
    if finding.task == "numbers":
        remedy = f" If its values are codes, use {setting('task', 'classes')}." if finding.n_values else ""
        return f"The target {finding.column} is taken as a quantity.{remedy}"
    if finding.n_values == 1:
        return f"The target {finding.column} has the same value in every row, so every query gets that."
    return (
        f"The target {finding.column} is taken as {finding.n_values:,} classes. "
        f"If it is a quantity, use {setting('task', 'numbers')}."
    )


@sentence.register
def _reduced(finding: queries.Reduced) -> str:
    text = f"Reduced the reference from {finding.before:,} rows to {finding.after:,}."
    if finding.spared:
        return f"{text} Classes that editing would have removed are kept whole: {some(finding.spared)}."
    return text


@sentence.register
def _bandwidth(finding: queries.Bandwidth) -> str:
    return f"Bandwidth by {finding.method}: {some([f'{width:.4g}' for width in finding.widths])}."
