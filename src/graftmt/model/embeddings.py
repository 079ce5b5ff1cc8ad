"""A pretrained model under a new tokenizer: each token starts from the pretrained ones that spell it."""

import copy

import torch
from torch.nn.functional import embedding_bag
from transformers import PreTrainedModel

from graftmt.families import family_of
from graftmt.tokenization.side import ROLES, Side


def change_vocabulary(model: PreTrainedModel, old: Side, new: Side) -> tuple[PreTrainedModel, list[int]]:
    """A model that takes the ids of `new`, and the ids whose embeddings were never pretrained."""
    if old.size <= model.config.vocab_size and old.backend.get_vocab() == new.backend.get_vocab():
        return model, []
    spellings, new_rows = spell(new, old, model.config.vocab_size)
    config = copy.deepcopy(model.config)
    config.update({"vocab_size": new.size, "pad_token_id": new.role_id("pad_token")})
    config.update({key: new.role_id(key.removesuffix("_id")) for key in ("bos_token_id", "eos_token_id")})

    state, family = model.state_dict(), family_of(model)
    tables = {table.data_ptr() for table in family.token_tables(model)}
    for name, tensor in state.items():
        if tensor.data_ptr() in tables:
            is_row = len(tensor) == 1
            state[name] = average_rows(tensor.T, spellings).T if is_row else average_rows(tensor, spellings)
    family.resize_vocabulary(config, state, model.config)
    # Built anew, since layers read the pad id and the sizes only then.
    changed = type(model)(config)
    changed.load_state_dict(state)
    return changed, new_rows


def spell(new: Side, old: Side, rows: int) -> tuple[list[list[int]], list[int]]:
    """For each new id, the old ids below `rows` that spell it; and the new ids that are no old token."""
    new_texts, old_texts = _texts(new), _texts(old)
    by_text = {text: id_ for id_, text in reversed(list(enumerate(old_texts))) if text.strip() and "\ufffd" not in text}
    by_role = _matching_controls(new, old)
    ignored = {*old.controls.values(), *(id_ for id_, text in enumerate(old_texts) if not text.strip())}
    pieces = old.encode(new_texts, framed=False)

    spellings, new_rows, taken = [], [], set()
    for id_, text in enumerate(new_texts):
        same = old.backend.token_to_id(new.token(id_))
        if same is None or old_texts[same] != text:
            same = by_role.get(id_, by_text.get(text))
        if same is not None and same < rows:
            spellings.append([same])
        else:
            spellings.append([piece for piece in pieces[id_] if piece < rows and piece not in ignored])
        # Two tokens that start from one row have to be trained apart.
        if spellings[-1] != [same] or same in taken:
            new_rows.append(id_)
        taken.add(same)
    return spellings, new_rows


def _matching_controls(new: Side, old: Side) -> dict[int, int]:
    pairs = [(new.role_id(role), old.role_id(role)) for role in ROLES]
    for roles in (("bos_token", "cls_token", "eos_token"), ("eos_token", "sep_token")):
        pairs.append((new.role_id(*roles), old.role_id(*roles)))
    pairs += [*zip(new.frame[0], old.frame[0], strict=False)]
    return {new_id: old_id for new_id, old_id in pairs if new_id is not None and old_id is not None}


def _texts(side: Side) -> list[str]:
    """Each id's text inside a sentence, which is the same whether a word's start is marked by Ġ, ▁ or no ##."""
    anchor = next((id_ for id_ in range(side.size) if side.decode([[id_]])[0].isalpha()), 0)
    [left] = side.decode([[anchor]])
    return [text[len(left) :] for text in side.decode([[anchor, id_] for id_ in range(side.size)])]


def average_rows(table: torch.Tensor, spellings: list[list[int]], unspelt: float | None = None) -> torch.Tensor:
    """The mean of each spelling's rows. What nothing spells gets `unspelt`, or else the mean of the table."""
    rows = table.reshape(len(table), -1).contiguous()
    lengths = torch.tensor([len(spelling) for spelling in spellings])
    ids = torch.tensor([id_ for spelling in spellings for id_ in spelling], dtype=torch.long)
    means = embedding_bag(ids, rows, lengths.cumsum(0) - lengths, mode="mean")
    means[lengths == 0] = rows.mean(0) if unspelt is None else unspelt
    return means.reshape(len(spellings), *table.shape[1:])
