import pytest
import torch

from graftmt.config import GenerateConfig
from graftmt.decoding.settings import apply_generation_settings
from graftmt.model.assembly import build_model
from graftmt.model.checkpoints import save_checkpoint
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config


@pytest.fixture
def random_checkpoint(tmp_path):
    """Saves a model whose every weight is random, so that a misplaced bias or gain changes its output."""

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
