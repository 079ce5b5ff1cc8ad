"""`graftmt cache`: what the caches hold, and emptying them."""

import argparse
import math

from filelock import FileLock, Timeout

from graftmt.config import load_config
from graftmt.errors import UserError, printable
from graftmt.store.cache import (
    CONTENTS,
    CORPORA,
    TABLES,
    TRANSLATIONS,
    cache_root,
    entries_of,
    max_bytes,
    remove,
    size_of,
)

SETTINGS = ("data.cache_dir",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="empty them; downloads from the hub stay")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    chosen = load_config(None, overrides).data.cache_dir
    parts = [cache_root(chosen if name in (CORPORA, TABLES, TRANSLATIONS) else None) / name for name in CONTENTS]
    for part in parts:
        entries, limit = entries_of(part), max_bytes(part.name)
        size = f"{sum(map(size_of, entries)) / 1e9:.2f} GB" + f" of {limit / 1e9:g}" * math.isfinite(limit)
        print(printable(f"{CONTENTS[part.name]:<30}{len(entries):>5}  {size:<16}{part}"))
    if not arguments.clear:
        return
    for part in parts:
        for entry in entries_of(part):
            try:
                # The converted models share one lock.
                has_lock = part.name in (CORPORA, TRANSLATIONS) and entry.is_dir()
                with FileLock((entry if has_lock else part) / "lock", blocking=False):
                    remove(entry)
            except Timeout:
                raise UserError(f"Another command is writing in {part}. Wait for it, and clear again.") from None
    print("Cleared.")
