"""Libraries that only some formats need."""

import importlib
from types import ModuleType


def library(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError(
            f'its format needs the {extra} extra. Install it with: pip install ".[{extra}]"'
        ) from None
