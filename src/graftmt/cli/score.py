"""`graftmt score`: compare text files with references."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from graftmt.cli.comparing import add_comparison_arguments, print_systems
from graftmt.errors import UserError

SETTINGS = ("data.target_lang", "data.encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="+", metavar="OUTPUT", help="one system's output, a line each; - for stdin")
    parser.add_argument(
        "--ref", action="append", required=True, metavar="FILE", help="references; repeat it for several"
    )
    parser.add_argument("--target-lang", metavar="LANG", help="the language of the text, which picks BLEU's tokenizer")
    add_comparison_arguments(parser)
    parser.add_argument("--report", type=Path, metavar="PAGE", help="write an HTML report")
    parser.add_argument("--source", metavar="FILE", help="the source sentences, to show in the report")
    parser.add_argument("--overwrite", action="store_true", help="replace the report if it exists")


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    from graftmt.config import load_config
    from graftmt.corpus.segments import align_segments, read_segments
    from graftmt.scoring.comparison import compare_systems
    from graftmt.scoring.metrics import refuse_long_lines

    data = load_config(None, overrides).data
    languages = {lang for lang in (arguments.target_lang, data.target_lang) if lang}
    if len(languages) != 1:
        raise UserError("Give the language of the text once, as in --target-lang en. It picks BLEU's tokenizer.")
    if arguments.source and not arguments.report:
        raise UserError("--source is only shown in a report. Add --report PAGE.html, or leave it out.")
    if arguments.report and arguments.report.exists() and not arguments.overwrite:
        raise UserError(f"{arguments.report} exists. Choose another name, or add --overwrite.")

    target_lang, metrics = languages.pop(), arguments.metrics or ()
    files = [*arguments.ref, *arguments.outputs]
    texts = align_segments(read_segments([*files, *filter(None, [arguments.source])], data.encoding))
    for file in files:
        refuse_long_lines(texts[file], metrics, file)
    references = [texts[file] for file in arguments.ref]
    systems = compare_systems(
        [(file, texts[file]) for file in arguments.outputs],
        references,
        target_lang,
        metrics,
        ter_if_quick=not metrics,
        resamples=arguments.resamples,
    )
    print_systems(systems, arguments.json)
    if arguments.report:
        from graftmt.reports.evaluation import write_evaluation_report

        write_evaluation_report(
            arguments.report,
            systems,
            references,
            data_name=", ".join(Path(file).name for file in arguments.ref),
            target_lang=target_lang,
            sources=texts.get(arguments.source),
        )
