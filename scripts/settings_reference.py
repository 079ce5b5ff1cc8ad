"""Writes docs/settings.md from the config classes: python scripts/settings_reference.py"""

import json
from pathlib import Path

from graftmt.config import DataConfig, GenerateConfig, ModelConfig, TrainConfig, WandbConfig
from graftmt.config.cleaning import CleanConfig
from graftmt.config.data import Corpus, Synthetic
from graftmt.config.model import LoraConfig, RandomDecoderConfig
from graftmt.config.section import Section
from graftmt.config.tokenizer import TokenizerConfig

PAGE = Path(__file__).parents[1] / "docs/settings.md"
INTRODUCTION = """# Settings

A setting goes in a config under its section, or on the command line as `--section.key=value`.
[Configuration](configuration.md) has the syntax, and the values that `auto` stands for.
`scripts/settings_reference.py` generates this page from the classes in `src/graftmt/config`.
"""
SECTIONS = {
    "`model`": (ModelConfig, "[Models](models.md) lists the architectures and the recipes."),
    "`model.random_decoder`": (RandomDecoderConfig, "The size of `model.decoder: random`."),
    "`model.lora`": (LoraConfig, "[LoRA](models.md#lora). `model.lora: 16` is short for `{rank: 16}`."),
    "`data`": (DataConfig, "[Data](data.md) covers the formats, and [Cleaning](cleaning.md) the validation split."),
    "A corpus": (Corpus, "A corpus in `data.train`, `data.validation` or `data.test` may be a mapping of these."),
    "`data.synthetic`": (Synthetic, "A list of these. See [Synthetic pairs](training.md#synthetic-pairs)."),
    "`data.clean`": (CleanConfig, "[Cleaning](cleaning.md#rules) defines each rule."),
    "`train`": (
        TrainConfig,
        "Any other [`Seq2SeqTrainingArguments` key](configuration.md#trainer-keys) goes here too.",
    ),
    "`generate`": (
        GenerateConfig,
        "Any other `GenerationConfig` key goes here too. A key that you leave out follows the checkpoint, and `None` "
        "switches it off.",
    ),
    "`wandb`": (WandbConfig, "[Sweeps](sweeps.md) says what is logged."),
    "`tokenizer`": (TokenizerConfig, "For [`graftmt tokenizer`](tokenizers.md)."),
}


def page() -> str:
    lines = [INTRODUCTION]
    for title, (section, note) in SECTIONS.items():
        lines += [f"## {title}\n\n{note}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in section.model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = "" if default in (None, []) or isinstance(default, Section) else f"`{_typed(default)}`"
            lines.append(f"| `{key}` | {shown} | {' '.join(field.description.split())} |")
        lines.append("")
    return "\n".join(lines)


def _typed(value: object) -> str:
    return json.dumps(value).replace('"', "")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
