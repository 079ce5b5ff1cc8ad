"""A model's weights in two shards, the frozen and the trained, so that a run's checkpoints can share the first."""

from pathlib import Path

from safetensors import safe_open
from transformers import PreTrainedModel

from graftmt.store.files import write_json

# Less is not worth a second file.
_LEAST_FROZEN_SHARE = 0.1


def save_in_shards(model: PreTrainedModel, folder: Path) -> None:
    """As `save_pretrained` does, and in a layout that `from_pretrained` reads."""
    state, weights = model.state_dict(), model.named_parameters(remove_duplicate=False)
    # Marian's positions are frozen, but never written.
    for name in model._keys_to_ignore_on_save or ():
        state.pop(name, None)
    frozen = {name: state.pop(name) for name, weight in weights if not weight.requires_grad and name in state}
    sizes = [sum(tensor.nbytes for tensor in part.values()) for part in (frozen, state)]
    if sizes[0] < _LEAST_FROZEN_SHARE * sum(sizes):
        model.save_pretrained(folder)
        return
    # Each save clears the folder of shards, so they take their names last.
    parts = {folder / f"model-{number:05}-of-00002.safetensors": part for number, part in enumerate((frozen, state), 1)}
    for shard, part in parts.items():
        model.save_pretrained(folder, state_dict=part, max_shard_size=sum(sizes))
        (folder / "model.safetensors").replace(_unnamed(shard))
    places: dict[str, str] = {}
    for shard in parts:
        with safe_open(_unnamed(shard).replace(shard), "pt") as saved:
            places |= dict.fromkeys(saved.keys(), shard.name)
    total = sum(shard.stat().st_size for shard in parts)
    write_json(folder / "model.safetensors.index.json", {"metadata": {"total_size": total}, "weight_map": places})


def _unnamed(shard: Path) -> Path:
    return shard.with_name(f".{shard.name}.partial")
