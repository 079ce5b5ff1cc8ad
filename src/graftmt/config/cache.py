"""Where prepared corpora and converted models are kept."""

import os
from pathlib import Path


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "graftmt"
    return Path(os.environ.get("GRAFTMT_CACHE") or default).expanduser()
