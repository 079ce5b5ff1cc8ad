import pytest
import torch
from torch.nn import functional

from graftmt.training.fast import chunked_loss
from graftmt.training.fast.chunked_loss import ChunkedLoss, aligned_rows


def problem(tokens, seed=0, offset=0.0):
    torch.manual_seed(seed)
    states, weight, bias = torch.randn(tokens, 16), torch.randn(101, 16) / 2 + offset, torch.randn(101)
    classes = torch.randint(101, (tokens,)).masked_fill(torch.rand(tokens) < 0.2, -100)
    return [tensor.requires_grad_() for tensor in (states, weight, bias)], classes


def both_ways(inputs, classes, smoothing, dtype):
    """(loss, gradients) from torch, and from us."""
    states, weight, bias = inputs
    trained = [tensor for tensor in inputs if tensor is not None and tensor.requires_grad]
    logits = functional.linear(states, weight, bias)
    plain = functional.cross_entropy(logits, classes, reduction="sum", label_smoothing=smoothing)
    ours = ChunkedLoss.apply(states, weight, bias, aligned_rows(weight, dtype), classes, smoothing)
    return [(loss, torch.autograd.grad(0.3 * loss, trained)) for loss in (plain, ours)]


@pytest.mark.parametrize("tokens", [0, 1, 7, 30])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("layer", ["trained", "frozen", "no bias"])
def test_loss_and_gradients_are_torchs(monkeypatch, tokens, smoothing, layer):
    monkeypatch.setattr(chunked_loss, "CHUNK_TOKENS", 7)
    (states, weight, bias), classes = problem(tokens, seed=tokens)
    inputs = {"trained": [states, weight, bias], "frozen": [states, weight.detach(), bias.detach()]}
    plain, ours = both_ways(inputs.get(layer, [states, weight, None]), classes, smoothing, torch.float32)
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_close_even_under_a_large_shared_offset(monkeypatch, dtype):
    monkeypatch.setattr(chunked_loss, "CHUNK_TOKENS", 64)
    (plain, expected), (ours, found) = both_ways(*problem(500, offset=30.0), 0.1, dtype)
    assert ours.item() == pytest.approx(plain.item(), rel=2e-3)
    assert all((one - other).norm() < 0.02 * other.norm() for one, other in zip(found, expected, strict=True))


@pytest.mark.parametrize(("rows", "padded"), [(50_257, 50_304), (250_037, 250_048), (64, 64)])
def test_rows_are_padded_to_a_multiple_of_64(rows, padded):
    assert aligned_rows(torch.ones(rows, 2), torch.bfloat16).shape == (padded, 2)
