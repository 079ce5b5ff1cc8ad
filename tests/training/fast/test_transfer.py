import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graftmt.dataset.collator import Collator
from graftmt.model.assembly import build_model
from graftmt.tokenization.loading import load_tokenizers
from graftmt.training.fast.transfer import send_ahead
from graftmt.training.trainer import GraftTrainer
from tests.support.fixtures import toy_config
from tests.support.jobs import At, train_here
from tests.support.tiny import DECODERS, ENCODERS, tiny_decoder, tiny_encoder, tiny_seq2seq
from tests.support.toy import toy_pairs

CPU = torch.device("cpu")
MODELS = [
    *({"encoder": family, "decoder": DECODERS[index % len(DECODERS)]} for index, family in enumerate(ENCODERS)),
    *({"checkpoint": family} for family in ("t5", "marian", "bart", "m2m_100")),
]


@pytest.mark.parametrize("families", MODELS, ids=lambda families: "+".join(families.values()))
def test_prepared_masks_give_the_same_logits(tmp_path, families):
    makers = {"encoder": tiny_encoder, "decoder": tiny_decoder, "checkpoint": tiny_seq2seq}
    config = toy_config(prefix="", **{key: makers[key](tmp_path / key, family) for key, family in families.items()})
    tokenizers = load_tokenizers(config)
    model = build_model(config, tokenizers).model
    sources, targets = zip(*toy_pairs(6), strict=True)
    rows = zip(tokenizers.encode_sources(sources), tokenizers.encode_targets(targets), strict=True)
    batch = Collator(tokenizers)([{"input_ids": ids, "labels": labels} for ids, labels in rows])
    assert not batch["attention_mask"].all()
    batch = {key: value for key, value in batch.items() if key not in ("labels", "positions")}

    torch.testing.assert_close(model(**send_ahead(batch, model, CPU)).logits, model(**batch).logits)


class Reads(TorchDispatchMode):
    """Counts the operations whose result a host would have to wait for."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += operation.name() in ("aten::_local_scalar_dense", "aten::nonzero", "aten::equal")
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_a_step_reads_nothing_back_from_the_device(toy_command, monkeypatch, as_on_a_gpu):
    reads, plain = Reads(), GraftTrainer.get_batch_samples

    def get_batch_samples(self, batches, count, device):
        batches = [next(batches) for _ in range(count)]
        if self.state.global_step == 1:
            reads.__enter__()
        return plain(
            self, (send_ahead(batch, self.model, CPU) if as_on_a_gpu else batch for batch in batches), count, device
        )

    monkeypatch.setattr(GraftTrainer, "get_batch_samples", get_batch_samples)
    # The CPU's own dropout reads its seed. A GPU uses torch's.
    arguments = toy_command(max_steps=3, logging_steps=3, data__validation_pairs=0, use_cpu=True, model__dropout=0)
    assert train_here(arguments, At(2, lambda **_: reads.__exit__(None, None, None))) == 0
    assert (reads.count == 0) == as_on_a_gpu
