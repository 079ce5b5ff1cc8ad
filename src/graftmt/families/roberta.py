"""RoBERTa and XLM-R: BERT with another head, and positions that are numbered from just after the pad id."""

from typing import Any

from graftmt.families.bert import Bert
from graftmt.families.parts import Head


class Roberta(Bert):
    name = "RoBERTa"
    positions_follow_pad = True

    def head(self, decoder: Any) -> Head:
        return Head(decoder.lm_head.dense, decoder.lm_head.layer_norm)

    def resize_vocabulary(self, config: Any, state: dict[str, Any], old_config: Any) -> None:
        (name,) = (name for name in state if name.endswith("position_embeddings.weight"))
        used = state[name][old_config.pad_token_id :]
        config.max_position_embeddings = config.pad_token_id + len(used)
        state[name] = used.new_zeros(config.max_position_embeddings, used.shape[1])
        state[name][config.pad_token_id :] = used


class XlmRoberta(Roberta):
    name = "XLM-R"
