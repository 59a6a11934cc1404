import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in listed["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(listed["packages"])


def test_importing_the_package_or_the_command_loads_nothing_heavy():
    script = (
        "import sys, nnscale_dask, nnscale_flows.cli; print({'numpy', 'prefect', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
