"""`graftmt tokenizer`: train a tokenizer, and report how it suits held-out text."""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

from graftmt.config.loading import load_args
from graftmt.config.section import validate
from graftmt.config.tokenizer import CORPUS_KEYS, TokenizerJob
from graftmt.errors import printable
from graftmt.store.files import json_text

logger = logging.getLogger(__name__)

SETTINGS = ("tokenizer", *(f"data.{key}" for key in CORPUS_KEYS))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="a YAML file, or a shipped one such as tokenizers/ko-morphemes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the tokenizer in tokenizer.output_dir")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    job = validate(TokenizerJob, load_args(arguments.config, overrides))
    from graftmt.tokenization.training.job import train_tokenizer

    report = train_tokenizer(job, arguments.overwrite, arguments.config)
    if arguments.json:
        print(json_text(report))
    else:
        _print_report(report)
    logger.info(
        "Saved in %s. To use it, set model.source_tokenizer or model.target_tokenizer.", job.tokenizer.output_dir
    )


def _print_report(report: dict[str, Any]) -> None:
    from graftmt.cli.comparing import print_table

    print(
        "Learned from {lines_used:,} of {lines_read:,} lines. On {lines_held_out:,} held-out lines:\n".format(**report)
    )
    formats = ("{tokenizer}", "{vocab_size:,}", "{tokens_per_word:.2f}", "{unknown_rate:.2%}", "{round_trip_rate:.1%}")
    print_table(
        ["Tokenizer", "Vocabulary", "Tokens a word", "Unknown", "Round trip"],
        [[cell.format(**row) for cell in formats] for row in report["tokenizers"]],
    )
    print(printable(f"\n{report['sample']}"))
    for row in report["tokenizers"]:
        print(printable(f"  {row['tokenizer']}: {' '.join(row['sample_tokens'])}"))
