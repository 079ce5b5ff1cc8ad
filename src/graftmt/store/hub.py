"""From a model's name to a local folder. What is already cached is used without asking the hub."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.store.files import read_json, user_path

RECORD_FILE = "graftmt.json"
RUN_RECORD = "run.json"
SOURCE_FOLDER = "source_tokenizer"
# Where the shipped recipes put their runs.
_RUNS = Path("runs")

# Fetched in this order, so that the files by which a download counts as finished come last.
_TOKENIZER_PATTERNS = (
    "config.json",
    "generation_config.json",
    RECORD_FILE,
    f"{SOURCE_FOLDER}/*",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "*vocab.json",
    "*.spm",
    "*.model",
    "merges.txt",
    "vocab.txt",
    "tokenizer.json",
)
_WEIGHT_FORMATS = (("model.safetensors", "model-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*.bin"))


def tokenizer_folder(name: str | Path, key: str, code: bool = False) -> Path:
    """A folder with the config and the tokenizer of `name`, which the setting `key` gave."""
    return _folder(str(name), key, has_tokenizer, weights=False, code=code)


def model_folder(name: str | Path, key: str) -> Path:
    """A folder with the weights too."""
    return _folder(str(name), key, has_weights, weights=True, code=False)


def cached_revision(name: str) -> str | None:
    """The commit of a hub model that has been fetched. A folder has none."""
    folders = [] if user_path(name).exists() else _cached_folders(name)
    return folders[0].name if folders else None


def has_tokenizer(folder: Path) -> bool:
    if any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "merges.txt", "*.model", "target.spm")):
        return True
    return (folder / "vocab.txt").is_file() and not lists_sentencepieces(folder / "vocab.txt")


def lists_sentencepieces(vocabulary: Path) -> bool:
    """Whether a vocab.txt is like KoBERT's: it numbers the pieces of a SentencePiece model, and is no WordPiece."""
    content = vocabulary.read_bytes() if vocabulary.is_file() else b""
    return content.count("\n▁".encode()) > content.count(b"\n##")


def has_weights(folder: Path) -> bool:
    for single, _ in _WEIGHT_FORMATS:
        shards = read_json(folder / f"{single}.index.json").get("weight_map", {single: single}).values()
        if all((folder / shard).is_file() for shard in set(shards)):
            return True
    return False


def _folder(name: str, key: str, is_complete: Callable[[Path], bool], weights: bool, code: bool) -> Path:
    if (path := user_path(name)).is_dir():
        return path
    if path.exists():
        raise UserError(f"{key}: {name} is a file. Give the folder that holds the model or tokenizer.")

    for folder in (cached := _cached_folders(name)):
        # Plain transformers caches one of our checkpoints without its record, and a tokenizer without its code.
        settings = read_json(folder / "tokenizer_config.json")
        lacks_record = "saved_by" in settings and not (folder / RECORD_FILE).exists()
        lacks_code = code and "auto_map" in settings and not any(folder.glob("*.py"))
        if is_complete(folder) and not lacks_record and not lacks_code:
            return folder
    if not cached:
        _refuse_mistyped_path(name, key)
    return _download(name, key, weights, code)


def _cached_folders(name: str) -> list[Path]:
    from huggingface_hub import try_to_load_from_cache

    if not _could_be_on_the_hub(name):
        return []
    files = (try_to_load_from_cache(name, file) for file in ("config.json", "tokenizer_config.json"))
    return list(dict.fromkeys(Path(file).parent for file in files if isinstance(file, str)))


def _could_be_on_the_hub(name: str) -> bool:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id

    with suppress(HFValidationError):
        validate_repo_id(name)
        return True
    return False


def _refuse_mistyped_path(name: str, key: str) -> None:
    """Asking the hub would tell it the name, and might fetch a stranger's model of that name."""
    path = user_path(name)
    meant = _own_folder_like(path) or _own_folder_like(_RUNS / path)
    fault = f"{key}: there is no folder {name}." + (f" Did you mean {meant}?" if meant else "")
    if not _could_be_on_the_hub(name):
        raise UserError(fault)
    if meant or path.parent == _RUNS or (len(path.parts) > 1 and path.parent.is_dir()):
        raise UserError(f"{fault} If it is a model on the hub, fetch it first: hf download {shlex.quote(name)}")


def _own_folder_like(path: Path) -> Path | None:
    """A run or a checkpoint of ours whose path differs from this one by a slip of the hand."""
    found = Path()
    for part in path.parts:
        if not (found / part).is_dir():
            names = [entry.name for entry in found.glob("*/")]
            part = next(iter(get_close_matches(part, names, n=1, cutoff=0.75)), part)
        found /= part
    return found if any((found / record).is_file() for record in (RUN_RECORD, RECORD_FILE)) else None


def _download(name: str, key: str, weights: bool, code: bool) -> Path:
    import httpx2
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled

    try:
        listed = [file.rfilename for file in HfApi().model_info(name, timeout=30).siblings or []]
        paths = [_download_file(name, file) for file in _wanted(listed, weights, code)]
    except (httpx2.HTTPError, HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled) as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise UserError(
                f"{key}: {name} is neither a folder nor a model that the hub will serve (HTTP "
                f"{error.response.status_code}). Check the spelling; a private or gated model needs `hf auth login`."
            ) from None
        raise UserError(
            f"{key}: {name} is not a folder or in the cache, and the hub cannot be reached ({type(error).__name__}). "
            "Check the spelling and the connection, or give a folder that holds the model."
        ) from None
    if not paths:
        raise UserError(f"{key}: {name} holds no transformers model or tokenizer.")
    return min((path.parent for path in paths), key=lambda folder: len(folder.parts))


def _download_file(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    class Megabytes(tqdm):
        """Passes the count of bytes on, in place of a bar of its own."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

        def update(self, count: float | None = 1) -> None:
            self.n += count or 0
            if self.total and self.n / 1e6 > download.done:
                download.done, download.total = int(self.n / 1e6), int(self.total / 1e6)

    with activity(f"Downloading {name}/{file}, in MB") as download:
        return Path(hf_hub_download(name, file, tqdm_class=Megabytes))


def _wanted(listed: list[str], weights: bool, code: bool) -> list[str]:
    """The files to fetch. Repositories also hold the same weights for other frameworks."""
    files = [file for file in listed if "/" not in file.removeprefix(f"{SOURCE_FOLDER}/")]
    patterns = ["*.py"] * code + list(_TOKENIZER_PATTERNS)
    for single, shards in _WEIGHT_FORMATS if weights else ():
        if single in files or f"{single}.index.json" in files:
            patterns += [single] if single in files else [f"{single}.index.json", shards]
            break
    return list(dict.fromkeys(file for pattern in patterns for file in files if fnmatch(file, pattern)))
