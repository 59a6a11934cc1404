"""ARFF as Weka writes it. liac-arff reads the core of the format, so the rest is first put in its terms."""

import re

import pyarrow as pa

from ...findings.reading import RowWeights
from .source import Column, Kind, Loaded

START = re.compile(rb"(\s*%.*\n)*\s*@relation", re.IGNORECASE)
RELATION = re.compile(rb"^[ \t]*@relation", re.IGNORECASE | re.MULTILINE)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_ATTRIBUTE = re.compile(
    rf"^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*?)[ \t]*$", re.IGNORECASE | re.MULTILINE
)
_DATA = re.compile(r"^[ \t]*@data[ \t]*$", re.IGNORECASE | re.MULTILINE)
_WEIGHT = re.compile(r",[ \t]*\{[ \t]*[\d.eE+-]+[ \t]*\}[ \t]*$", re.MULTILINE)
# Weka parts values by tabs and spaces too, except within quotes or a sparse row's braces.
_SPACING = re.compile(rf"({_QUOTED}|\{{.*)|(?<=[^\s,])[ \t]+(?=[^\s,])")
# Java's letters, longest first.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p",
    "EEEE": "%A", "EEE": "%a", "XXX": "%z", "Z": "%z", "z": "%Z",
}  # fmt: skip
_DATE_PART = re.compile(r"'([^']*)'|" + "|".join(_DATE_FIELDS))


def _date_format(declared: str) -> str:
    pattern = declared[len("date") :].strip()
    if pattern[:1] in ("'", '"'):
        pattern = pattern[1:-1].replace("\\'", "'")
    return _DATE_PART.sub(lambda part: _DATE_FIELDS.get(part[0], part[1]), pattern) or "ISO8601"


def _dates(cells: list[str | None], declared: str, name: str) -> pa.Array:
    import pandas as pd

    try:
        return pa.array(pd.to_datetime(cells, format=_date_format(declared), utc=True))
    except ValueError:
        raise ValueError(f"its attribute {name} has a value that is no {declared}. Fix that value") from None


def open_arff(content: bytes) -> Loaded:
    import arff

    text = _COMMENT.sub(lambda match: match[1] or "", content.decode())
    header, *data = _DATA.split(text, maxsplit=1)
    declarations: list[str] = []

    def simplify(attribute: re.Match[str]) -> str:
        name, declared = attribute.groups()
        declarations.append(declared)
        if declared.lower().startswith(("integer", "real", "numeric")):  # Perhaps with a range.
            return f"@attribute {name} numeric"
        return f"@attribute {name} {'string' if declared.lower().startswith('date') else declared}"

    rows, n_weights = _WEIGHT.subn("", "".join(data))
    rows = _SPACING.sub(lambda match: match[1] or ",", rows)
    try:
        parsed = arff.loads(f"{_ATTRIBUTE.sub(simplify, header)}@data{rows}")
    except arff.ArffException as error:
        raise ValueError(f"it is not valid ARFF: {error}".rstrip(".")) from None
    columns, values = [], []
    for position, (name, simple) in enumerate(parsed["attributes"]):
        declared = declarations[position]
        cells = [row[position] for row in parsed["data"]]
        if declared.lower().startswith("date"):
            kind, array = Kind.TIME, _dates(cells, declared, name)
        elif simple == "NUMERIC":
            kind, array = Kind.NUMBER, pa.array(cells, pa.float64())
        elif simple == "STRING":
            kind, array = Kind.TEXT, pa.array(cells, pa.string())
        else:
            kind, array = Kind.CATEGORY, pa.array(cells, pa.string())
        columns.append(Column(name, kind))
        values.append(pa.chunked_array([array]))
    return Loaded(columns, values, [RowWeights(count=n_weights)] if n_weights else [])
