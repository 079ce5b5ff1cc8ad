"""Data sets of the `datasets` library: from the hub, a local copy of a repository, or `save_to_disk`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from graftmt.corpus.formats.rows import Table
from graftmt.errors import UserError
from graftmt.languages import language_code
from graftmt.store.cache import DATA_SETS, cache_root
from graftmt.store.files import digest, read_json, user_path, write_json

UNSPLIT = "all"
"""Stands for the only split of a data set that was saved without any."""


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def open_dataset(name: str, subset: str | None, languages: tuple[str, str]) -> Mapping[str, Any]:
    """Each split by name. A hub set is downloaded on first use, and read from the cache afterwards."""
    import datasets

    folder = user_path(name)
    if not is_saved_dataset(folder):
        return _load(str(folder), subset, languages) if folder.is_dir() else _from_hub(name, subset, languages)
    if subset:
        raise UserError(f"{name} was written by save_to_disk, and has no subsets. Remove `subset`.")
    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError) as error:
        raise UserError(f"{name} is not a complete saved data set ({error}). Save or copy it again.") from None
    return saved if isinstance(saved, Mapping) else {UNSPLIT: saved}


def read_dataset(name: str, dataset: Any) -> Table:
    from graftmt.corpus.formats.arrow import BATCH_ROWS, table_of_batches

    return table_of_batches(name, dataset.with_format("arrow").iter(BATCH_ROWS))


@cache
def _from_hub(name: str, subset: str | None, languages: tuple[str, str]) -> Mapping[str, Any]:
    """Without the hub, `datasets` knows neither the subsets nor the format, so we record which files it gave."""
    import datasets

    record = cache_root() / DATA_SETS / f"{digest(name, subset, sorted(languages))}.json"
    files = read_json(record)
    is_cached = bool(files) and all(Path(file).is_file() for split in files.values() for file in split)
    if not (is_cached and datasets.config.HF_HUB_OFFLINE):
        try:
            splits = _load(name, subset, languages)
        except UserError:
            if not is_cached:
                raise
        else:
            # A cache that cannot be written costs only the record.
            with suppress(OSError):
                write_json(record, {key: [file["filename"] for file in splits[key].cache_files] for key in splits})
            return splits
    return {key: datasets.concatenate_datasets(list(map(datasets.Dataset.from_file, files[key]))) for key in files}


@cache
def _load(name: str, subset: str | None, languages: tuple[str, str]) -> Mapping[str, Any]:
    import datasets

    try:
        subset = subset or _subset_for(datasets.get_dataset_config_names(name), languages)
        # The CSV loader would turn the sentences "NA" and "null" into missing values.
        options = {"na_filter": False} if datasets.load_dataset_builder(name, subset).name == "csv" else {}
        return datasets.load_dataset(name, subset, **options)
    except Exception as error:  # The hub, the network and each file format have exceptions of their own.
        raise UserError(
            f"{name} is no file or folder of pairs here, and did not load as a data set: {error}\n"
            "Check the path, or the id and subset, as in `{dataset: wmt/wmt17, subset: de-en}`."
        ) from None


def _subset_for(subsets: list[str], languages: tuple[str, str]) -> str | None:
    """The subset that is named after the two languages, in either order."""
    codes = list(map(language_code, languages))
    by_codes = {tuple(map(language_code, subset.split("-"))): subset for subset in subsets}
    return by_codes.get(tuple(codes)) or by_codes.get(tuple(codes[::-1]))
