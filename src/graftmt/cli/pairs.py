"""`graftmt pairs`: a corpus as the reader sees it, before any cleaning."""

import argparse
import json
import sys

from graftmt.config import load_config
from graftmt.corpus.reader import corpus_from_files, read_pairs
from graftmt.errors import UserError, printable
from graftmt.languages import SIDES

SETTINGS = ("data.source_lang", "data.target_lang", "data.columns", "data.encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a file, glob, folder or data set; two text files are the sides of a line-aligned corpus",
    )
    parser.add_argument("--source-lang", metavar="CODE", help="the source's language, such as ko")
    parser.add_argument("--target-lang", metavar="CODE", help="the target's language, such as en")
    parser.add_argument("--split", help="the split of a folder or data set (default: train)")
    parser.add_argument("--locations", action="store_true", help="add each pair's file and line")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    flags = [f"--data.{key}={value}" for key in ("source_lang", "target_lang") if (value := getattr(arguments, key))]
    data = load_config(None, [*overrides, *flags]).data
    if data != load_config(None, [*flags, *overrides]).data:
        raise UserError("A language is given twice. Leave out --source-lang and --target-lang, or their data settings.")
    corpus = corpus_from_files(arguments.files, arguments.split)
    source_key, target_key = (data.source_lang, data.target_lang) if data.source_lang != data.target_lang else SIDES
    encode = json.JSONEncoder(ensure_ascii=False).encode
    show = printable if sys.stdout.isatty() else str
    for pair in read_pairs(corpus, data):
        location = {"file": pair.file, "line": pair.line} if arguments.locations else {}
        record = encode({source_key: pair.source, target_key: pair.target, **location})
        # JSON is UTF-8, whatever the terminal's encoding.
        sys.stdout.buffer.write(f"{show(record)}\n".encode())
    sys.stdout.buffer.flush()
