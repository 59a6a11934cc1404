"""What a person sees: progress on stderr, results on stdout."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column, Table

from nnscale_dask.interface import printable

if TYPE_CHECKING:
    from nnscale_dask.jobs.job import Progress

_LINE_SECONDS = 5


def _console(*, stderr: bool) -> Console:
    # Without markup, a user's names stay text.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def note(message: str) -> None:
    _console(stderr=True).print(printable(message), soft_wrap=True)


def say(message: str) -> None:
    _console(stderr=False).print(printable(message), soft_wrap=True)


def show_paths(paths: Mapping[str, str]) -> None:
    for name, path in paths.items():
        say(f"{name.capitalize()}: {path}")


def show_table(rows: Sequence[Mapping[str, str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in rows[0]:
        table.add_column(column, no_wrap=max(len(row[column]) for row in rows) < 20, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row.values()))
    _console(stderr=False).print(table)


def time_left(seconds: float | None) -> str:
    return "estimating time left" if seconds is None else f"{timedelta(seconds=round(seconds))} left"


def outlook(seconds_left: float | None, has_workers: bool) -> str:
    return time_left(seconds_left) if has_workers else "waiting for a worker"


def describe(progress: "Progress") -> str:
    work = f"{progress.detail}, {outlook(progress.seconds_left, progress.has_workers)}"
    return f"{work}; {progress.cluster}" if progress.cluster else work


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal; elsewhere a line every few seconds."""
    console = _console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
    )
    printed = -float("inf")
    with Bar(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)

        def show(progress: "Progress") -> None:
            nonlocal printed
            text = describe(progress)
            bar.update(task, completed=progress.fraction, description=text)
            if not console.is_terminal and (
                time.monotonic() - printed > _LINE_SECONDS or progress.fraction == 1
            ):
                note(f"{progress.fraction:4.0%}  {text}")
                printed = time.monotonic()

        yield show
