"""`read_table`, which gives Python the features and labels that the commands would use."""

import logging

from ..interface import printable
from ..io.formats.source import Floats, Values
from ..io.tables.whole import open_labelled, read_whole
from ..report.findings.words import in_words
from ..specs.base import validated
from ..specs.reading import LabelledOptions


def read_table(
    path: object, target: str | int | None = None, *, labels: object = None, **options: object
) -> tuple[Floats, Values]:
    """Features and labels from a table file or a data frame.

    Id columns and unlabelled rows are left out, gaps are filled in, categories are one-hot encoded, and dates
    and prose become numbers. The logger `nnscale_dask` warns of what was left out or changed, and reports other
    guesses as info.

    Parameters
    ----------
    path : str, path or data frame
        CSV or other delimited text, Excel, Parquet, Delta Lake, Feather, SQLite, Stata, SPSS, SAS, R data,
        JSON Lines, ARFF, LIBSVM, .npy, .npz or Zarr; or a pandas, Polars, Dask or Arrow frame, or an xarray
        Dataset.
    target : str or int
        The label column: a name in any case, a position counted from 1, or "last". LIBSVM needs none.
        A pandas frame's own integer labels win over positions.
    labels : str, path, series or array
        One label for each row, in place of `target`.
    **options
        In place of guesses: features, ignore, keep, categorical, text, task, encoding, delimiter, decimal, dates,
        header, skip_rows, sheet. `embed` names a model to encode prose with, in place of TF-IDF.

    Returns
    -------
    X : (n_rows, n_features) float64
    y : (n_rows,) integers, floats or strings

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"size": [1.5, None, 2.5], "wet": ["no", "yes", "no"], "kind": list("aab")})
    >>> read_table(frame, "kind")[0]
    array([[1.5, 0. ],
           [2. , 1. ],
           [2.5, 0. ]])
    """
    spec = validated(LabelledOptions, options | {"target": target})
    table = read_whole(path, spec, open_labelled(path, spec, labels))
    for finding in table.findings:
        level = logging.INFO if finding.is_routine else logging.WARNING
        logging.getLogger("nnscale_dask").log(level, "%s", printable(in_words(finding)))
    return table.points, table.labels
