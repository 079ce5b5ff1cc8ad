import io
import logging
import time

import pytest

from graftmt import progress
from graftmt.progress import activity, advance


def wait_for(text, read):
    deadline = time.monotonic() + 30
    while text not in read():
        assert time.monotonic() < deadline, read()
        time.sleep(0.01)


@pytest.fixture
def lines(monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    logger = logging.Logger("progress", logging.INFO)
    logger.addHandler(logging.StreamHandler(stream := io.StringIO()))
    monkeypatch.setattr(progress, "logger", logger)
    return stream.getvalue


def test_without_a_terminal_the_innermost_activity_is_logged(lines):
    with activity("Working"):
        with activity("Translating", 2000):
            advance(1500)
            wait_for("Translating: 1,500 of 2,000, 0:00:", lines)
        wait_for("Working: 0:00:", lines)
    logged = lines()
    advance(1)
    time.sleep(0.05)
    assert lines() == logged


def test_a_terminal_gets_a_bar_whose_text_is_not_markup(lines, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with activity("Downloading [bold]model", 10):
        advance(3)
        wait_for("Downloading [bold]model: 3 of 10", terminal.getvalue)
    assert not lines()
