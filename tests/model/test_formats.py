"""Every release opens the checkpoints of every earlier one.

`formats/N` is the `final/` of a toy run in format N. Never rewrite one: a new format gets a new folder.
"""

from pathlib import Path

import pytest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from graftmt import Translator
from graftmt.tokenization.pair import FORMAT_VERSION, read_record
from tests.support.jobs import read, train_here
from tests.support.toy import toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(10, seed=7), strict=True))


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def checkpoint(request):
    folder = Path(__file__).parent / "formats" / str(request.param)
    assert read_record(folder)["format_version"] == request.param
    return folder


@pytest.mark.parametrize("engine", ["transformers", "ctranslate2"])
def test_it_translates(checkpoint, engine):
    assert Translator.load(checkpoint, engine=engine, device="cpu").translate(SOURCES) == TARGETS


def test_stock_transformers_translates_with_it(checkpoint):
    source, target = (AutoTokenizer.from_pretrained(checkpoint / name) for name in ("source_tokenizer", ""))
    ids = AutoModelForSeq2SeqLM.from_pretrained(checkpoint).generate(
        **source(SOURCES, padding=True, return_tensors="pt")
    )
    assert [text.strip() for text in target.batch_decode(ids, skip_special_tokens=True)] == TARGETS


def test_a_new_run_starts_from_it(checkpoint, toy_command, run_folder):
    assert train_here(toy_command(model__checkpoint=checkpoint, max_steps=1, learning_rate=1e-5)) == 0
    assert read(run_folder)["scores"]["validation"]["bleu"] == pytest.approx(100)
