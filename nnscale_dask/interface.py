"""How a message reads where it is shown: in Python, in a terminal or in a form."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Interface = Literal["python", "command", "form"]
_current: ContextVar[Interface] = ContextVar("interface", default="python")
# C0 and C1 controls but the line feed, and Unicode's overrides of the writing direction.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def speaking_to(interface: Interface) -> Iterator[None]:
    token = _current.set(interface)
    try:
        yield
    finally:
        _current.reset(token)


def setting(name: str, value: str | bool | None = None) -> str:
    """A setting as the user would give it: `skip_rows=`, `--skip-rows` or `the skip rows field`."""
    interface = _current.get()
    if interface == "python":
        return f"{name}=" if value is None else f"{name}={value!r}"
    if interface == "form":
        field = f"the {name.replace('_', ' ').title()} field"
        if isinstance(value, bool):
            return f"{field} switched {'on' if value else 'off'}"
        return field if value is None else f"{field} set to {value!r}"
    option = name.replace("_", "-")
    if value is False:
        return f"--no-{option}"
    return f"--{option} {shlex.quote(value)}" if isinstance(value, str) else f"--{option}"


def ask_for(name: str, value: str | bool | None = None) -> str:
    """The start of a remedy."""
    return f"{'Use' if _current.get() == 'form' else 'Pass'} {setting(name, value)}"


def printable(text: str) -> str:
    """With control characters spelt out, so that no name in a user's file can steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
