"""M2M100 and NLLB. NLLB's mixture of experts translates, but has not been tried in training."""

from graftmt.families.base import Seq2Seq


class M2M100(Seq2Seq):
    name = "M2M100 and NLLB"
    language_tokens = ("source", "target")


class NllbMoe(M2M100):
    name, roles = "NLLB-MoE", ()
