"""What a command is doing, as a bar at a terminal or in a notebook, and elsewhere as a line every few seconds."""

import html
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

from graftmt.errors import printable

logger = logging.getLogger(__name__)

LINE_SECONDS, NOTEBOOK_SECONDS = 4.0, 0.5


@dataclass(eq=False)
class Activity:
    name: str
    total: int | None = None
    done: int = 0
    note: str = ""
    """Shown in place of the time so far."""
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = f"{self.done:,} of {max(self.total, self.done):,}, " if self.total else ""
        return f"{self.name}: {count}{self.note or timedelta(seconds=round(time.monotonic() - self.started))}"


_running: list[Activity] = []


@contextmanager
def activity(name: str, total: int | None = None, *, bar: bool = True) -> Iterator[Activity]:
    """Activities nest, and the innermost is shown. The outermost chooses between a bar and lines."""
    _running.append(current := Activity(name, total))
    try:
        with ExitStack() as display:
            if len(_running) == 1 and logger.isEnabledFor(logging.INFO):
                display.enter_context(_display(bar))
            yield current
    finally:
        _running.remove(current)


def advance(count: int) -> None:
    """Counts work towards the innermost activity, if there is one."""
    for current in _running[-1:]:
        current.done += count


class MessageStream:
    """Stderr as it is now, since a bar replaces it to print messages above itself. A notebook shows stderr in red."""

    def write(self, text: str) -> None:
        (sys.stdout if _in_notebook() else sys.stderr).write(printable(text))

    def flush(self) -> None:
        (sys.stdout if _in_notebook() else sys.stderr).flush()


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _display(bar: bool) -> AbstractContextManager[Any]:
    if bar and _in_notebook():
        return _notebook_bar()
    return _bar() if bar and sys.stderr.isatty() else _every(LINE_SECONDS, partial(logger.info, "%s"))


@contextmanager
def _every(seconds: float, show: Callable[[Activity], None]) -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(seconds):
            show(_running[-1])

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


@contextmanager
def _notebook_bar() -> Iterator[None]:
    """One output that is updated in place, which needs no widgets."""
    from IPython.display import HTML, display

    def show(current: Activity) -> None:
        extent = f' value="{current.done}" max="{current.total}"' if current.total else ""
        output.update(HTML(f"<progress{extent}></progress> {html.escape(str(current))}"))

    output = display(HTML(""), display_id=True)
    try:
        with _every(NOTEBOOK_SECONDS, show):
            yield
    finally:
        output.update(HTML(""))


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
