"""Other ways of asking a process to end, which then saves its work and closes what it started."""

import os
import signal
from types import FrameType

_OUTPUTS = 1, 2


def stop_as_on_ctrl_c() -> None:
    terminals = list(filter(os.isatty, _OUTPUTS))

    def hang_up(number: int, _: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # The terminal and the shell each send one.
        for terminal in terminals:  # It is gone, and each last message would raise.
            os.dup2(os.open(os.devnull, os.O_WRONLY), terminal)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Windows has no such signal, and nohup asks to ignore it.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, hang_up)
