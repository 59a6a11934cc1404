"""The reader's findings in words."""

from ...findings import reading
from ...findings.base import Finding
from ...interface import setting
from ...io.formats.names import listing
from ..numbers import counted
from .words import sentence, some

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MOST_LINES, _LONGEST_LINE = 3, 60


def _which_rows(finding: reading.EmptyRows | reading.Unlabelled) -> str:
    more = ", ..." if finding.count > len(finding.rows) else ""
    return f"data row{'s' if finding.count > 1 else ''} {', '.join(map(str, finding.rows))}{more}"


def _left_out(finding: Finding, reason: str) -> str:
    return f"Left out {finding.column}, which {reason}; {setting('keep')} keeps it."


@sentence.register
def _layout(finding: reading.TextLayout) -> str:
    form = "a spreadsheet"
    if finding.delimiter:
        form = f"values separated by {_DELIMITERS.get(finding.delimiter, repr(finding.delimiter))}"
    return f"Read as {form}, with {'a' if finding.has_header else 'no'} header row."


@sentence.register
def _sheet(finding: reading.Sheet) -> str:
    return f"Read the sheet {finding.name}; {setting('sheet')} chooses another."


@sentence.register
def _chosen_table(finding: reading.ChosenTable) -> str:
    return f"Read {finding.name}, the fullest of the tables {some(finding.names)}; {setting('sheet')} chooses another."


@sentence.register
def _decimal_commas(finding: reading.DecimalCommas) -> str:
    return "Numbers have decimal commas."


@sentence.register
def _skipped_lines(finding: reading.SkippedLines) -> str:
    what = {
        "top": "of titles at the top",
        "heading": "of units or further headings under the header",
        "end": "of totals or notes at the end",
        "empty": "without values at the end",
        "repeat": "repeating the header",
    }[finding.place]
    quoted = ", ".join(f'"{line[:_LONGEST_LINE]}"' for line in finding.lines[:_MOST_LINES])
    return f"Left out {counted(finding.count, 'line')} {what}{': ' if quoted else ''}{quoted}."


@sentence.register
def _stray_cells(finding: reading.StrayCells) -> str:
    return f"Left out {counted(finding.count, 'cell')} lying apart from the table."


@sentence.register
def _extra_delimiters(finding: reading.ExtraDelimiters) -> str:
    return f"Ignored surplus delimiters in {counted(finding.count, 'line')}."


@sentence.register
def _row_weights(finding: reading.RowWeights) -> str:
    return f"Ignored the weights of {counted(finding.count, 'row')}: each counts once."


@sentence.register
def _id(finding: reading.Id) -> str:
    return _left_out(finding, "looks like an id or row number")


@sentence.register
def _free_text(finding: reading.FreeText) -> str:
    return _left_out(finding, "looks like names or ids")


@sentence.register
def _mostly_empty(finding: reading.MostlyEmpty) -> str:
    return _left_out(finding, "is mostly empty")


@sentence.register
def _declared_label(finding: reading.DeclaredLabel) -> str:
    return _left_out(finding, "the file marks as its labels")


@sentence.register
def _unusable(finding: reading.Unusable) -> str:
    return (
        f"Left out {finding.column}, which holds neither numbers, text, dates nor vectors. To use it, convert it "
        "to text, or spread its parts over columns of their own."
    )


@sentence.register
def _by_position(finding: reading.ByPosition) -> str:
    return "Matched the columns to the reference's by position, since one table has no names."


@sentence.register
def _categories(finding: reading.CategoryColumns) -> str:
    return f"Encoded as categories: {listing(finding.columns)}."


@sentence.register
def _dates(finding: reading.DateColumns) -> str:
    return f"Encoded as points in time: {listing(finding.columns)}."


@sentence.register
def _prose(finding: reading.ProseColumn) -> str:
    if finding.model:
        source = f", with the ONNX graph of {finding.graph_from}" if finding.graph_from else ""
        return (
            f"Encoded as prose: {finding.column}, as {finding.width:,} features by {finding.model}{source}."
        )
    return (
        f"Encoded as prose: {finding.column}, by the TF-IDF of its words, reduced to "
        f"{counted(finding.width, 'feature')} for neighbours and trees; {setting('embed')} uses a language model."
    )


@sentence.register
def _slip(finding: reading.Slip) -> str:
    return (
        f'In {finding.column}, took "{finding.value}" ({counted(finding.count, "row")}) as "{finding.usual}".'
    )


@sentence.register
def _look_alikes(finding: reading.LookAlikes) -> str:
    return f'In {finding.column}, "{finding.value}" and "{finding.usual}" are both common, and are taken as different.'


@sentence.register
def _unseen(finding: reading.Unseen) -> str:
    values = some(finding.values) + (", ..." if finding.n_values > len(finding.values) else "")
    effect = "They count as errors." if finding.are_labels else "They are equally far from all the others."
    return (
        f"{finding.column} has values that the reference lacks, in {counted(finding.count, 'row')}: {values}. "
        f"{effect}"
    )


@sentence.register
def _odd_cells(finding: reading.OddCells) -> str:
    pairs = zip(finding.cells, finding.rows, strict=True)
    quoted = ", ".join(f'"{cell[:_LONGEST_LINE]}" in data row {row}' for cell, row in pairs)
    more = ", ..." if finding.count > len(finding.cells) else ""
    return (
        f"In {finding.column}, took {counted(finding.count, 'cell')} without {finding.expected} as missing: "
        f"{quoted}{more}. If the column holds categories, name it with {setting('categorical')}."
    )


@sentence.register
def _gap_code(finding: reading.GapCode) -> str:
    return (
        f"In {finding.column}, took {finding.value:.10g} as a code for a missing value, since it lies far from all "
        f"the others; {setting('keep')} keeps it as a number."
    )


@sentence.register
def _short_years(finding: reading.ShortYears) -> str:
    return (
        f"In {finding.column}, took years of two digits as {finding.first_year} to {finding.first_year + 99}. "
        "If some lie outside those years, save them with four digits."
    )


@sentence.register
def _partly_labelled(finding: reading.PartlyLabelled) -> str:
    labels = some([f'{code.removesuffix(".0")} is "{label}"' for code, label in finding.labels.items()])
    return (
        f"Used the values of {finding.column} as they are, since only some have a label: {labels}. If one of "
        "them means a missing value, declare it so in the file."
    )


@sentence.register
def _gaps(finding: reading.Gaps) -> str:
    return (
        f"Kept the rows with gaps, {finding.count:,} of {finding.n_rows:,}, in {some(finding.columns)}. A "
        "missing number "
        f"is filled in with the {'reference' if finding.in_queries else 'column'}'s median, and a missing category "
        "is one of its own."
    )


@sentence.register
def _telling_gaps(finding: reading.TellingGaps) -> str:
    return f"Having a gap is a feature too, since it goes with the target, in {some(finding.columns)}."


@sentence.register
def _label_like_a_gap(finding: reading.LabelLikeAGap) -> str:
    return (
        f'The label "{finding.value}" ({counted(finding.count, "row")}) is taken as a class. It is also how R and '
        "others write a missing label; if so, empty those cells."
    )


@sentence.register
def _empty_rows(finding: reading.EmptyRows) -> str:
    fate = "Gave no answer for" if finding.in_queries else "Left out"
    return f"{fate} {counted(finding.count, 'row')} without a value in any feature ({_which_rows(finding)})."


@sentence.register
def _unlabelled(finding: reading.Unlabelled) -> str:
    return (
        f"Left out {counted(finding.count, 'unlabelled row')}, with no value in {finding.column} "
        f"({_which_rows(finding)})."
    )
