import pytest
import torch
from torch.utils.checkpoint import checkpoint

from graftmt.training.fast.dropout import QuickDropout


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_given_share_is_dropped_and_the_rest_scaled_as_torch_does(rate, dtype):
    torch.manual_seed(0)
    ones = torch.ones(7, 333, 101, dtype=dtype, requires_grad=True)
    output = QuickDropout(rate)(ones)
    output.sum().backward()
    assert (output == 0).float().mean().item() == pytest.approx(rate, abs=0.004)
    torch.testing.assert_close(output.unique(), torch.nn.Dropout(rate)(ones).unique(), atol=1e-4, rtol=0)
    assert torch.equal(ones.grad, output)


def test_the_mask_follows_the_state_of_torchs_generator():
    dropout, ones = QuickDropout(0.3), torch.ones(1000, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(ones), dropout(ones)
    torch.manual_seed(1)
    again = checkpoint(dropout, ones, use_reentrant=False)
    again.sum().backward()
    assert torch.equal(first, again) and torch.equal(first, ones.grad)
    assert not torch.equal(first, second)


def test_nothing_is_dropped_in_evaluation_or_at_a_rate_of_zero():
    values = torch.randn(5, 3)
    assert torch.equal(QuickDropout(0.5).eval()(values), values)
    assert torch.equal(QuickDropout(0.0)(values), values)
