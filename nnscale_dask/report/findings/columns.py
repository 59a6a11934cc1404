"""Findings on the features' scale, in words."""

from ...findings import columns
from ...interface import setting
from ..numbers import significant
from .words import sentence, some


@sentence.register
def _scale(finding: columns.ScaleChosen) -> str:
    if finding.scale == "unit":
        return "Scaled each row to length one, which ranks neighbours by cosine distance."
    used = f"Used {'raw' if finding.scale == 'none' else 'standardised'} features"
    if finding.errors is None:
        return f"{used}, as asked."
    sample = f" on {finding.n_tried:,} rows" if finding.n_tried < finding.n_rows else ""
    if finding.task == "numbers":
        raw, standard = map(significant, finding.errors)
        return f"{used}: 1-NN misses by {raw} raw and {standard} standardised, on average{sample}."
    return f"{used}: 1-NN errs {finding.errors[0]:.2%} raw and {finding.errors[1]:.2%} standardised{sample}."


@sentence.register
def _dominant_column(finding: columns.DominantColumn) -> str:
    remedy = f"; {setting('scale', 'standard')} evens that out" if finding.is_in_use else ""
    return f"{finding.column} dominates raw distances, with {finding.share:.1%} of the variance{remedy}."


@sentence.register
def _constant_columns(finding: columns.ConstantColumns) -> str:
    return f"Constant columns, which have no effect: {some(finding.columns)}."
