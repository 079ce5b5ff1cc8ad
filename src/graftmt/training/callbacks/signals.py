"""SIGTERM and Ctrl-C, put off until a checkpoint is saved."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any, Self

# A wrapper such as `timeout` passes on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 1


class Signals:
    """Inside the block, a signal only sets `received`. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received = 0
        self._first_ctrl_c: float | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: Any) -> None:
        self.received = self.received or number
        if number != signal.SIGINT:
            return
        if self._first_ctrl_c is None:
            self._first_ctrl_c = time.monotonic()
            # Not `logging`, whose stream may be in the middle of the write that this signal broke into.
            with suppress(OSError):
                os.write(2, b"\nSaving a checkpoint. Press Ctrl-C again to stop without it.\n")
        elif time.monotonic() - self._first_ctrl_c > _ECHO_SECONDS:
            raise KeyboardInterrupt
