"""`graftmt.train` and `graftmt.evaluate`, which the commands of the same names call too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graftmt.config import Config, load_config
from graftmt.config.loading import ConfigSource, Overrides, merge, read_layers
from graftmt.corpus.memory import with_tables_saved
from graftmt.corpus.reader import check_corpora
from graftmt.isolation import isolated
from graftmt.progress import activity
from graftmt.store.files import user_path
from graftmt.training.results import Results

if TYPE_CHECKING:
    from transformers import TrainerCallback


@isolated()
def train(
    config: ConfigSource = None,
    overrides: Overrides | None = None,
    *,
    overwrite: bool = False,
    callbacks: Sequence["TrainerCallback"] = (),
    started: float | None = None,
) -> Results:
    """Starts, resumes or extends the run in `train.output_dir`, as `graftmt train` does.

    `config` is a YAML file, a recipe's name or a mapping, and `overrides` maps keys such as "data.train" to values.
    A corpus may also be a DataFrame, a `datasets.Dataset` or a list of pairs. `overwrite` replaces an earlier run.
    `started` is the `time.time` from which `train.minutes` counts, if that was before this call.
    """
    settings = _load_with_tables_saved(config, overrides or ())
    # Before the slow imports, so that a mistyped path is refused at once.
    check_corpora(settings.data)
    with activity("Working", bar=not settings.train.trainer_keys.get("disable_tqdm")):
        from graftmt.training.run import run

        return run(settings, overwrite, callbacks, started)


@isolated()
def evaluate(
    checkpoints: str | Path | Sequence[str | Path],
    data: Any = None,
    overrides: Overrides | None = None,
    *,
    split: str | None = None,
    references: Sequence[str | Path] = (),
    metrics: Sequence[str] | None = None,
    resamples: int = 1000,
    loss: bool = True,
    all_checkpoints: bool = False,
    output: str | Path | None = None,
    overwrite: bool = False,
    wandb: bool = False,
    raw: bool = False,
    glossary: str | Path | Mapping[str, str] | None = None,
    device: str = "auto",
    engine: str = "auto",
    quantization: str | None = None,
) -> list[dict[str, Any]]:
    """The scores of each checkpoint, as `graftmt evaluate --json` prints them.

    `data` is a file, a DataFrame, a `datasets.Dataset` or a list of pairs, and by default the run's validation set.
    A mapping of names to those scores each apart. The other arguments are the command's flags.
    Nothing is written unless `output` names a folder.
    """
    from graftmt.evaluation.run import run_evaluation

    config = load_config(None, overrides or ())
    data = with_tables_saved(data, config.data.cache_dir)
    sets = data if isinstance(data, Mapping) else {"": data} if data else {}
    with activity("Working"):
        compared = run_evaluation(
            _names(checkpoints),
            list(map(_names, sets.values())),
            config,
            names=list(sets),
            split=split,
            references=_names(references),
            metrics=metrics and _names(metrics),
            resamples=resamples,
            loss=loss,
            all_checkpoints=all_checkpoints,
            output=user_path(output) if output else None,
            overwrite=overwrite,
            wandb=wandb,
            raw=raw,
            glossary=glossary,
            device=device,
            engine=engine,
            quantization=quantization,
        )
    return [system.as_json() for systems in compared for system in systems]


def _names(given: Any) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else list(map(str, given or ()))


def _load_with_tables_saved(config: ConfigSource, overrides: Overrides) -> Config:
    """Before the layers are merged, since a `DatasetDict` would be taken for a group of settings."""
    layers = read_layers(config, overrides)
    data = merge(*layers).get("data")
    cache_dir = data.get("cache_dir") if isinstance(data, dict) else None
    for layer, given in zip(layers, (config, overrides), strict=True):
        if isinstance(given, Mapping) and "data" in layer:
            layer["data"] = with_tables_saved(layer["data"], cache_dir)
    return load_config(*layers)
