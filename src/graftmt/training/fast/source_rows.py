"""A source embedding table whose gradient and optimiser state cover only the rows that the corpus uses."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


class CorpusEmbedding(nn.Embedding):
    """Stands in for an encoder's table, and saves and loads as that table does.

    A multilingual table is half of the model, and a corpus uses a few of its rows in a hundred. The others would get
    no gradient, so leaving them out changes no result.
    """

    ids: torch.Tensor
    slots: torch.Tensor

    def __init__(self, plain: nn.Embedding, ids: torch.Tensor) -> None:
        super().__init__(plain.num_embeddings, plain.embedding_dim, plain.padding_idx, device="meta")
        ids = ids if plain.padding_idx is None else ids[ids != plain.padding_idx]
        self.weight = plain.weight.requires_grad_(False)
        self.rows = nn.Parameter(self.weight[ids])
        slots = torch.full((self.num_embeddings,), -1).index_copy(0, ids, torch.arange(len(ids)))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("slots", slots, persistent=False)
        self.register_state_dict_post_hook(_merge_rows)
        self.register_load_state_dict_pre_hook(_split_rows)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        slots = self.slots[input]
        trained = functional.embedding(slots.clamp(min=0), self.rows)
        return torch.where(slots[..., None] >= 0, trained, functional.embedding(input, self.weight))

    def write_back(self) -> None:
        """Leaves the plain table with what was learnt."""
        self.weight.data[self.ids] = self.rows.data
        self.weight.requires_grad_(True)


def _merge_rows(table: CorpusEmbedding, state: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
    state[f"{prefix}weight"][table.ids] = state.pop(f"{prefix}rows")


def _split_rows(table: CorpusEmbedding, state: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
    weight = state[f"{prefix}weight"]
    state[f"{prefix}rows"] = weight[table.ids.to(weight.device)]
