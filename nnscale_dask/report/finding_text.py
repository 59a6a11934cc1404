"""Findings in words, once, for the terminal, the log, the page, the JSON and Prefect."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from ..findings import About, Finding
from ..interface import setting
from ..io.formats.names import grouped, listing
from .numbers import counted, percent

Facts = SimpleNamespace  # A finding's facts, its column, and whether it is about the queries.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MOST_NAMES, _MOST_LINES, _LONGEST_LINE = 8, 3, 60
_ROUTINE = {
    About.LAYOUT,
    About.SHEET,
    About.DECIMAL_COMMAS,
    About.CATEGORIES,
    About.DATES,
    About.TELLING_GAPS,
}


def some(names: Sequence[object]) -> str:
    shown = grouped([str(name) for name in names])
    rest = len(shown) - _MOST_NAMES
    return ", ".join(shown[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def _layout(facts: Facts) -> str:
    form = "a spreadsheet"
    if facts.delimiter:
        form = f"values separated by {_DELIMITERS.get(facts.delimiter, repr(facts.delimiter))}"
    return f"Read as {form}, with {'a' if facts.has_header else 'no'} header row."


def _skipped_lines(facts: Facts) -> str:
    what = {
        "top": "of titles at the top",
        "heading": "of units or types under the header",
        "end": "of totals or notes at the end",
        "empty": "without values at the end",
        "repeat": "repeating the header",
    }[facts.place]
    quoted = ", ".join(f'"{line[:_LONGEST_LINE]}"' for line in facts.lines[:_MOST_LINES])
    return f"Left out {counted(facts.count, 'line')} {what}{': ' if quoted else ''}{quoted}."


def _which_rows(facts: Facts) -> str:
    more = ", ..." if facts.count > len(facts.rows) else ""
    return f"data row{'s' if facts.count > 1 else ''} {', '.join(map(str, facts.rows))}{more}"


def _empty_rows(facts: Facts) -> str:
    fate = "Gave no answer for" if facts.in_queries else "Left out"
    return f"{fate} {counted(facts.count, 'row')} without a value in any feature ({_which_rows(facts)})."


def _gaps(facts: Facts) -> str:
    return (
        f"Kept the rows with gaps, {facts.count:,} of {facts.n_rows:,}, in {some(facts.columns)}. A missing number "
        f"is filled in with the {'reference' if facts.in_queries else 'column'}'s median, and a missing category "
        "is one of its own."
    )


def _unseen(facts: Facts) -> str:
    values = some(facts.values) + (", ..." if facts.n_values > len(facts.values) else "")
    effect = "They count as errors." if facts.are_labels else "They are equally far from all the others."
    return f"{facts.column} has values that the reference lacks, in {counted(facts.count, 'row')}: {values}. {effect}"


def _scale(facts: Facts) -> str:
    if facts.scale == "unit":
        return "Scaled each row to length one, which ranks neighbours by cosine distance."
    used = f"Used {'raw' if facts.scale == 'none' else 'standardised'} features"
    if not hasattr(facts, "errors"):
        return f"{used}, as asked."
    sample = f" on {facts.n_tried:,} rows" if facts.n_tried < facts.n_rows else ""
    return f"{used}: 1-NN errs {facts.errors[0]:.2%} raw and {facts.errors[1]:.2%} standardised{sample}."


def _dominant_column(facts: Facts) -> str:
    remedy = f"; {setting('scale', 'standard')} evens that out" if getattr(facts, "is_in_use", False) else ""
    return f"{facts.column} dominates raw distances, with {facts.share:.1%} of the variance{remedy}."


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


def _left_out(reason: str) -> Callable[[Facts], str]:
    return lambda facts: f"Left out {facts.column}, which {reason}; {setting('keep')} keeps it."


_WORDS: dict[About, Callable[[Facts], str]] = {
    About.LAYOUT: _layout,
    About.SHEET: lambda facts: f"Read the sheet {facts.name}; {setting('sheet')} chooses another.",
    About.DECIMAL_COMMAS: lambda _: "Numbers have decimal commas.",
    About.SKIPPED_LINES: _skipped_lines,
    About.STRAY_CELLS: lambda facts: f"Left out {counted(facts.count, 'cell')} lying apart from the table.",
    About.EXTRA_DELIMITERS: lambda facts: f"Ignored surplus delimiters in {counted(facts.count, 'line')}.",
    About.ROW_WEIGHTS: lambda facts: (
        f"Ignored the weights of {counted(facts.count, 'row')}: each counts once."
    ),
    About.ID: _left_out("looks like an id or row number"),
    About.FREE_TEXT: _left_out("looks like an id or free text"),
    About.MOSTLY_EMPTY: _left_out("is mostly empty"),
    About.DECLARED_LABEL: _left_out("the file marks as its labels"),
    About.UNUSABLE: lambda facts: (
        f"Left out {facts.column}, which holds neither numbers, text, dates nor vectors."
    ),
    About.FEATURES: lambda facts: (
        f"Features: {listing(facts.columns)}. Others can be chosen with {setting('features')}."
    ),
    About.BY_POSITION: lambda _: (
        "Matched the columns to the reference's by position, since one table has no names."
    ),
    About.CATEGORIES: lambda facts: f"Encoded as categories: {listing(facts.columns)}.",
    About.DATES: lambda facts: f"Encoded as points in time: {listing(facts.columns)}.",
    About.SLIP: lambda facts: (
        f'In {facts.column}, took "{facts.value}" ({counted(facts.count, "row")}) as "{facts.usual}".'
    ),
    About.LOOK_ALIKES: lambda facts: (
        f'In {facts.column}, "{facts.value}" and "{facts.usual}" are both common, and are taken as different.'
    ),
    About.UNSEEN: _unseen,
    About.GAPS: _gaps,
    About.TELLING_GAPS: lambda facts: (
        f"Having a gap is a feature too, since it goes with the class, in {some(facts.columns)}."
    ),
    About.LABEL_LIKE_A_GAP: lambda facts: (
        f'The label "{facts.value}" ({counted(facts.count, "row")}) is taken as a class. It is also how R and '
        "others write a missing label; if so, empty those cells."
    ),
    About.EMPTY_ROWS: _empty_rows,
    About.UNLABELLED: lambda facts: (
        f"Left out {counted(facts.count, 'unlabelled row')}, with no class in {facts.column} ({_which_rows(facts)})."
    ),
    About.SCALE: _scale,
    About.DOMINANT_COLUMN: _dominant_column,
    About.CONSTANT_COLUMNS: lambda facts: f"Constant columns, which have no effect: {some(facts.columns)}.",
    About.DUPLICATES: lambda facts: (
        f"Kept the repeats, which are {facts.count:,} of the rows ({facts.count / facts.n_rows:.1%}), as a new case "
        f"may be one; {setting('drop_duplicates', True)} drops them."
    ),
    About.DUPLICATES_DROPPED: lambda facts: (
        f"Left out {counted(facts.count, 'row')} repeating another, as asked."
    ),
    About.CONFLICTS: lambda facts: (
        f"{facts.count:,} rows have conflicting labels: equal features, but not one class."
    ),
    About.TINY_CLASSES: _tiny_classes,
    About.UNTIMED: lambda facts: f"Left out {counted(facts.count, 'row')} without a time in {facts.column}.",
    About.GROUPS: _groups,
    About.TIME: lambda facts: (
        f"Each row is classified from earlier ones only, by {facts.column or 'their order in the file'}."
    ),
    About.ORDER: _order,
    About.SLIGHT_ORDER: _slight_rise,
    About.COPIES: _copies,
    About.LEAK: _leak,
    About.RARE_CLASS: _rare_class,
    About.MANY_NUMBERS: lambda facts: (
        f"The target's {facts.count:,} numbers are taken as classes, so a near miss is an error like any other. "
        "If it is a count or a measure, bin it."
    ),
    About.BACK_TEST: lambda facts: (
        f"The back-test missed: from an eighth of the data it forecast {percent(facts.forecast)}, "
        f"where {percent(facts.measured)} was measured."
    ),
    About.SAMPLED: lambda facts: (
        f"Of the {facts.n_rows:,} rows, a sample of {facts.n_scored:,} was scored against all the others. The checks, "
        f"and sizes below {facts.n_sampled:,}, use that many rows."
    ),
    About.SCATTERED_COPIES: lambda facts: (
        f"{facts.share:.1%} of the rows have a copy that shares their label, and on the others the error is "
        f"{percent(facts.error)}. If a new case will be no copy, {setting('drop_duplicates', True)} settles it; "
        f"otherwise {setting('independent', True)}."
    ),
    About.REDUCED: lambda facts: (
        f"Reduced the reference from {facts.before:,} rows to {facts.after:,}."
        + f" Classes that editing would have removed are kept whole: {some(facts.spared)}."
        * bool(facts.spared)
    ),
    About.BANDWIDTH: lambda facts: (
        f"Bandwidth by {facts.method}: {some([f'{width:.4g}' for width in facts.widths])}."
    ),
}


def in_words(finding: Finding) -> str:
    facts = Facts(
        **finding.facts, column=finding.column, in_queries=finding.in_queries, casts_doubt=finding.casts_doubt
    )
    text = _WORDS[finding.kind](facts).replace("\n", " ")  # A name must not start a line of its own.
    return f"Queries: {text}" if finding.in_queries else text


def is_warning(finding: Finding) -> bool:
    """Whether something was left out or changed."""
    return finding.kind not in _ROUTINE


def finding_record(finding: Finding) -> dict[str, str | None]:
    return {"kind": finding.kind.value, "column": finding.column, "text": in_words(finding)}
