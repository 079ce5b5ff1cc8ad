"""Rough costs, known before any weights load: of a training token in seconds, and of scoring in training tokens."""

import time

import torch

from graftmt.config import ModelConfig
from graftmt.config.model import RANDOM
from graftmt.model.assembly import config_of
from graftmt.training.hardware.devices import Hardware

# Translating and scoring a token of a pair takes as long as training on this many: with the live model, and at the end
# on CTranslate2. A GPU is idle for most of a search.
_SCORING_COSTS = {"cpu": (13, 5), "accelerator": (40, 40)}
# Training on a restricted softmax is spared the cost of a larger vocabulary, which translating still pays.
_USUAL_VOCABULARY = 80_000
# The share of a large matrix product's speed that a training step reaches.
_EFFICIENCY = {"cpu": 0.7, "accelerator": 0.3}
_PROBE_SIDE = {"cpu": 768, "accelerator": 4096}
_PROBE_SECONDS = 0.1


def scoring_costs(hardware: Hardware, vocabulary: int, *, restricted_softmax: bool) -> tuple[float, float]:
    """Of a token in an evaluation, and of one in the final scores."""
    dearer = max(1, vocabulary / _USUAL_VOCABULARY) if restricted_softmax else 1
    live, final = _SCORING_COSTS[_kind(hardware)]
    # The processes share an evaluation as they share training, but one of them gives the final scores.
    return dearer * live, dearer * final * hardware.processes


def estimate_speed(model: ModelConfig, vocabulary: int, hardware: Hardware) -> float:
    """Training tokens a second over all processes. It need only be good enough to choose defaults by."""
    stacks = [model.checkpoint] * 2 if model.checkpoint else [model.encoder, model.decoder]
    weights = 0
    for stack, name in zip(("encoder", "decoder"), stacks, strict=True):
        if (stack, name) == ("decoder", RANDOM):
            layers, width = model.random_decoder.layers, model.random_decoder.width
        else:
            config = config_of(name or "", "checkpoint" if model.checkpoint else stack)
            config = getattr(config, stack, config)
            layers, width = config.num_hidden_layers, config.hidden_size
        weights += 12 * layers * width**2 if stack == "encoder" else (16 * layers * width + vocabulary) * width
    # A token passes through one of the stacks, and a weight costs it six operations, forward and backward.
    return hardware.processes * _EFFICIENCY[_kind(hardware)] * _operations_per_second(hardware) / (3 * weights)


def _operations_per_second(hardware: Hardware) -> float:
    side = _PROBE_SIDE[_kind(hardware)]
    matrix = torch.full((side, side), 0.01, dtype=hardware.dtype, device=hardware.device)
    times: list[float] = []
    # The first product also loads its kernel.
    while sum(times[1:]) < _PROBE_SECONDS:
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)


def _kind(hardware: Hardware) -> str:
    return "cpu" if hardware.device.type == "cpu" else "accelerator"
