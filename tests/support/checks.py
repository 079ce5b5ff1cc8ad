"""What must hold of every model, whatever its family."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from graftmt import Translator
from graftmt.config import Config, GenerateConfig
from graftmt.model.checkpoints import save_checkpoint
from tests.support.fixtures import teacher_forced
from tests.support.toy import toy_pairs

PAIRS = toy_pairs(4)
SOURCES = [source for source, _ in toy_pairs(12, lengths=(1, 9))]


def assert_stock_gives_the_same_logits(model, tokenizers, folder):
    """Stock transformers generates from the saved folder, and must see what training saw."""
    save_checkpoint(model, tokenizers, folder)
    stock, report = AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True, trust_remote_code=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    for config in (stock.config, stock.generation_config):
        saved = (config.decoder_start_token_id, config.eos_token_id, config.pad_token_id)
        assert saved == (tokenizers.start_id, tokenizers.eos_id, tokenizers.pad_id)

    logits, labels = teacher_forced(model.eval(), tokenizers, PAIRS)
    source = AutoTokenizer.from_pretrained(folder / "source_tokenizer")
    assert AutoTokenizer.from_pretrained(folder)([PAIRS[0][1]]).input_ids == tokenizers.encode_targets([PAIRS[0][1]])
    generated = stock.generate(
        **source([tokenizers.prefix + text for text, _ in PAIRS], padding=True, return_tensors="pt"),
        prefix_allowed_tokens_fn=lambda row, ids: [int(labels[row, len(ids) - 1].clamp(min=0))],
        max_new_tokens=labels.shape[1],
        output_logits=True,
        return_dict_in_generate=True,
    )
    real = labels != -100
    torch.testing.assert_close(torch.stack(generated.logits, 1)[real], logits[real], atol=1e-4, rtol=1e-4)


def assert_engines_agree(checkpoint):
    for beams in (1, 4):
        config = Config(generate=GenerateConfig(num_beams=beams))
        fast, stock = (
            Translator.load(checkpoint, config, device="cpu", engine=engine, raw=True).translate_n_best(SOURCES, 1)
            for engine in ("ctranslate2", "transformers")
        )
        assert [best.text for (best,) in fast] == [best.text for (best,) in stock]
        assert [best.score for (best,) in fast] == pytest.approx([best.score for (best,) in stock], abs=2e-4)
