"""`graftmt prepare`."""

import argparse

from graftmt.cli import train
from graftmt.config import load_config
from graftmt.corpus.reader import check_corpora

# It takes the training command's arguments as they are, and checks those that it has no use for.
SETTINGS = train.SETTINGS
add_arguments = train.add_config_argument


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    config = load_config(arguments.config, overrides)
    check_corpora(config.data)
    from graftmt.training.inputs import check_settings, prepare_inputs

    check_settings(config)
    _, corpus = prepare_inputs(config)
    print(f"The models are on disk, and the corpus is prepared in {corpus.folder}")
    print("`graftmt train` with the same settings and caches now needs no network.")
