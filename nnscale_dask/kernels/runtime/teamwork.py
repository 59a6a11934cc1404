"""How the processes of `nnscale compile` share their work, through a temporary folder.

Whichever first needs a function compiles it, and the others wait and then load it. That goes for helpers too,
which are half of the work but of no use once their kernels are cached.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import locket
from numba.core.dispatcher import Dispatcher
from numba.core.types import Type
from numba.core.typing import Signature

FOLDER_VARIABLE = "NNSCALE_COMPILE_FOLDER"
SHARED_FOLDER = os.environ.get(FOLDER_VARIABLE)  # None in any other process.


def take_turns(dispatcher: Dispatcher, folder: str) -> None:
    """Locks are taken from caller to callee, so processes of one thread cannot wait in a circle."""
    compile_or_load, function = dispatcher.compile, dispatcher.py_func

    def in_turn(signature: str | tuple[Type, ...] | Signature) -> Callable[..., object]:
        name = hashlib.sha256(repr((function.__module__, function.__name__, signature)).encode()).hexdigest()
        with locket.lock_file(Path(folder, f"{name}.lock")):
            return compile_or_load(signature)

    dispatcher.compile = in_turn  # type: ignore[method-assign, assignment]
