"""A user's n_jobs reaches every search of a call, ends with it, and changes no result."""

import warnings

import numpy as np
import pytest
import xarray as xr

import nnscale_dask as nn
from benchmarks.tables.generated import blobs, frame_of
from nnscale_dask.cores import thread_count
from nnscale_dask.pairwise.index import NO_ROWS, NeighborIndex

POINTS, LABELS = blobs(np.random.default_rng(0), 300)
FRAME = frame_of(POINTS, LABELS)
CALLS = {
    "assess": lambda: nn.assess(FRAME, "y", n_jobs=1),
    "compare": lambda: nn.compare(
        FRAME, "y", sets={"one": [FRAME.columns[0]], "two": list(FRAME.columns[:2])}, n_jobs=1
    ),
    "row_scores": lambda: nn.row_scores(POINTS, LABELS, n_jobs=1),
}


@pytest.mark.parametrize("name", CALLS)
def test_one_job_searches_on_one_thread(name, monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("dask.system.CPU_COUNT", 4)
    asked, search = [], NeighborIndex.search

    def spy(index, queries, k, excluded=NO_ROWS, n_threads=1, *rest, **options):
        asked.append(n_threads)
        return search(index, queries, k, excluded, n_threads, *rest, **options)

    monkeypatch.setattr(NeighborIndex, "search", spy)
    CALLS[name]()
    assert set(asked) == {1}
    assert thread_count() == 4


@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_folds_side_by_side_score_rows_as_one_thread_does(task):
    points, labels = blobs(np.random.default_rng(1), 3000)
    target = labels if task == "classes" else points[:, 0] + labels
    alone = nn.row_scores(points, target, task=task, values=False, n_jobs=1)
    filters = list(warnings.filters)
    xr.testing.assert_identical(alone, nn.row_scores(points, target, task=task, values=False, n_jobs=4))
    assert warnings.filters == filters
