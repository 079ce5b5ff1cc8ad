"""`graftmt analyze`: what a corpus holds, and what cleaning would drop from it."""

import argparse
import logging
from pathlib import Path
from typing import Any

from graftmt.cli.comparing import print_table
from graftmt.config import load_config
from graftmt.errors import UserError, printable
from graftmt.languages import SIDES
from graftmt.store.files import json_text, unused_path, user_path, writing

logger = logging.getLogger(__name__)

SETTINGS = ("data", "model", "train.max_batch_tokens", "train.output_dir")
# Stands in for a budget that training would choose from its device.
TYPICAL_BATCH_TOKENS = 4096
SHOWN_PLACES = 10
SHOWN_EXAMPLES = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a YAML file, or the name of a shipped config")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="the page to write (default: train.output_dir + -corpus.html)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report of the same name")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from graftmt.corpus.reader import check_corpora
    from graftmt.reports.page import output_page

    config = load_config(arguments.config, overrides)
    report = user_path(arguments.report or Path(f"{Path(config.train.output_dir)}-corpus.html"))
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise UserError(f"--report is {report}, but should name an .html file.")
    # The command is run again and again while a corpus is mended, and should not stop over a name that we chose.
    if not (arguments.report or arguments.overwrite):
        report = unused_path(report)
    check_corpora(config.data)

    with output_page("corpus.html", report, arguments.overwrite) as page:
        from graftmt.dataset.analysis import analyze_corpus
        from graftmt.dataset.cache import corpora_folder
        from graftmt.reports.corpus import write_corpus_report
        from graftmt.tokenization.loading import load_tokenizers

        budget = config.train.max_batch_tokens
        budget = budget if isinstance(budget, int) else TYPICAL_BATCH_TOKENS
        with writing(corpora_folder(config.data)):
            analysis = analyze_corpus(config.data, load_tokenizers(config), budget)
        write_corpus_report(analysis, page)
    if arguments.json:
        print(json_text(analysis))
    else:
        _print_tables(analysis)
    for warning in analysis["warnings"]:
        logger.warning(warning)
    logger.info("Histograms and more examples: %s", report)


def _print_tables(analysis: dict[str, Any]) -> None:
    from rich.console import Console

    from graftmt.corpus.statistics import describe_sizes
    from graftmt.reports.corpus import tables

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(describe_sizes(analysis["counts"]))
    for table in tables(analysis, SHOWN_PLACES):
        console.print(f"\n{table.title}", style="bold")
        console.print(table.note, style="dim")
        print_table(table.header, table.rows, table.text_columns, fold=True)
    for name, rule in analysis["rules"].items():
        if rule["examples"]:
            console.print(f"\nExamples: {name}", style="bold")
        for example in rule["examples"][:SHOWN_EXAMPLES]:
            console.print(printable(f"{example['file']}, line {example['line']}"), style="dim", soft_wrap=True)
            for side in SIDES:
                # The quotes show an empty side, and control characters come out escaped.
                console.print(f"  {example[side]!r}", no_wrap=True, overflow="ellipsis")
