"""ModernBERT's local layers, which see only a window of the sentence."""

import torch

from graftmt.model.assembly import build_model
from graftmt.tokenization.loading import load_tokenizers
from graftmt.training.fast.transfer import send_ahead
from tests.support.fixtures import toy_config
from tests.support.tiny import tiny_encoder


def test_a_batch_that_is_sent_ahead_keeps_the_windows(tiny_parts, tmp_path):
    config = toy_config(encoder=tiny_encoder(tmp_path, "modernbert", initializer_range=0.5), decoder=tiny_parts.decoder)
    model = build_model(config, load_tokenizers(config)).model.eval()
    ids = torch.randint(5, 100, (2, 20), generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(20) < torch.tensor([[20], [13]])).long()
    batch = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": ids}
    assert torch.equal(model(**send_ahead(batch, model, torch.device("cpu"))).logits, model(**batch).logits)
