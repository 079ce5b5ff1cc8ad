"""Where prepared corpora and converted models are kept."""

import os
from pathlib import Path

from graftmt.store.files import user_path


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "graftmt"
    return user_path(os.environ.get("GRAFTMT_CACHE") or default)
