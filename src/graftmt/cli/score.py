"""`graftmt score`: compare text files with references."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graftmt.cli.comparing import add_comparison_arguments, print_comparisons
from graftmt.errors import UserError
from graftmt.store.files import user_path

if TYPE_CHECKING:
    from graftmt.scoring.comparison import System

SETTINGS = ("data.target_lang", "data.encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="+", metavar="OUTPUT", help="one system's output, a line each; - for stdin")
    parser.add_argument(
        "--ref", action="append", required=True, metavar="FILE", help="references; repeat it for several"
    )
    parser.add_argument("--target-lang", metavar="LANG", help="the language of the text, which picks BLEU's tokenizer")
    add_comparison_arguments(parser)
    parser.add_argument("--report", type=user_path, metavar="PAGE", help="write an HTML report")
    parser.add_argument("--source", metavar="FILE", help="the source sentences, to show in the report")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report in PAGE")


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    from graftmt.config import load_config
    from graftmt.corpus.segments import align_segments, read_segments

    data = load_config(None, overrides).data
    languages = {lang for lang in (arguments.target_lang, data.target_lang) if lang}
    if len(languages) != 1:
        raise UserError("Give the language of the text once, as in --target-lang en. It picks BLEU's tokenizer.")
    if arguments.source and not arguments.report:
        raise UserError("--source is only shown in a report. Add --report PAGE.html, or leave it out.")

    target_lang = languages.pop()
    files = [*arguments.ref, *arguments.outputs, *filter(None, [arguments.source])]
    texts = align_segments(read_segments(files, data.encoding))
    if arguments.report:
        from graftmt.reports.evaluation import write_evaluation_report
        from graftmt.reports.page import output_page

        with output_page("evaluation.html", arguments.report, arguments.overwrite, files) as page:
            systems = _compare(arguments, texts, target_lang)
            write_evaluation_report(
                page,
                systems,
                [texts[file] for file in arguments.ref],
                data_name=", ".join(Path(file).name for file in arguments.ref),
                target_lang=target_lang,
                sources=texts.get(arguments.source),
            )
    else:
        systems = _compare(arguments, texts, target_lang)
    print_comparisons([systems], arguments.json)


def _compare(arguments: argparse.Namespace, texts: Mapping[str, list[str]], target_lang: str) -> list["System"]:
    from graftmt.scoring.comparison import compare_systems
    from graftmt.scoring.metrics import refuse_long_lines

    metrics = arguments.metrics or ()
    for file in (*arguments.ref, *arguments.outputs):
        refuse_long_lines(texts[file], metrics, file)
    return compare_systems(
        [(file, texts[file]) for file in arguments.outputs],
        [texts[file] for file in arguments.ref],
        target_lang,
        metrics,
        resamples=arguments.resamples,
    )
