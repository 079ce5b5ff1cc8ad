import hashlib

import pytest

from graftmt.corpus.splits import TextPairs
from graftmt.dataset.synthetic.monolingual import load_monolingual
from graftmt.errors import UserError
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.reading import data_config, save


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", 'en\n"cat, dog"\n', "b.csv is a table"),
        ("b.jsonl", '{"text": "cat dog"}\n', "b.jsonl is a table"),
        ("b.ko", "달 바다\n", "b.ko is in the source language"),
        ("b.en", "", "b.en holds no sentence"),
        ("b.txt", "달 바다\n고양이 개\nmoon\n", "b.txt is not in the script of en"),
    ],
)
def test_a_file_that_is_not_target_text_is_refused_beside_one_that_is(toy_checkpoint, tmp_path, name, text, message):
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    save(tmp_path / "text" / "a.en", "cat dog\n")
    save(tmp_path / "text" / name, text)
    with pytest.raises(UserError, match=message):
        load_monolingual(data_config(monolingual=str(tmp_path / "text")), tokenizers, [])


def test_the_source_language_is_told_by_its_words_where_the_script_is_the_same(toy_checkpoint, tmp_path):
    held_out = [TextPairs(["Der Hund ist in dem Haus.", "Die Katze ist alt."], ["The dog is in.", "The cat is old."])]

    def load(text, languages="de-en"):
        data = data_config(languages, monolingual=str(save(tmp_path / "news.txt", text)))
        return load_monolingual(data, checkpoint_tokenizers(toy_checkpoint), held_out)

    with pytest.raises(UserError, match=r"by its words, .*news\.txt is in the source language"):
        load("Der Vogel ist in dem Baum.\nDie Sonne ist hell.\n")
    assert len(load("The bird is in the tree.\nBirds die in winter.\n").texts) == 2
    assert len(load("Die Sonne ist hell.\n", "de-de").texts) == 1


def test_lines_in_another_script_are_left_out_unless_a_run_began_with_them(toy_checkpoint, tmp_path):
    lines = ["cat dog", "달 바다", "bird book"]
    file, tokenizers = str(save(tmp_path / "news.txt", "\n".join(lines))), checkpoint_tokenizers(toy_checkpoint)

    def load(resumed=None, **settings):
        return load_monolingual(data_config(monolingual=file, **settings), tokenizers, [], resumed)

    assert load().texts.to_pylist() == load(load().fingerprint).texts.to_pylist() == ["cat dog", "bird book"]
    assert load(clean={"wrong_script": False}).texts.to_pylist() == lines
    stored = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    assert (load(stored).texts.to_pylist(), load(stored).fingerprint) == (lines, stored)
