"""Session fixtures: a tiny encoder and decoder, the toy corpus, and a model that has learnt it."""

import random
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.tiny import tiny_decoder, tiny_encoder
from tests.support.toy import toy_pairs, write_csv


class Parts(NamedTuple):
    encoder: Path
    decoder: Path


@pytest.fixture(scope="session")
def tiny_parts(tmp_path_factory):
    """A BERT encoder and a wider GPT-2 decoder."""
    folder = tmp_path_factory.mktemp("parts")
    return Parts(tiny_encoder(folder / "encoder"), tiny_decoder(folder / "decoder"))


@pytest.fixture(scope="session")
def toy_csv(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("toy") / "toy.csv", toy_pairs(2000))


@pytest.fixture(scope="session")
def toy_checkpoint(tmp_path_factory, tiny_parts):
    """A checkpoint that translates the toy task, trained by a plain loop so that it needs no Trainer."""
    import torch

    from graftmt.model.assembly import build_model
    from graftmt.model.checkpoints import save_checkpoint
    from graftmt.tokenization.loading import load_tokenizers

    config = toy_config(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    tokenizers = load_tokenizers(config)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = build_model(config, tokenizers).model
        train_plainly(model, tokenizers, toy_pairs(2000))
    model.generation_config.update(num_beams=4, early_stopping=True, max_new_tokens=tokenizers.max_target_tokens)
    folder = tmp_path_factory.mktemp("toy-model") / "checkpoint"
    save_checkpoint(model, tokenizers, folder)
    return folder


@pytest.fixture
def random_checkpoint(tmp_path):
    """Saves a model whose every weight is random, so that a misplaced bias or gain changes its output."""
    import torch

    from graftmt.config import GenerateConfig
    from graftmt.decoding.settings import apply_generation_settings
    from graftmt.model.assembly import build_model
    from graftmt.model.checkpoints import save_checkpoint
    from graftmt.tokenization.loading import load_tokenizers

    def save(**parts):
        config = toy_config(**parts)
        tokenizers = load_tokenizers(config)
        torch.manual_seed(0)
        model = build_model(config, tokenizers).model
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                # BERT's embeddings stay small, as they are in real models: a wrong epsilon shows there.
                if parameter.requires_grad:
                    parameter += torch.randn_like(parameter) * (0.01 if "embeddings" in name else 0.15)
        apply_generation_settings(model, tokenizers, GenerateConfig(max_new_tokens=10))
        save_checkpoint(model, tokenizers, tmp_path / "checkpoint")
        return tmp_path / "checkpoint"

    return save


def toy_config(data=None, **model):
    """A Korean to English config with these `model` settings."""
    from graftmt.config import Config
    from graftmt.config.section import validate

    model = {key: str(value) if isinstance(value, Path) else value for key, value in model.items()}
    return validate(Config, {"model": model, "data": {"source_lang": "ko", "target_lang": "en"} | (data or {})})


def teacher_forced(model, tokenizers, pairs):
    """The logits for a batch of pairs, and its labels."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    def padded(rows, value):
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

    sources = tokenizers.encode_sources([source for source, _ in pairs])
    labels = tokenizers.encode_targets([target for _, target in pairs])
    logits = model(
        input_ids=padded(sources, tokenizers.source_pad_id),
        attention_mask=padded([[1] * len(row) for row in sources], 0),
        decoder_input_ids=padded([[tokenizers.start_id, *row[:-1]] for row in labels], tokenizers.pad_id),
        use_cache=False,
    ).logits
    return logits, padded(labels, -100)


def train_plainly(model, tokenizers, pairs, steps=350, learning_rate=3e-3):
    import torch

    generator = random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 20, 1, 3 - 3 * step / steps))
    for _ in range(steps):
        logits, labels = teacher_forced(model, tokenizers, generator.sample(pairs, 32))
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()
