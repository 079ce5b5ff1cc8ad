"""The arguments and settings that the commands which open a checkpoint share."""

import argparse

from graftmt.decoding.engine import ENGINES, QUANTIZATIONS

# What a checkpoint trained with plain transformers does not record about itself.
PLAIN_CHECKPOINT_SETTINGS = (
    "model.source_tokenizer",
    "model.target_tokenizer",
    "model.start_token",
    "model.eos_token",
    "model.pad_token",
    "model.prefix",
    "model.source_lang_token",
    "model.target_lang_token",
    "data.source_lang",
    "data.target_lang",
    "data.max_source_tokens",
    "data.max_target_tokens",
    "data.overlong",
)


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--glossary", metavar="FILE", help="terms and their translations, in two columns")
    parser.add_argument("--raw", action="store_true", help="hand each line to the model as it is")


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N, mps or xpu (default: a GPU, if any)")
    parser.add_argument("--engine", choices=ENGINES, default="auto", help="default: the fastest that keeps the output")
    add_quantization_argument(parser)


def add_quantization_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quantization",
        choices=QUANTIZATIONS,
        help="faster, but changes some output: int8 for a CPU, float16 for a GPU",
    )
