"""What a trial's score rests on besides its searched values. Trials are ranked together only while that stands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from graftmt.config import Config, load_config
from graftmt.config.loading import dotted
from graftmt.corpus.reader import corpus_files, held_out_test_corpus, plain_texts, text_files, validation_corpora
from graftmt.errors import UserError
from graftmt.store.files import digest, file_digest, user_path
from graftmt.store.hub import files_of_model
from graftmt.store.runs import find_checkpoint
from graftmt.sweeps.checks import config_of

_MODELS = ("checkpoint", "encoder", "decoder", "source_tokenizer", "target_tokenizer")
_MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin", "tokenizer.json", "vocab.*", "*.model", "*.spm")
_UNCOMPARED = {
    "no score depends on them": "wandb.* data.cache_dir data.num_workers train.output_dir train.log* train.save_* "
    "train.disable_tqdm train.report_to train.dataloader_*",
    "the cure for a trial that ran out of memory": "train.max_batch_tokens train.gradient_accumulation_steps "
    "train.gradient_checkpointing* train.per_device_eval_batch_size",
}


class Survey:
    """The inputs as they are at one moment. Files that several trials name are looked for once."""

    def __init__(self) -> None:
        self._found: dict[str, dict[str, str]] = {}

    def inputs(self, command: Sequence[str], folder: Path) -> dict[str, dict[str, Any]]:
        """A trial's `settings` and `files`, each by key. What cannot be read is left out, for the trial to report."""
        inputs: dict[str, dict[str, Any]] = {}
        with suppress(UserError, OSError):
            config = config_of(command)
            inputs["settings"] = _settings(config)
            if not config.data.train:
                # A wrapper script names the data, and the trial's run has saved what that came to.
                config = load_config(str(folder / "config.yaml"))
            if (names := config.model_dump_json(include={"data": True, "model": set(_MODELS)})) not in self._found:
                self._found[names] = {key: digest(*map(_digest_of, files)) for key, files in _files(config)}
            inputs["files"] = self._found[names]
        return inputs


def changes(before: Mapping[str, Mapping[str, Any]], now: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Each key that differs, in the user's terms."""
    return [
        f"the content of {key}" if kind == "files" else key
        for kind in sorted(before.keys() & now.keys())
        for key in {**before[kind], **now[kind]}
        if before[kind].get(key) != now[kind].get(key)
    ]


def _settings(config: Config) -> dict[str, Any]:
    patterns = " ".join(_UNCOMPARED.values()).split()
    settings = dotted(config.model_dump(mode="json", exclude_defaults=True))
    return {key: value for key, value in settings.items() if not any(fnmatch(key, pattern) for pattern in patterns)}


def _files(config: Config) -> Iterator[tuple[str, list[Path]]]:
    data = config.data
    if data.train:
        yield "data.train", corpus_files(data.train, data)
        sets = validation_corpora(data).values()
        yield "data.validation", [file for corpus in sets for file in corpus_files(corpus, data, "validation")]
        # Trials never score the test set, but it decides which training pairs they drop.
        yield "data.test", corpus_files(test, data, "test") if (test := held_out_test_corpus(data)) else []
    for key, patterns in plain_texts(data).items():
        yield key, text_files(patterns)
    for number, entry in enumerate(data.synthetic or (), 1):
        if user_path(entry.model).is_dir():
            yield f"data.synthetic's model {number}", files_of_model(find_checkpoint(entry.model))
    if data.glossary:
        yield "data.glossary", corpus_files(data.glossary, data)
    for key in _MODELS:
        if (name := getattr(config.model, key)) and user_path(name).is_dir():
            model = find_checkpoint(name, weights=False) if key == "checkpoint" else user_path(name)
            yield f"model.{key}", sorted(file for pattern in _MODEL_FILES for file in model.glob(pattern))


def _digest_of(path: Path) -> str:
    status = path.stat()
    return _read_once(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _read_once(path: Path, *_version: int) -> str:
    """A corpus is checked before every trial, and may be large."""
    return file_digest(path)
