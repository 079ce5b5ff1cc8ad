"""What a run was started with, and which of it may differ when it resumes."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.store.files import digest, read_json
from graftmt.store.hub import RUN_RECORD, cached_revision
from graftmt.tracking.wandb_runs import new_run_id
from graftmt.training.inputs import model_names
from graftmt.training.planning.plan import Plan

ELSEWHERE = "choose another train.output_dir"

# These divide a step among passes and devices, so they follow the hardware at every start.
_DIVISION = ("train.max_batch_tokens", "train.gradient_accumulation_steps")
# These follow the run's length, or a short trial would leave its frequent evaluations to the long run that extends it.
_INTERVALS = ("train.logging_steps", "train.eval_steps", "train.save_steps")
_UNPINNED = (*_DIVISION, *_INTERVALS, "train.save_total_limit")
_LENGTH = ("train.num_train_epochs", "train.max_steps", "train.minutes", "train.early_stopping_patience")
_MAY_CHANGE = {
    "length": " ".join(_LENGTH),
    "the cap on a translation, which no step depends on": "generate.max_length_ratio",
    "memory and speed": "train.per_device_* train.*_checkpointing* train.bf16 train.fp16 train.tf32 train.torch_* "
    "train.use_cpu train.dataloader_* train.ddp_* train.fsdp* train.accelerator_config data.num_workers",
    "logging": "wandb.* train.log* train.report_to train.disable_tqdm train.skip_memory_metrics train.eval_steps "
    "train.eval_strategy train.eval_delay train.eval_on_start",
    "saving": "train.output_dir train.save_* data.cache_dir",
    "compared by what is read, so that files may move": "data.train data.validation data.test data.monolingual "
    "data.synthetic data.glossary data.columns data.encoding",
}
_FREE = (*_DIVISION, *" ".join(_MAY_CHANGE.values()).split())
# Settings that a stored run may lack, with the value that does what that run did.
_ADDED = dict.fromkeys(["train.renumbered_per_pair", "train.stand_ins_per_pair", "train.anchor_strength"], 0.0)


@dataclass(frozen=True)
class Record:
    """The content of `run.json`."""

    run_id: str
    settings: dict[str, Any]
    """By dotted key, as resolved."""
    chosen: dict[str, Any]
    """The keys that were left to us at the first start, each with the value that said so."""
    data: dict[str, Any]
    sets: list[str]
    step_size: str
    sharded: bool
    speed: float | None = None
    """With `train.minutes`: the tokens a second that the run's defaults and first plan were made for."""
    schedule: list[list[int]] = field(default_factory=list)
    """With `train.minutes`: the revisions of the run's `Schedule`."""
    revisions: dict[str, str] = field(default_factory=dict)
    """The commit of each model from the hub, at the first start."""
    stage: Literal["training", "finished", "replaced"] | None = None
    """`replaced` while a new run deletes its files. A record in format 1 has none, and its files must tell."""
    saved_step: int = 0
    """Of the newest checkpoint, which may since have been moved away."""
    is_overwriting: bool = False
    """Started with --overwrite and not yet finished, so that the same command must resume it."""
    is_set_aside: bool = False
    """Kept only until the run that replaces it finishes."""

    def migrated(self) -> "Record":
        lacking = {key: value for key, value in _ADDED.items() if key not in self.settings}
        return replace(self, settings=self.settings | lacking, chosen=self.chosen | dict.fromkeys(lacking, "auto"))

    def pin(self, config: Config) -> Config:
        """`config` with this run's own values wherever it still leaves the choice to us."""
        asked = _dotted(config)
        for key, unset in self.chosen.items():
            if asked.get(key) == unset:
                section, name = key.split(".")
                config = config.with_settings(section, {name: self.settings[key]})
        return config

    def has_length_of(self, earlier: "Record") -> bool:
        return all(self.settings.get(key) == earlier.settings.get(key) for key in _LENGTH)

    def changes_since(self, earlier: "Record", *, length_too: bool = False) -> list[str]:
        """Each difference that would make a resumed run another run."""
        free = [pattern for pattern in _FREE if not (length_too and pattern in _LENGTH)]
        # A metric may be dropped, as one that refuses a long line must be, unless it picks the best checkpoint.
        kept, scored = self.settings["train.metrics"], earlier.settings["train.metrics"]
        if set(kept) <= set(scored) and (kept[:1] == scored[:1] or self.settings["train.metric_for_best_model"]):
            free.append("train.metrics")
        changes = [
            f"{key} was {_shown(before)}, and is now {_shown(now)}."
            for key in {**earlier.settings, **self.settings}
            if (before := earlier.settings.get(key)) != (now := self.settings.get(key))
            and not any(fnmatch(key, pattern) for pattern in free)
        ]
        if self.data != earlier.data:
            changes.append(self._data_change(earlier))
        if self.step_size != earlier.step_size:
            changes.append(
                f"A step was {earlier.step_size}, and is now {self.step_size}. Keep train.tokens_per_update, or the "
                "product of train.per_device_train_batch_size, train.gradient_accumulation_steps and the processes."
            )
        if self.sharded != earlier.sharded:
            changes.append(f"It was started {'with' if earlier.sharded else 'without'} FSDP, whose checkpoints differ.")
        return changes

    def _data_change(self, earlier: "Record") -> str:
        before, now = earlier.data["sizes"], self.data["sizes"]
        sizes = [
            f"{name} had {before.get(name, 0):,} pairs, and now has {now.get(name, 0):,}"
            for name in before | now
            if before.get(name) != now.get(name)
        ]
        if self.data["pairs"] == earlier.data["pairs"]:
            return "The data differs: data.monolingual, data.synthetic, data.glossary, or a weight in data.train."
        details = "; ".join(sizes) or "the text or order of data.train, data.validation or data.test, or a tokenizer"
        return f"The data differs: {details}."


def read_record(run: Path) -> Record | None:
    if not (path := run / RUN_RECORD).exists():
        return None
    try:
        return Record(**read_json(path)).migrated()
    except UserError:
        raise UserError(f"{path} is damaged. Restore it from a copy, or {ELSEWHERE}.") from None
    except TypeError:
        raise UserError(f"{path} was not written by this version of graftmt. Move it, or {ELSEWHERE}.") from None


def describe_run(asked: Config, plan: Plan, *, overwrite: bool) -> Record:
    given, settings, size = _dotted(asked), _dotted(plan.settings), plan.batches.size
    return Record(
        run_id=new_run_id(),
        settings=settings,
        chosen={
            key: given.get(key)
            for key, value in settings.items()
            if given.get(key) in ("auto", None) and given.get(key) != value and key not in _UNPINNED
        },
        data=describe_data(plan),
        sets=list(plan.corpus.held_out),
        step_size=f"{size.tokens:,} tokens" if size.tokens else f"{size.sentences:,} sentences",
        sharded=plan.hardware.sharded,
        speed=plan.speed,
        schedule=[[0, plan.steps]] if plan.settings.train.minutes else [],
        revisions={name: commit for name in model_names(asked).values() if (commit := cached_revision(name))},
        stage="training",
        is_overwriting=overwrite,
    )


def describe_data(plan: Plan) -> dict[str, Any]:
    corpus = plan.corpus
    sizes = {name: len(pairs) for name, pairs in {"train": corpus.train, **corpus.held_out}.items()}
    mixture = plan.batches.mixture.fingerprint
    terms = {"glossary": digest(plan.tokenizers.glossary)} if plan.settings.data.glossary else {}
    return {"pairs": corpus.fingerprint, "mixture": mixture, "weights": corpus.weights, "sizes": sizes} | terms


def _dotted(config: Config) -> dict[str, Any]:
    sections = config.model_dump(mode="json")
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)
