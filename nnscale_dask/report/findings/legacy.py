"""Findings of the checks, in words."""

from collections.abc import Callable
from types import SimpleNamespace

from ...findings.legacy import About, Legacy
from ...interface import setting
from ..numbers import counted, percent
from .words import sentence, some

Facts = SimpleNamespace  # A finding's facts, its column, and whether it is about the queries.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MOST_NAMES, _MOST_LINES, _LONGEST_LINE = 8, 3, 60


def _tiny_classes(facts: Facts) -> str:
    sizes = [f"{name} ({size})" for name, size in zip(facts.classes, facts.sizes, strict=True)]
    return f"Tiny classes, of under {facts.limit} rows: {some(sizes)}."


def _sharing(facts: Facts) -> str:
    return f"Rows that share {'the start of ' if facts.cause == 'prefix' else ''}{facts.column}"


def _near(facts: Facts) -> str:
    return f"Rows close in {facts.column}" if facts.column else "Rows near each other in the file"


def _groups(facts: Facts) -> str:
    groups = counted(facts.count, "group")
    if hasattr(facts, "error"):
        return (
            f"{_sharing(facts)} are alike, in {groups}. On a new such group, 1-NN gives {percent(facts.error)}. "
            f"If new cases come from new groups, {setting('group', facts.column)} settles it; if from these, "
            f"{setting('independent', True)}."
        )
    text = (
        f"{_sharing(facts)} are left out together, in {groups}. Taken as independent, with "
        f"{setting('independent', True)}, they would give 1-NN {percent(facts.error_as_rows)}."
    )
    return f"{text} So few groups cannot show how a new one will fare." if facts.casts_doubt else text


def _order(facts: Facts) -> str:
    return (
        f"{_near(facts)} are alike. On rows from another part of the table, 1-NN gives {percent(facts.error)}. "
        f"If new cases come later, {setting('time', facts.column or 'file-order')} settles it; if from new subjects, "
        f"{setting('group')} with their column; if they are like these, {setting('independent', True)}."
    )


def _slight_rise(facts: Facts) -> str:
    if hasattr(facts, "cause"):
        rows, case = _sharing(facts), "A case from a new such group"
    else:
        rows, case = _near(facts), "A later case"
    return (
        f"{rows} are a little alike. {case} may add {100 * facts.rise:.2g} points to the error, "
        "and its interval allows for that."
    )


def _copies(facts: Facts) -> str:
    remedy = f"; {setting('independent', True)} counts them apart" if facts.can_overrule else ""
    return (
        f"{facts.count:,} of the {facts.n_rows:,} rows are copies of others. A new case will be no copy, so each "
        f"counts once with its original{remedy}."
    )


def _leak(facts: Facts) -> str:
    without = f"1-NN gives {percent(facts.error)}"
    if len(facts.columns) > 1:
        return (
            f"Each of {some(facts.columns)} gives the label away. Without them, {without}. If they are not known "
            f"for a new case, use {setting('ignore')} with them all; if one is, {setting('keep')} with it."
        )
    return (
        f"{facts.column} gives the label away. Without it, {without}. If that is not known for a new case, use "
        f"{setting('ignore', facts.column)}; if it is, {setting('keep', facts.column)}."
    )


def _rare_class(facts: Facts) -> str:
    text = (
        f'The class "{facts.largest}" has {facts.share:.1%} of the rows, and the rare class "{facts.smallest}" '
        f"{counted(facts.count, 'row')}"
    )
    if facts.score == "balanced":
        return f"{text}. So the answer is judged on the balanced error, in which each class counts equally."
    return f"{text}. The plain error hardly sees it, and {setting('score', 'balanced')} would."


_WORDS: dict[About, Callable[[Facts], str]] = {
    About.DUPLICATES: (
        lambda facts: (
            f"Kept the repeats, which are {facts.count:,} of the rows ({facts.count / facts.n_rows:.1%}), "
            "as a new case "
            f"may be one; {setting('drop_duplicates', True)} drops them."
        )
    ),
    About.DUPLICATES_DROPPED: (
        lambda facts: f"Left out {counted(facts.count, 'row')} repeating another, as asked."
    ),
    About.CONFLICTS: (
        lambda facts: f"{facts.count:,} rows have conflicting labels: equal features, but not one class."
    ),
    About.TINY_CLASSES: (_tiny_classes),
    About.UNTIMED: (
        lambda facts: f"Left out {counted(facts.count, 'row')} without a time in {facts.column}."
    ),
    About.GROUPS: (_groups),
    About.TIME: (
        lambda facts: (
            f"Each row is classified from earlier ones only, by {facts.column or 'their order in the file'}."
        )
    ),
    About.ORDER: (_order),
    About.SLIGHT_ORDER: (_slight_rise),
    About.COPIES: (_copies),
    About.LEAK: (_leak),
    About.RARE_CLASS: (_rare_class),
    About.MANY_NUMBERS: (
        lambda facts: (
            f"The target's {facts.count:,} numbers are taken as classes, so a near miss is an error like any other. "
            "If it is a count or a measure, bin it."
        )
    ),
    About.BACK_TEST: (
        lambda facts: (
            f"The back-test missed: from an eighth of the data it forecast {percent(facts.forecast)}, "
            f"where {percent(facts.measured)} was measured."
        )
    ),
    About.SAMPLED: (
        lambda facts: (
            f"Of the {facts.n_rows:,} rows, a sample of {facts.n_scored:,} was scored against all the "
            "others. The checks, "
            f"and sizes below {facts.n_sampled:,}, use that many rows."
        )
    ),
    About.SCATTERED_COPIES: (
        lambda facts: (
            f"{facts.share:.1%} of the rows have a copy that shares their label, and on the others the error is "
            f"{percent(facts.error)}. If a new case will be no copy, {setting('drop_duplicates', True)} settles it; "
            f"otherwise {setting('independent', True)}."
        )
    ),
}


@sentence.register
def _legacy(finding: Legacy) -> str:
    return _WORDS[finding.about](
        Facts(**finding.facts, column=finding.column, casts_doubt=finding.casts_doubt)
    )
