"""Numbers as people read them."""

import math


def percent(rate: float) -> str:
    return f"{100 * rate:.{1 if rate >= 0.1 or rate == 0 else 2 if rate >= 0.001 else 3}f}%"


def rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def points(difference: float) -> str:
    """Percentage points."""
    return f"{100 * difference:.{1 if abs(difference) >= 0.01 else 2}f}"


def significant(value: float, digits: int = 3) -> str:
    """In full, with no exponent unless it is tiny or huge."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def money(amount: float) -> str:
    return significant(amount) if amount >= 100 else f"{amount:,.2f}"
