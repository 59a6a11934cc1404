"""The API reference is whole, the tutorials show their answers, and the manual's links lead somewhere."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import nnscale_dask as nn

ROOT = Path(__file__).parents[2]
PUBLIC = [
    pytest.param(module, name, id=name)
    for module in (nn, nn.problems, nn.theory)
    for name in module.__all__
    if name not in ("problems", "theory")
]


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", docstring, re.DOTALL | re.MULTILINE)
    return found[1] if found else ""


def own_docstring(public):
    """`inspect.getdoc` would accept a base class's."""
    return inspect.cleandoc(public.__doc__ or "")


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_a_public_name_describes_each_parameter_and_its_result(module, name):
    public = getattr(module, name)
    docstring = own_docstring(public)
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    taken = set() if is_error else set(inspect.signature(public).parameters)
    headings = re.findall(r"^\S[^:\n]*", section(docstring, "Parameters"), re.MULTILINE)
    assert {word.strip(" *") for heading in headings for word in heading.split(",")} == taken
    assert inspect.isclass(public) or section(docstring, "Returns").strip()


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_a_public_name_has_an_example_that_uses_it_and_shows_a_result(module, name):
    examples = doctest.DocTestParser().get_examples(section(own_docstring(getattr(module, name)), "Examples"))
    assert any(re.search(rf"\b{name}\b", example.source) for example in examples)
    assert any(example.want for example in examples)


@pytest.mark.parametrize("name", ["table", "text", "cluster"])
def test_a_tutorial_shows_what_its_commands_print(name):
    page = (ROOT / f"docs/tutorials/{name}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert blocks
    assert all(len(block.splitlines()) > 1 for block in blocks), "Run `make tutorials`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
