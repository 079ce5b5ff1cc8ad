"""Hard links, by which a run's models share the files that they have in common."""

import filecmp
import shutil
from contextlib import suppress
from pathlib import Path


def link_or_copy(file: Path, new: Path) -> None:
    try:
        new.hardlink_to(file.resolve())
    except OSError:
        # FAT and many mounted buckets have no hard links.
        shutil.copy2(file, new)


def link_equal_weights(checkpoint: Path, earlier: Path) -> None:
    """Each shard that has not changed since `earlier` becomes a link to that one's."""
    for shard in checkpoint.glob("model-*.safetensors"):
        same, link = earlier / shard.name, shard.with_name(f".{shard.name}.partial")
        # Where there are no links, or the shard is new, the checkpoint is whole as it is.
        with suppress(OSError):
            if filecmp.cmp(shard, same, shallow=False):
                link.hardlink_to(same)
                link.replace(shard)
