"""The fingerprint of a user's model: it follows all the code that the model uses, and nothing else."""

import importlib
import json
import os
import subprocess
import sys

import cloudpickle
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import nnscale_dask as nn
from nnscale_dask.estimators import own
from nnscale_dask.rules import OwnRule

FILES = {
    "my_model.py": """
import functools, logging, re, threading
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import my_helpers
import my_tools.deep
from my_helpers import Base, shrink

COLUMNS = [0]
NAMES = {"a", "b", "c", "d"}
TABLE = np.arange(2000.0)
LOG, LOCK, RNG, PATTERN = logging.getLogger("mine"), threading.Lock(), np.random.default_rng(), re.compile("x+")
FITS = {}
UNUSED = 1

@dataclass
class Settings:
    depth: int
SETTINGS = Settings(3)

@functools.lru_cache
def strength(factor=0.5):
    return factor

def times(factor):
    return lambda X: X * factor
scaled = times(7)

def features(X):
    # A remark.
    return scaled(X[:, COLUMNS]) + my_helpers.OFFSET + my_tools.deep.STEP + TABLE[1000]

def by_name(name):
    return getattr(my_tools.deep, name)

class Mine(Base, BaseEstimator):
    power = 1

    def fit(self, X, y):
        import my_late
        from my_tools import later

        with LOCK:
            LOG.debug("%s", [RNG, PATTERN, NAMES, SETTINGS.depth, "p" in {"p", "q", "r"}, by_name("HIDDEN")])
        FITS[len(X)] = True
        self.inner = Ridge(shrink(strength()) * my_late.RATE * later.rate()).fit(features(X), y)
        return self

    def predict(self, X):
        return self.inner.predict(features(X)) * self.gain

piped = make_pipeline(FunctionTransformer(functools.partial(features)), Mine())

def make(n_samples, n_features):
    return Mine()
""",
    "my_helpers.py": """
OFFSET, SPARE = 10, 20

def half(value):
    return value / 2

def shrink(value):
    return half(value)

class Base:
    @property
    def gain(self):
        return 1.0
""",
    "my_late.py": "RATE = 30",
    "my_tools/__init__.py": "",
    "my_tools/deep.py": "STEP, HIDDEN = 40, 41",
    "my_tools/later.py": "def rate():\n    from . import last\n    return last.RATE",
    "my_tools/last.py": "RATE = 50",
}
SOURCES = ("Mine", "piped", "make")


def forget():
    for name in [
        name for name in sys.modules if name.startswith(("my_model", "my_helpers", "my_late", "my_tools"))
    ]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the user's files with one edit, as a new process would find them."""

    def write(old="", new=""):
        assert not old or sum(text.count(old) for text in FILES.values()) == 1
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(old, new))
        forget()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write()
    yield write
    forget()


def fingerprints():
    return [own.fingerprint(own.load(OwnRule(f"my_model:{name}")), [(20, 2)]) for name in SOURCES]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("X[:, COLUMNS])", "-X[:, COLUMNS])"),
        ("COLUMNS = [0]", "COLUMNS = [1]"),
        ('"c", "d"', '"c", "e"'),
        ("arange(2000.0)", "arange(2000.0) * (np.arange(2000) != 1000)"),
        ('"x+"', '"y+"'),
        ("Settings(3)", "Settings(4)"),
        ("factor=0.5", "factor=0.6"),
        ("times(7)", "times(8)"),
        ("power = 1", "power = 2"),
        ("= 10, 20", "= 11, 20"),
        ("value / 2", "value / 3"),
        ("return 1.0", "return 2.0"),
        ("RATE = 30", "RATE = 31"),
        ("= 40, 41", "= 39, 41"),
        ("= 40, 41", "= 40, 42"),
        ("RATE = 50", "RATE = 51"),
    ],
)
def test_an_edit_to_any_code_that_the_model_uses_is_noticed(write, old, new):
    before = fingerprints()
    write(old, new)
    assert not set(before) & set(fingerprints())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# A remark.", "# Another,\n    # on two lines."),
        ("UNUSED = 1", "def other(): ..."),
        ("10, 20", "10, 21"),
    ],
)
def test_other_edits_are_not(write, old, new):
    before = fingerprints()
    write(old, new)
    assert fingerprints() == before


@pytest.mark.slow
def test_other_processes_agree(write, tmp_path):
    script = (
        "from nnscale_dask.estimators import own; from nnscale_dask.rules import OwnRule;"
        f"print(*(own.fingerprint(own.load(OwnRule('my_model:' + name)), [(20, 2)]) for name in {SOURCES}))"
    )
    for hash_seed in ("1", "2"):  # The second reads the first's compiled files.
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONDONTWRITEBYTECODE": ""}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
        )
        assert printed.split() == fingerprints()


def test_packing_a_model_for_the_workers_changes_nothing(write):
    write("threading.Lock()", "__import__('contextlib').nullcontext()")  # A lock cannot be packed.
    before = fingerprints()
    cloudpickle.loads(cloudpickle.dumps(own.load(OwnRule("my_model:Mine"))))
    assert fingerprints() == before


def test_a_model_from_a_library_has_no_code_of_the_users():
    assert own.code_fingerprint(own.load(OwnRule("<Ridge>"), Ridge())) == ""


def test_a_study_resumes_until_a_helper_is_edited(write, tmp_path):
    store = tmp_path / "a.zarr"

    def run(n_samples):
        problem = nn.problems.RegressionTorus()
        return nn.simulate(
            problem, 2, n_samples, "my_model:Mine", method="bernoulli", n_trials=4, store=store
        )

    run(20)
    write()
    assert run(30).n_samples.values.tolist() == [20, 30]
    write("value / 2", "value / 3")
    with pytest.raises(ValueError, match="its rule 'my_model:Mine' have changed"):
        run(30)

    # The first release recorded no helpers. Its store resumes, and records them from then on.
    root = json.loads((store / "zarr.json").read_text())
    del root["attributes"]["code_fingerprints"]
    (store / "zarr.json").write_text(json.dumps(root))
    write()
    assert run(30).attrs["code_fingerprints"] == xr.open_zarr(store).attrs["code_fingerprints"]
