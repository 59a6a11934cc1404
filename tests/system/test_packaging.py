import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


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


def test_every_option_has_help_and_paths_complete(tmp_path):
    from nnscale_flows.cli import app

    for name in (
        "curve",
        "compare",
        "simulate",
        "status",
        "fit",
        "report",
        "neighbors",
        "density",
        "predict",
    ):
        arguments = app[name].assemble_argument_collection(parse_docstring=True)
        assert [
            argument.name for argument in arguments if argument.show and not argument.parameter.help
        ] == []
    (tmp_path / "cells.csv").touch()
    (tmp_path / "completion").write_text(app.generate_completion(shell="bash"))
    for line in ("nnscale curve cel", "nnscale predict a.csv cel", "nnscale simulate paper -o cel"):
        script = f"""source completion; COMP_LINE='{line}'; COMP_POINT={len(line)}; COMP_WORDS=({line})
            COMP_CWORD={line.count(" ")}; _nnscale 2>/dev/null; echo ${{COMPREPLY[@]}}"""
        assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True) == "cells.csv\n"


def test_the_manual_names_every_variable():
    from nnscale_dask import schema

    manual = "".join((ROOT / "docs" / name).read_text() for name in ("store.md", "advice.md", "rows.md"))
    named = set(re.findall(r"`(\w+)`", manual))
    named |= {f"{name}_se" for name in re.findall(r"`(\w+)` ±", manual)}
    named |= {f"{name}_{end}" for name in re.findall(r"`(\w+)` ↔", manual) for end in ("low", "high")}
    not_stored = schema.EXTRAPOLATED, schema.FORECAST_SCORE, schema.NEEDED
    tables = [table for table in vars(schema).values() if isinstance(table, dict) and table not in not_stored]
    variables = {name for table in tables for name in table if isinstance(table[name], schema.Variable)}
    assert len(variables) > 100
    assert variables - named == set()
