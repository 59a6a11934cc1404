"""Stata, SPSS and SAS files, through ReadStat. It turns their declared missing values into gaps."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...findings.base import Finding
from ...paths import read_at_once
from .declared import as_time, with_labels
from .extras import library
from .source import Loaded
from .text import wrong_encoding


class _TimeFormat(NamedTuple):
    """The display formats that mark numbers as times. pyreadstat's own conversion wraps a duration at 24 hours."""

    pattern: str
    unit: str
    origin: str | None = None


_STATA = [_TimeFormat(r"%-?t?d.*", "days", "1960-01-01"), _TimeFormat(r"%-?tc.*", "ms", "1960-01-01")]
_SPSS = [
    _TimeFormat(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", "secs", "1582-10-14"),
    _TimeFormat(r"[DM]?TIME[\d.]*", "secs"),
]
_SAS = [
    _TimeFormat(r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|([BE]|IS)8601D[NTZ])[\d.]*", "secs", "1960-01-01"),
    _TimeFormat(
        r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|MONYY|YYMON|JULIAN|NLDATE|(WEEK|WORD)DAT[EX]"
        r"|([BE]|IS)8601DA)[\d.]*",
        "days",
        "1960-01-01",
    ),
    _TimeFormat(r"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601TM)[\d.]*", "secs"),
]
_TRANSPORT_RECORD_BYTES = 80  # Such a file does not count its rows, so only its size shows a cut.
# For each extension: the package, pyreadstat's function and the formats of time.
FORMATS = {
    ".dta": ("Stata", "read_dta", _STATA),
    ".sav": ("SPSS", "read_sav", _SPSS),
    ".zsav": ("SPSS", "read_sav", _SPSS),
    ".por": ("SPSS", "read_por", _SPSS),
    ".sas7bdat": ("SAS", "read_sas7bdat", _SAS),
    ".xpt": ("SAS", "read_xport", _SAS),
}


def _sas_labels(path: Path, encoding: str | None) -> Mapping[str, Mapping[float | str, str]]:
    """SAS keeps value labels in a catalogue beside the data."""
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalogue.exists():
            read = library("pyreadstat", "stats").read_sas7bcat
            return read(io.BytesIO(read_at_once(catalogue)), encoding=encoding)[1].value_labels
    return {}


def open_readstat(path: Path, encoding: str | None) -> Loaded:
    pyreadstat = library("pyreadstat", "stats")
    package, function, time_formats = FORMATS[path.suffix.lower()]
    if function == "read_xport" and path.stat().st_size % _TRANSPORT_RECORD_BYTES:
        raise ValueError("it is cut short, or is no SAS transport file. Save it again")
    options = {"encoding": encoding} if encoding and function != "read_por" else {}
    try:
        cells, about = getattr(pyreadstat, function)(
            io.BytesIO(read_at_once(path)), output_format="dict", disable_datetime_conversion=True, **options
        )
        label_sets = _sas_labels(path, encoding) if package == "SAS" else about.value_labels
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        if "encoding" in str(error) or "character set" in str(error):
            raise wrong_encoding(encoding or "the encoding that it declares") from None
        raise ValueError(f"it is not a readable {package} file ({error}). Save it again") from None
    findings: list[Finding] = []
    columns = {}
    for name, values in cells.items():
        column = pa.array(values, from_pandas=True)
        shown_as = about.original_variable_types.get(name) or ""
        time = next((own for own in time_formats if re.fullmatch(own.pattern, shown_as, re.IGNORECASE)), None)
        if time and not pa.types.is_string(column.type):
            column = as_time(column, time.unit, time.origin)
        elif labels := label_sets.get(about.variable_to_label.get(name)):
            column = with_labels(column, labels, name, findings)
        columns[name] = column
    return Loaded.from_arrow(pa.table(columns), findings)
