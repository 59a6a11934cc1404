"""A pytest plugin that puts our estimators in place of scikit-learn's, for scikit-learn's own tests."""

import pytest
import sklearn.neighbors

import nnscale_dask as nn

SWAPPED = {
    name: getattr(nn, name)
    for name in ("KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer")
}
N_USES = [0]


def _counting(fit):
    def counted(*arguments, **options):
        N_USES[0] += 1
        return fit(*arguments, **options)

    return counted


for name, ours in SWAPPED.items():
    setattr(sklearn.neighbors, name, ours)
    ours._learn = _counting(ours._learn)


def pytest_collection_modifyitems(items):
    """Keep the tests that name a swapped class, in their code or their parameters."""
    import inspect

    def names_ours(item):
        given = repr(getattr(getattr(item, "callspec", None), "params", ""))
        body = inspect.getsource(item.function).partition(f"def {item.originalname}")[2]
        return any(name in given + body for name in SWAPPED)

    items[:] = filter(names_ours, items)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"our fits: {N_USES[0]}")
