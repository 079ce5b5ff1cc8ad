"""From a model's name to a local folder. What is already cached is used without asking the hub."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.store.files import read_json, user_path

RECORD_FILE = "graftmt.json"
RUN_RECORD = "run.json"
CARD = "README.md"
TRAINED_WEIGHTS, FROZEN_WEIGHTS = "trained.safetensors", "frozen.safetensors"
SOURCE_FOLDER = "source_tokenizer"
# Where the shipped recipes put their runs.
_RUNS = Path("runs")

_TEXT_FILES = ("*.json", "vocab.txt", "merges.txt", "*.model", "*.spm")
# A repository may hold the same weights in each format, and for other frameworks in folders of their own.
_WEIGHTS = {"model.safetensors": "model*.safetensors", "pytorch_model.bin": "pytorch_model*.bin"}
_OTHER_FOLDERS = f"[!{SOURCE_FOLDER[0]}]*/*"


def tokenizer_folder(name: str | Path, key: str, code: bool = False) -> Path:
    """A folder with the config and the tokenizer of `name`, which the setting `key` gave."""
    return _folder(str(name), key, has_tokenizer, [["*.py"] * code])


def model_folder(name: str | Path, key: str) -> Path:
    """A folder with the weights too."""
    return _folder(str(name), key, has_weights, [[pattern] for pattern in _WEIGHTS.values()])


def files_of_model(folder: Path) -> list[Path]:
    """What a model or a tokenizer in a folder may be read from."""
    patterns = (*_TEXT_FILES, "*.safetensors", "*.bin", f"{SOURCE_FOLDER}/*.json")
    return sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())


def cached_revision(name: str) -> str | None:
    """The commit of a hub model that has been fetched. A folder has none."""
    folder = None if user_path(name).exists() else _cached(name, [])
    return folder.name if folder else None


def local_folder(name: str) -> Path | None:
    """Of a model that is on this disk. The hub is not asked."""
    return path if (path := user_path(name)).exists() else _cached(name, [])


def public_name(name: str) -> str:
    """A hub id as it is, and only the last part of a path, which would tell others about this user's disk."""
    path = user_path(name)
    return path.name if path.exists() or not _could_be_on_the_hub(name) else name


def has_tokenizer(folder: Path) -> bool:
    if any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "merges.txt", "*.model", "target.spm")):
        return True
    return (folder / "vocab.txt").is_file() and not lists_sentencepieces(folder / "vocab.txt")


def lists_sentencepieces(vocabulary: Path) -> bool:
    """Whether a vocab.txt is like KoBERT's: it numbers the pieces of a SentencePiece model, and is no WordPiece."""
    content = vocabulary.read_bytes() if vocabulary.is_file() else b""
    return content.count("\n▁".encode()) > content.count(b"\n##")


def has_weights(folder: Path) -> bool:
    for single in _WEIGHTS:
        shards = read_json(folder / f"{single}.index.json").get("weight_map", {single: single}).values()
        if all((folder / shard).is_file() for shard in set(shards)):
            return True
    return is_partial(folder)


def is_partial(checkpoint: Path) -> bool:
    """Whether it is a LoRA run's, whose other weights lie in the folder above."""
    return (checkpoint / TRAINED_WEIGHTS).is_file()


def _folder(name: str, key: str, is_complete: Callable[[Path], bool], choices: list[list[str]]) -> Path:
    """`choices` are further patterns of files to fetch, of which the first that completes the folder is enough."""
    if (path := user_path(name)).is_dir():
        return path
    if path.exists():
        raise UserError(f"{key}: {name} is a file. Give the folder that holds the model or tokenizer.")
    for more in choices:
        if folder := _cached(name, [*_TEXT_FILES, *more]):
            # Plain transformers caches one of our checkpoints without its record, and a tokenizer without its code.
            settings = read_json(folder / "tokenizer_config.json")
            lacks_record = "saved_by" in settings and not (folder / RECORD_FILE).exists()
            lacks_code = "*.py" in more and "auto_map" in settings and not any(folder.glob("*.py"))
            if is_complete(folder) and not lacks_record and not lacks_code:
                return folder
    if not _cached(name, []):
        _refuse_mistyped_path(name, key)
    for more in choices:
        if is_complete(path := _download(name, key, [CARD, *_TEXT_FILES, *more])):
            break
    if not path.is_dir():
        raise UserError(f"{key}: {name} holds no transformers model or tokenizer.")
    return path


def _cached(name: str, patterns: list[str]) -> Path | None:
    """None too if a download of these files was cut short."""
    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

    with suppress(HFValidationError, LocalEntryNotFoundError):
        return _snapshot(name, patterns, local_files_only=True)
    return None


def _snapshot(name: str, patterns: list[str], **options: Any) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=_OTHER_FOLDERS, **options))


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


def _download(name: str, key: str, patterns: list[str]) -> Path:
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
    from huggingface_hub.utils import tqdm

    class Megabytes(tqdm):
        """Passes the count of bytes on, in place of a bar of its own."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

        def update(self, count: float | None = 1) -> None:
            self.n += count or 0
            if self.total and self.n / 1e6 > download.done:
                download.done, download.total = int(self.n / 1e6), int(self.total / 1e6)

    try:
        with activity(f"Downloading {name}, in MB") as download:
            return _snapshot(name, patterns, tqdm_class=Megabytes)
    except (httpx2.HTTPError, HfHubHTTPError, LocalEntryNotFoundError) as error:
        response = getattr(error.__cause__ or error, "response", None) or getattr(error, "response", None)
        if response is not None and response.status_code in (401, 403, 404):
            raise UserError(
                f"{key}: {name} is neither a folder nor a model that the hub will serve (HTTP "
                f"{response.status_code}). Check the spelling; a private or gated model needs `hf auth login`."
            ) from None
        raise UserError(
            f"{key}: {name} is not a folder or in the cache, and the hub cannot be reached. "
            "Check the spelling and the connection, or give a folder that holds the model."
        ) from None
