"""Opening files that may be compressed, and the limit on what a small file may unpack to."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from graftmt.errors import UserError
from graftmt.store.files import user_path

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 100


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The file's content, unpacked if it is compressed, and seekable even if it is a pipe."""
    try:
        opened = user_path(path).open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    # Reopened without its name, so that xopen goes by the content: browsers unpack a download and keep its suffix.
    with opened, open(opened.fileno(), "rb", closefd=False) as nameless:
        packed: BinaryIO = nameless if nameless.seekable() else io.BytesIO(nameless.read())
        packed_bytes = packed.seek(0, io.SEEK_END)
        packed.seek(0)
        file = xopen(packed, "rb", threads=0)
        if file is not packed:
            try:
                unpacked_bytes = file.seek(unpacked_limit(packed_bytes) + 1)
            except Exception as error:  # Each codec has exceptions of its own.
                raise UserError(f"{path} is a damaged compressed file ({error}). Copy or download it again.") from None
            check_unpacked_size(str(path), packed_bytes, unpacked_bytes)
            file.seek(0)
        yield file


def unpacked_limit(packed_bytes: int) -> int:
    return max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_bytes)


def check_unpacked_size(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > unpacked_limit(packed_bytes):
        raise too_large(name)


def too_large(name: str) -> UserError:
    return UserError(
        f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB and over {MAX_UNPACKED_RATIO} times its size, "
        "which is the limit. If it really is a corpus, save it as an uncompressed CSV."
    )
