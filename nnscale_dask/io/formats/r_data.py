"""R's .rds and .RData files. rdata parses them without running any R, and their data frames become Arrow's."""

import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...findings.base import Finding
from ...findings.reading import ChosenTable
from ...paths import read_at_once
from ...specs.reading import ReadOptions
from .declared import as_time, with_labels
from .extras import library
from .several import choose_table
from .source import Column, Kind, Loaded, Raw, Role, Values, kind_of
from .text import wrong_encoding

SUFFIXES = (".rds", ".rda", ".rdata")
Attributes = Mapping[str, Values]
_MISSING_INTEGER64 = -(2**63)


def _array(vector: object) -> pa.Array:
    """A matrix becomes a column of vectors. One of R's named vectors arrives as a DataArray."""
    if isinstance(vector, pa.Array):
        return vector
    if isinstance(vector, list):
        return pa.array([None if cell is None else np.asarray(cell) for cell in vector])
    values = np.asanyarray(vector)
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_array(values.ravel()), values[0].size)
    return pa.array(values, from_pandas=True)


def _factor(codes: Values, attributes: Attributes) -> pa.Array:
    return _array(attributes["levels"]).take(_array(codes - 1)).dictionary_encode()


def _integer64(values: Values, attributes: Attributes) -> pa.Array:
    """The bit64 package keeps integers in the bits of floats."""
    integers = np.asarray(values, np.float64).view(np.int64)
    return pa.array(integers, mask=integers == _MISSING_INTEGER64)


class _Labelled(NamedTuple):
    codes: pa.Array
    labels: Mapping[float | str, str]


def _names(vector: object) -> list[str]:
    return [str(name) for index in getattr(vector, "indexes", {}).values() for name in index]


def _labelled(values: Values, attributes: Attributes) -> _Labelled:
    """The haven package keeps the value labels and missing values of Stata and SPSS."""
    codes = _array(values)
    is_missing = np.isin(values, attributes.get("na_values", []))
    if "na_range" in attributes:
        is_missing |= (attributes["na_range"][0] <= values) & (values <= attributes["na_range"][1])
    named = attributes.get("labels")
    labels = dict(zip(_array(named).to_pylist(), _names(named), strict=True)) if _names(named) else {}
    return _Labelled(codes.take(pa.array(np.arange(len(codes)), mask=is_missing)), labels)


class _Frame:
    """It is converted only if it is chosen."""

    def __init__(self, vectors: Mapping[str, object], attributes: Attributes) -> None:
        self._vectors = vectors
        self._n_columns = len(attributes.get("names", ()))
        self._row_names = row_names = attributes["row.names"]
        is_numbered = np.ma.is_masked(row_names)  # R stores 1 to n as NA and -n.
        self._n_rows = abs(int(row_names[1])) if is_numbered else len(row_names)
        self.n_cells = self._n_rows * self._n_columns

    def source(self, findings: list[Finding]) -> Loaded:
        if len(self._vectors) != self._n_columns:
            raise ValueError("its columns lack names, or share one. Give each a name of its own")
        if not self.n_cells:
            return Loaded([], [])
        columns: list[Column] = []
        values: list[Raw] = []
        for name, vector in self._vectors.items():
            if isinstance(vector, _Labelled):
                vector = with_labels(vector.codes, vector.labels, str(name), findings)
            try:
                array = _array(vector)
                kind = kind_of(array.type) if len(array) == self._n_rows else Kind.UNUSABLE
            except (pa.ArrowException, TypeError, ValueError):
                kind = Kind.UNUSABLE
            columns.append(Column(str(name), kind))
            values.append(pa.chunked_array([pa.nulls(self._n_rows) if kind is Kind.UNUSABLE else array]))
        if self._row_names.dtype.kind == "U":
            columns.append(Column("rownames", Kind.TEXT, Role.INDEX))
            values.append(pa.chunked_array([_array(self._row_names)]))
        return Loaded(columns, values, findings)


def _time(values: Values, attributes: Attributes, unit: str | None = None) -> pa.Array:
    """A duration states its own unit."""
    if unit is None:
        return as_time(_array(values), str(attributes["units"][0]), None)
    return as_time(_array(values), unit, "1970-01-01")


# By R's class. A class that is not listed, such as a tibble, is read as the next one that it inherits from.
_CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "data.frame": _Frame,
    "factor": _factor,
    "Date": partial(_time, unit="days"),
    "POSIXct": partial(_time, unit="secs"),
    "difftime": _time,
    "integer64": _integer64,
    "haven_labelled": _labelled,
}


def _objects(path: Path, encoding: str | None) -> object:
    rdata = library("rdata", "stats")
    content = io.BytesIO(read_at_once(path))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            parsed = rdata.parser.parse_file(content)
            encoding = encoding or parsed.extra.encoding or "UTF-8"
            return rdata.conversion.convert(parsed, _CONSTRUCTORS, default_encoding=encoding)
        except UserWarning:
            raise wrong_encoding(encoding) from None
        except MemoryError:
            raise
        except Exception as error:  # rdata has no exception of its own, and checks a file by assertions.
            cause = str(error) or "it is damaged"
            raise ValueError(
                f"it is not readable R data ({cause}). Save the data frame with saveRDS"
            ) from None


def open_r_data(path: Path, options: ReadOptions) -> Loaded:
    found = _objects(path, options.encoding)
    if isinstance(found, _Frame):
        return found.source([])
    objects = found if isinstance(found, Mapping) else {}
    frames = {str(name): own for name, own in objects.items() if isinstance(own, _Frame)}
    if not frames:
        raise ValueError("it holds no data frame. Convert its table with as.data.frame, and save that")
    name = choose_table(list(frames), options.sheet, lambda name: frames[name].n_cells, "data frame")
    is_guessed = len(frames) > 1 and options.sheet is None
    return frames[name].source([ChosenTable(name=name, names=list(frames))] if is_guessed else [])
