import copy

import torch

from graftmt.training.fast.source_rows import CorpusEmbedding


def test_training_the_used_rows_equals_training_the_table_and_saves_as_one():
    torch.manual_seed(0)
    plain = torch.nn.Embedding(50, 4, padding_idx=1)
    ids = torch.tensor([[7, 3, 1], [40, 7, 0]])
    compact = CorpusEmbedding(copy.deepcopy(plain), ids.unique())
    assert compact.rows.shape == (4, 4)
    for table in (plain, compact):
        optimizer = torch.optim.Adam([p for p in table.parameters() if p.requires_grad], 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (table(ids) - 1).square().sum().backward()
            optimizer.step()

    everything = torch.arange(50)
    torch.testing.assert_close(compact(everything), plain(everything))
    torch.testing.assert_close(compact.state_dict(), plain.state_dict())
    resumed = CorpusEmbedding(torch.nn.Embedding(50, 4, padding_idx=1), ids.unique())
    resumed.load_state_dict(compact.state_dict())
    assert torch.equal(resumed(everything), compact(everything))
