"""The one exception that commands turn into a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A fault that the user can fix. The message names the file, line or key, and the fix."""

    exit_status = 2


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is most like `name`."""
    return get_close_matches(name, list(valid), n=1, cutoff=0)[0]
