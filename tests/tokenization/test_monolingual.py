import pytest

from graftmt.errors import UserError
from graftmt.tokenization.monolingual import load_monolingual
from graftmt.tokenization.pair import Tokenizers
from tests.support.reading import data_config, save


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", 'en\n"cat, dog"\n', "b.csv is a table"),
        ("b.jsonl", '{"text": "cat dog"}\n', "b.jsonl is a table"),
        ("b.ko", "달 바다\n", "b.ko is in the source language"),
        ("b.en", "", "b.en holds no sentence"),
    ],
)
def test_a_file_that_is_not_target_text_is_refused_beside_one_that_is(toy_checkpoint, tmp_path, name, text, message):
    tokenizers = Tokenizers.load(toy_checkpoint)
    save(tmp_path / "text" / "a.en", "cat dog\n")
    save(tmp_path / "text" / name, text)
    with pytest.raises(UserError, match=message):
        load_monolingual(data_config(monolingual=str(tmp_path / "text")), tokenizers, [])
