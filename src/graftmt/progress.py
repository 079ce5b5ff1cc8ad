"""What a command is doing, on stderr: a bar at a terminal, and elsewhere a line every few seconds."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

logger = logging.getLogger(__name__)

LINE_SECONDS = 4.0


@dataclass(eq=False)
class Activity:
    name: str
    total: int | None = None
    done: int = 0
    note: str = ""
    """Shown in place of the time so far."""
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = f"{self.done:,} of {self.total:,}, " if self.total else ""
        return f"{self.name}: {count}{self.note or timedelta(seconds=round(time.monotonic() - self.started))}"


_running: list[Activity] = []


@contextmanager
def activity(name: str, total: int | None = None, *, bar: bool = True) -> Iterator[Activity]:
    """Activities nest, and the innermost is shown. The outermost chooses between a bar and lines."""
    _running.append(current := Activity(name, total))
    try:
        with ExitStack() as display:
            if len(_running) == 1 and logger.isEnabledFor(logging.INFO):
                display.enter_context(_bar() if bar and sys.stderr.isatty() else _lines())
            yield current
    finally:
        _running.remove(current)


def advance(count: int) -> None:
    """Counts work towards the innermost activity, if there is one."""
    for current in _running[-1:]:
        current.done += count


@contextmanager
def _lines() -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(LINE_SECONDS):
            logger.info("%s", _running[-1])

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


def _bar() -> Any:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def render() -> Table:
        row = Table.grid(padding=(0, 1))
        for current in _running[-1:]:
            row.add_row(ProgressBar(current.total, current.done, width=20), Text(str(current)))
        return row

    console = Console(stderr=True, soft_wrap=True)
    return Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)
