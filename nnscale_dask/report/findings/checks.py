"""The checks' findings in words."""

from ...curves.scores import SCORES
from ...curves.scores.residuals import TAIL
from ...curves.splits import FEWEST
from ...findings import checks
from ...interface import setting
from ..numbers import counted
from .words import sentence, some


def _near(column: str | None) -> str:
    return f"Rows close in {column}" if column else "Rows near each other in the file"


def _overruled() -> str:
    return f"If that is wrong, use {setting('independent', True)}."


@sentence.register
def _groups(finding: checks.Groups) -> str:
    rows = f"Rows that share {'the start of ' if finding.by_prefix else ''}{finding.column}"
    text = f"{rows} are left out together, in {counted(finding.count, 'group')}."
    if not finding.was_asked:
        text = (
            f"{rows} are alike, and a new case is taken to be from a new such group. So they are left out together, "
            f"in {counted(finding.count, 'group')}. {_overruled()}"
        )
    return (
        f"{text} So few groups cannot show how a new one will fare."
        if finding.count < FEWEST["groups"]
        else text
    )


@sentence.register
def _blocks(finding: checks.Blocks) -> str:
    return (
        f"{_near(finding.column)} are alike, and a new case will have no such rows beside it. So they are left out "
        f"together, in {counted(finding.count, 'block')} that count as groups. If a column names their subject, use "
        f"{setting('group')} with it. {_overruled()}"
    )


@sentence.register
def _drift(finding: checks.Drift) -> str:
    order = f"with {finding.column}" if finding.column else "along the file"
    return (
        f"The table changes {order}, and a new case is taken to come later. So each row is predicted from earlier "
        f"ones only. {_overruled()}"
    )


@sentence.register
def _in_time(finding: checks.InTime) -> str:
    return f"Each row is predicted from earlier ones only, by {finding.column or 'their order in the file'}."


@sentence.register
def _copies(finding: checks.Copies) -> str:
    remedy = f"; {setting('independent', True)} counts them apart" if finding.can_overrule else ""
    return (
        f"{finding.count:,} of the {finding.n_rows:,} rows are {'copies' if finding.are_exact else 'near-copies'} of "
        f"others. A new case will be no copy, so each counts once with its original{remedy}."
    )


@sentence.register
def _leak(finding: checks.Leak) -> str:
    if len(finding.columns) > 1:
        return (
            f"The columns {some(finding.columns)} give the label away, and are left out as probably unknown for a "
            f"new case. If they will be known, use {setting('keep')} with each."
        )
    return (
        f"The column {finding.column} gives the label away, and is left out as probably unknown for a new case. "
        f"If it will be known, use {setting('keep', finding.column)}."
    )


@sentence.register
def _rare_class(finding: checks.RareClass) -> str:
    text = (
        f'The class "{finding.largest}" has {finding.share:.1%} of the rows, and the rare class "{finding.smallest}" '
        f"{counted(finding.count, 'row')}."
    )
    if finding.score == "balanced":
        return f"{text} So the answer is judged on the balanced error, in which each class counts equally."
    if finding.score == "error":
        return f"{text} The plain error hardly sees it, and {setting('score', 'balanced')} would."
    return f"{text} The interval of the {SCORES[finding.score].title} rests on those."


@sentence.register
def _task(finding: checks.TaskGuessed) -> str:
    if finding.task == "numbers":
        remedy = setting("task", "classes")
        return f"The column {finding.column} is taken as a quantity. If its values are codes, use {remedy}."
    return (
        f"The {finding.n_values:,} numbers in {finding.column} are taken as classes, so a near miss is an error like "
        f"any other. If they are a quantity, use {setting('task', 'numbers')}."
    )


@sentence.register
def _heavy_tails(finding: checks.HeavyTails) -> str:
    return (
        f"The worst {TAIL:.0%} of the rows carry {finding.share:.0%} of the squared error, so the RMSE rests on a few "
        f"rows and its interval is wide. {setting('score', 'mae')} gives a steadier figure."
    )


@sentence.register
def _model_input(finding: checks.ModelInput) -> str:
    if finding.given == "table":
        return f"{finding.model} was given the table as it is: a DataFrame with its names, categories, text and gaps."
    return f"{finding.model} was given numbers: an array with categories one-hot encoded and gaps filled."


@sentence.register
def _sampled(finding: checks.Sampled) -> str:
    return (
        f"Of the {finding.n_rows:,} rows, a sample of {finding.n_scored:,} was scored against all the others for the "
        f"curve of neighbours. The checks and the fitted models use {finding.n_sampled:,} rows."
    )


@sentence.register
def _scattered_copies(finding: checks.ScatteredCopies) -> str:
    return (
        f"{finding.share:.1%} of the rows have a copy that shares their label. A new case will be no copy, so only the "
        f"other rows are scored; {setting('independent', True)} scores them all."
    )


@sentence.register
def _back_test(finding: checks.MissedBackTest) -> str:
    return "A trial forecast of today's figure from an eighth of the data missed, so the forecast's ranges are widened."


@sentence.register
def _duplicates(finding: checks.Duplicates) -> str:
    return (
        f"Kept the repeats, which are {finding.count:,} of the rows ({finding.count / finding.n_rows:.1%}), as a new "
        f"case may be one; {setting('drop_duplicates', True)} drops them."
    )


@sentence.register
def _duplicates_dropped(finding: checks.DuplicatesDropped) -> str:
    return f"Left out {counted(finding.count, 'row')} repeating another, as asked."


@sentence.register
def _conflicts(finding: checks.Conflicts) -> str:
    return f"{finding.count:,} rows have conflicting labels: equal features, but not one label."


@sentence.register
def _tiny_classes(finding: checks.TinyClasses) -> str:
    sizes = [f"{name} ({size})" for name, size in finding.sizes.items()]
    return f"Tiny classes, of under {finding.limit} rows: {some(sizes)}."


@sentence.register
def _untimed(finding: checks.Untimed) -> str:
    return f"Left out {counted(finding.count, 'row')} without a time in {finding.column}."


@sentence.register
def _noted(finding: checks.Noted) -> str:
    return finding.text
