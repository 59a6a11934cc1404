"""What a user may say about a table, in place of our guesses."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..interface import setting
from ..paths import Location, existing_path
from .base import Settings

ScaleName = Literal["auto", "none", "standard", "unit"]
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
DateOrder = Literal["day-first", "month-first"]
Task = Literal["classes", "numbers"]
TFIDF = "tfidf"  # In place of a model's name.


def named_path(location: Location) -> Path:
    """A link to a file without an extension, as in Hugging Face's cache, keeps the name that tells its format."""
    path, link = existing_path(location), Path(location).expanduser()
    if link.suffix and not path.suffix and link.is_symlink() and link.is_file():
        return link.parent.resolve() / link.name
    return path


def _input_path(typed: str) -> str:
    """A deployed run starts in a temporary folder, so there a relative path can name nothing."""
    location = typed.strip()
    is_relative = "://" not in location and not Path(location).expanduser().is_absolute()
    if is_relative and "PREFECT__FLOW_RUN_ID" in os.environ and not Path(location).exists():
        raise ValueError(f"A deployed run needs the absolute path of each input, but got {location}.")
    return str(named_path(location))


InputPath = Annotated[str, AfterValidator(_input_path)]


Column = str | int  # A name, or a position from 1.


def as_column_list(columns: object) -> object:
    """One name stands for a list of it, and pandas' and NumPy's sequences for lists of what they hold."""
    if isinstance(columns, str | Integral):
        columns = [columns]
    if not isinstance(columns, Iterable) or isinstance(columns, Mapping):
        return columns
    return [int(column) if isinstance(column, Integral) else column for column in columns]


ColumnList = Annotated[list[Column], BeforeValidator(as_column_list)]


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(
            f"There is no encoding {name!r}. Give {setting('encoding')} one such as cp1252, utf-16 or cp932."
        ) from None
    return name


def _model_name(typed: str) -> str:
    """A folder is made absolute, since a worker may run elsewhere."""
    name = typed.strip()
    if not name:
        raise ValueError(
            f"Give {setting('embed')} a model's name on the Hugging Face Hub, a folder, or {TFIDF}."
        )
    if name.casefold() in (TFIDF, "tf-idf"):
        return TFIDF
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _as_text(given: object) -> object:
    return str(given) if isinstance(given, Path) else given


class FileOptions(Settings):
    keys_are_options = True

    features: ColumnList = Field(
        [], description="The columns to use, in place of all but ids. A column of vectors counts as one."
    )
    ignore: ColumnList = Field([], description="Columns to leave out.")
    keep: ColumnList = Field(
        [],
        description="Columns to keep, although they look like ids or leaks, with codes such as -999 as they are.",
    )
    categorical: ColumnList = Field(
        [], description="Columns whose values are categories, although they look like numbers or dates."
    )
    text: ColumnList = Field([], description="Columns of prose, although they look like names or categories.")
    embed: Annotated[str, BeforeValidator(_as_text), AfterValidator(_model_name)] | None = Field(
        None,
        description="Encode prose with this model in place of TF-IDF: a folder, or a Hugging Face name such as "
        "sentence-transformers/all-MiniLM-L6-v2, which is then downloaded.",
    )
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = Field(
        None, description="The encoding of text, such as cp1252, utf-16 or cp932. By default, UTF-8."
    )
    delimiter: str | None = Field(
        None,
        pattern=r"^([\x00-\x7f]|tab|\\t|space|comma|semicolon)$",
        description="One character, tab or space.",
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    dates: DateOrder | None = Field(None, description="How to read a date such as 01/02/2024.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    skip_rows: int | None = Field(None, ge=0, description="Lines before the table.")
    sheet: str | None = Field(
        None,
        description="The sheet of a workbook, or the table of a database or R file. By default, the fullest.",
    )

    @property
    def separator(self) -> str | None:
        return _NAMED_DELIMITERS.get(self.delimiter or "", self.delimiter)


class ReadOptions(FileOptions):
    target: Column | None = Field(
        None, description="The label column: a name, a position from 1, or last. In a Zarr group, an array."
    )


class LabelledOptions(ReadOptions):
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")
    task: Task | None = Field(
        None, description="Whether the target holds classes or a quantity. By default, its values decide."
    )

    @model_validator(mode="after")
    def _has_one_source_of_labels(self) -> Self:
        if self.labels and self.target is not None:
            raise ValueError(f"The labels are given twice. Drop {setting('target')} or {setting('labels')}.")
        return self
