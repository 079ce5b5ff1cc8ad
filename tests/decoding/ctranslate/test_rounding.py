import torch

from graftmt.decoding.ctranslate.rounding import round_to_fit_inputs


def test_correlated_inputs_give_far_less_error_than_rounding_to_nearest():
    generator = torch.Generator().manual_seed(0)
    weight = 63 * (2 * torch.rand(20, 150, generator=generator) - 1)
    inputs = torch.randn(2000, 10, generator=generator) @ torch.randn(10, 150, generator=generator)
    sample, unseen = inputs.chunk(2)
    rounded = round_to_fit_inputs(weight, sample, 63)
    assert torch.equal(rounded, rounded.round().clamp(-63, 63))
    assert (unseen @ (rounded - weight).T).norm() < (unseen @ (weight.round() - weight).T).norm() / 3


def test_inputs_that_never_vary_give_the_nearest():
    weight = torch.tensor([[0.4, -2.6, 62.7]])
    assert round_to_fit_inputs(weight, torch.ones(5, 3), 63).tolist() == [[0, -3, 63]]
