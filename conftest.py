"""Keeps tests away from the user's Prefect, Dask and AWS set-up, and runs the examples in docstrings and the manual."""

import gc
import os
import signal

import pytest
from sybil import Sybil
from sybil.integration.pytest import SybilItem
from sybil.parsers.doctest import DocTestParser
from sybil.parsers.markdown import CodeBlockParser, PythonCodeBlockParser, SkipParser
from sybil.sybil import SybilCollection
from transcripts import run_transcript

TUTORIALS = "docs/tutorials/*.md"

os.environ.setdefault("MPLBACKEND", "agg")
gc.set_threshold(20_000)  # By default the collector would scan the libraries' million lasting objects often.
# Started in the background or by nohup, the tests would hand ignored signals down to the commands that they interrupt.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest_collect_file = SybilCollection(
    [
        Sybil(
            [PythonCodeBlockParser(), SkipParser()],
            patterns=["*.md"],
            excludes=[TUTORIALS],
            fixtures=["example_folder"],
        ),
        Sybil(
            [PythonCodeBlockParser(), CodeBlockParser("console", run_transcript)],
            patterns=[TUTORIALS],
            fixtures=["example_folder", "pytestconfig"],
        ),
        Sybil(
            [DocTestParser()], patterns=["nnscale_dask/*.py", "nnscale_dask/*/*.py", "nnscale_dask/*/*/*.py"]
        ),
    ]
).pytest()


def pytest_addoption(parser):
    parser.addoption(
        "--refresh-output", action="store_true", help="Write what the tutorials' commands print into them."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, SybilItem):  # A file's examples build on each other.
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}/{item.path.name}"))
        if item.path.match(TUTORIALS):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PREFECT_API", "AWS_", "NNSCALE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        yield


@pytest.fixture
def example_folder(request, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / request.path.stem
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


@pytest.fixture
def client():
    from nnscale_dask.jobs.cluster import connect
    from nnscale_dask.specs.cluster import ClusterSettings

    with connect(ClusterSettings(workers=2)) as client:
        yield client


@pytest.fixture
def scheduler():
    """The address of a cluster that someone else started."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def nnscale(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder. Returns (exit code, stdout, stderr)."""
    from nnscale_flows.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
