"""Running a model outside a training step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch.nn.utils.rnn import pad_sequence


@contextmanager
def eval_mode(model: torch.nn.Module) -> Iterator[None]:
    """Restores each module's own mode, since a model in training may keep some of them in eval mode."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        # Through `train`, in which a module drops what it keeps for one mode. Parents come before their children.
        for module, training in modes.items():
            if module.training != training:
                module.train(training)


def padded(rows: Sequence[Sequence[int]], pad_id: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids and which of them are real, both (batch, length). GPT-2 pads with EOS, so the mask comes from lengths."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=pad_id)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return ids.to(device), mask.to(device)
