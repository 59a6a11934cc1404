"""Runs the tutorials' `console` blocks, each of which holds one command and what it printed."""

import os
import re
import shlex
from pathlib import Path

from commands import finish, start


def run_transcript(example):
    """The wording may change, so it is not compared. Each tutorial asserts its decision in Python."""
    command = example.parsed.partition("\n")[0]
    prompt, program, *arguments = shlex.split(command)
    assert (prompt, program) == ("$", "nnscale")
    printed, _ = finish(start(*arguments), timeout=900)
    if example.namespace["pytestconfig"].getoption("refresh_output"):
        _write_into_page(example, command, printed.replace(os.getcwd() + os.sep, ""))


def _write_into_page(example, command, printed):
    # Earlier blocks have changed their lengths by now, and a command may appear twice, so blocks are counted.
    block = re.compile(r"^```console\n(.*?)^```", re.DOTALL | re.MULTILINE)
    number = len(block.findall(example.document.text[: example.start]))
    page = Path(example.path)
    text = page.read_text(encoding="utf-8")
    first, last = list(block.finditer(text))[number].span(1)
    lines = [command, *(line.rstrip() for line in printed.strip("\n").splitlines())]
    page.write_text(text[:first] + "\n".join(lines) + "\n" + text[last:], encoding="utf-8")
