"""The exceptions that commands turn into a message instead of a traceback, and text that is safe to show."""

import re
import signal
from collections.abc import Iterable
from difflib import get_close_matches

# Control codes other than tab and newline, and the marks that reorder the text after them.
_TERMINAL_CODES = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UserError(Exception):
    """A fault that the user can fix. The message names the file, line or key, and the fix."""

    exit_status = 2

    def __str__(self) -> str:
        return printable(super().__str__())


class Interrupted(UserError):
    """A run that a signal stopped, once it had saved a checkpoint."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(number).name} and saved at step {step:,}. The run is not finished: "
            "the same command resumes it."
        )
        self.exit_status = 128 + number


def printable(text: str) -> str:
    """The text with each code that a terminal would obey spelt out, as JSON spells it."""
    return _TERMINAL_CODES.sub(lambda code: f"\\u{ord(code[0]):04x}", text)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is most like `name`."""
    return get_close_matches(name, list(valid), n=1, cutoff=0)[0]


class Unsupported(Exception):
    """Why CTranslate2 cannot do a job as transformers would."""
