"""Times of day and durations that are written as text."""

import re
from collections.abc import Sequence

import numpy as np

from ..formats.source import Floats

# Python writes "1 day, 3:00:00", pandas "-1 days +23:00:00", and people "8:30 pm".
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<minus>-)?(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?P<fraction>[.,]\d+)? ?(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE,
)


def looks_like_clock(text: str) -> bool:
    return _CLOCK.fullmatch(text) is not None


def _days(clock: re.Match[str], *, others_have_seconds: bool) -> float:
    first, second = int(clock["first"]), int(clock["second"])
    if clock["half"]:
        first = first % 12 + (12 if clock["half"].lower() == "p" else 0)
    if clock["third"]:
        seconds = 3600 * first + 60 * second + int(clock["third"])
    elif not clock["half"] and (others_have_seconds or clock["fraction"]):  # A race's 59:30, beside 1:02:10.
        seconds = 60 * first + second
    else:
        seconds = 3600 * first + 60 * second
    days = (seconds + float((clock["fraction"] or "0").replace(",", "."))) / 86_400
    return int(clock["days"] or 0) + (-days if clock["minus"] else days)


def clock_days(spellings: Sequence[str]) -> Floats:
    """NaN stands for a text that is no time."""
    clocks = [_CLOCK.fullmatch(text) for text in spellings]
    have_seconds = any(clock and clock["third"] for clock in clocks)
    return np.array([_days(clock, others_have_seconds=have_seconds) if clock else np.nan for clock in clocks])
