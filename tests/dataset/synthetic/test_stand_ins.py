import re

import pytest
from datasets import Dataset

from graftmt.dataset.synthetic.stand_ins import pairs_with_stand_ins, with_stand_ins
from graftmt.text.direction import Direction
from graftmt.text.glossary import Glossary
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.toy import WORDS, toy_pairs


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (("{a}님이 %s를 지웠다", "%s was deleted by {a}"), ("X님이 Y를 지웠다", "Y was deleted by X")),
        (
            ("<b>설정</b> > <b>계정</b>", "<b>Settings</b> > <b>Account</b>"),
            ('"설정" > [계정]', '"Settings" > [Account]'),
        ),
        (("보관함은 20분 후", "The Vault in 20 minutes"), ("X은 20분 후", "The X in 20 minutes")),
        (("%s를 지웠다", "It was deleted"), None),
        (("지웠다", "It was deleted"), None),
    ],
)
def test_a_real_pair_gets_the_stand_ins_that_translation_will_use(pair, expected):
    assert with_stand_ins(*pair, Direction("ko", "en"), Glossary({"보관함": "Vault"})) == expected


def test_made_up_pairs_still_translate_each_other(toy_checkpoint):
    tokenizers, pairs = checkpoint_tokenizers(toy_checkpoint), toy_pairs(300)
    rows = [{"source": source, "target": target, "source_length": 5, "target_length": 5} for source, target in pairs]
    made = pairs_with_stand_ins(Dataset.from_list(rows), tokenizers, 0.1, [])
    assert made.per_epoch == 30
    sources, targets = (
        tokenizers.source_side.decode(made.input_ids.to_pylist()),
        tokenizers.decode(made.labels.to_pylist()),
    )
    for source, target in zip(sources, targets, strict=True):
        marked = re.findall(r"\w+|\S", source)
        assert [WORDS.get(word, word) for word in marked] == re.findall(r"\w+|\S", target)
        assert set(marked) - WORDS.keys()
