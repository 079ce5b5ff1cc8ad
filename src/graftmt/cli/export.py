"""`graftmt export`: a checkpoint as a CTranslate2 folder."""

import argparse
from pathlib import Path
from typing import Any

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_quantization_argument
from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.store.files import json_text, user_path

SETTINGS = ("generate", "data.columns", "data.encoding", *PLAIN_CHECKPOINT_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a run's folder, a checkpoint or a hub id")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export in DIR")
    add_quantization_argument(parser)
    parser.add_argument(
        "--compact", action="store_true", help="int8, with only the two languages' tokens and the smallest good beam"
    )
    parser.add_argument(
        "--data",
        nargs="+",
        default=[],
        metavar="FILE",
        help="pairs to check and measure the export on (default: the run's validation set)",
    )
    parser.add_argument("--json", action="store_true", help="print the measurements as JSON")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from graftmt.evaluation.export import export_checkpoint

    config = load_config(None, overrides)
    if (config.data.columns or config.data.encoding) and not arguments.data:
        raise UserError("data.columns and data.encoding apply to --data FILE. Give that too, or leave them out.")
    report = export_checkpoint(
        arguments.checkpoint,
        user_path(arguments.output),
        config,
        quantization=arguments.quantization,
        compact=arguments.compact,
        data_files=arguments.data,
        overwrite=arguments.overwrite,
    )
    print(json_text(report) if arguments.json else _describe(report))


def _describe(report: dict[str, Any]) -> str:
    precision = report["quantization"]
    lines = [
        f"Exported to {report['output']} ({precision or 'float32'}, {report['megabytes']:,.0f} MB).",
        f"In float32, {report['same_as_transformers']} of {report['compared']} translations equal transformers'.",
    ]
    if precision:
        lines.append(f"In {precision}, {report['same_as_float32']} of {report['measured']} equal those in float32.")
        for name, key in {
            "Megabytes": "megabytes",
            "Beams": "beams",
            "Sentences a second": "sentences_per_second",
        }.items():
            lines.append(
                f"{name}: {round(report[f'float32_{key}'], 1):,} in float32, {round(report[key], 1):,} in {precision}."
            )
    if "bleu" in report:
        before, after = report["float32_bleu"], report["bleu"]
        lines.append(
            f"BLEU on {report['data']}: {before:.2f} in float32, {after:.2f} in {precision} ({after - before:+.2f})."
        )
    elif precision:
        lines.append("The checkpoint has no validation set. Give --data FILE to measure the cost in BLEU.")
    return "\n".join(lines)
