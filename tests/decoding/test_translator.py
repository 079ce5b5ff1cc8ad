import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from graftmt import Translator
from graftmt.config import GenerateConfig, load_config
from graftmt.decoding.settings import apply_generation_settings
from graftmt.decoding.translator import Stats
from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model, save_checkpoint
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.fixtures import train_plainly
from tests.support.toy import WORDS, toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(40, seed=1), strict=True))
# Longer than any sentence in training, so that the model is unsure and the settings matter.
HARD_SOURCES = [source for source, _ in toy_pairs(30, seed=2, lengths=(6, 12))]


@pytest.fixture(params=["ctranslate2", "transformers"])
def load(request, toy_checkpoint):
    def load(*overrides, checkpoint=toy_checkpoint, **options):
        config = load_config(None, overrides)
        return Translator.load(checkpoint, config, device="cpu", engine=request.param, **options)

    return load


def stock_translations(checkpoint, sentences, **settings):
    """With no code of ours, one sentence at a time."""
    model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    source, target = (AutoTokenizer.from_pretrained(checkpoint / side) for side in ("source_tokenizer", ""))
    outputs = [model.generate(**source(sentence, return_tensors="pt"), **settings)[0] for sentence in sentences]
    return target.batch_decode(outputs, skip_special_tokens=True)


def test_translations_keep_their_order_blanks_and_repeats(load):
    translator = load(batch_tokens=20)
    sentences = ["", *SOURCES, " \t", SOURCES[0]]
    assert translator.translate(sentences) == ["", *TARGETS, " \t", TARGETS[0]]
    assert translator.translate([]) == []
    assert translator.stats == Stats(lines=len(sentences))


def test_a_sentence_translates_the_same_alone_and_in_a_batch(load):
    translator = load()
    sentences = SOURCES[:4] + HARD_SOURCES[:8]
    assert translator.translate(sentences) == [translator.translate([sentence])[0] for sentence in sentences]


@pytest.mark.parametrize("beams", [1, 3])
def test_a_loop_ends_at_a_cap_set_by_its_own_source(load, random_checkpoint, tiny_parts, beams, caplog):
    checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    overrides = {"num_beams": beams, "max_new_tokens": 70, "max_length_ratio": 2}
    translator = load(f"--generate={overrides}", checkpoint=checkpoint, raw=True)
    caps = {"개": 16, "개 새": 23, "물 집": 23, " ".join(list(WORDS)[:8]): 32}
    stock = [
        stock_translations(checkpoint, [source], num_beams=beams, max_new_tokens=cap)[0] for source, cap in caps.items()
    ]
    assert translator.translate(caps) == [" ".join(text.splitlines()) for text in stock]
    assert translator.stats.capped and "stopped at the cap" in caplog.text


def test_stock_transformers_gives_the_same_from_the_checkpoint_alone(load, toy_checkpoint, tmp_path):
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    model = load_model(toy_checkpoint, tokenizers)
    apply_generation_settings(model, tokenizers, GenerateConfig(num_beams=3, length_penalty=2.0))
    save_checkpoint(model, tokenizers, tmp_path)
    assert load(checkpoint=tmp_path, raw=True).translate(HARD_SOURCES[:12]) == stock_translations(
        tmp_path, HARD_SOURCES[:12]
    )


@pytest.mark.parametrize(
    ("settings", "engine"),
    [
        ({"length_penalty": 0.0}, "ctranslate2"),
        ({"num_beams": 1, "min_new_tokens": 7, "max_new_tokens": 12}, "ctranslate2"),
        ({"no_repeat_ngram_size": 2, "min_length": 9, "max_new_tokens": 12, "renormalize_logits": True}, "ctranslate2"),
        ({"min_new_tokens": 7, "max_new_tokens": 12}, "transformers"),
        ({"repetition_penalty": 1.5}, "transformers"),
        ({"early_stopping": False}, "transformers"),
    ],
)
def test_settings_run_on_an_engine_that_honours_them(toy_checkpoint, settings, engine):
    translator = Translator.load(toy_checkpoint, load_config(None, [f"--generate={settings}"]), device="cpu", raw=True)
    assert translator.engine.name == engine
    assert translator.translate(HARD_SOURCES[:10]) == stock_translations(toy_checkpoint, HARD_SOURCES[:10], **settings)


def test_a_banned_word_is_never_written(load, toy_checkpoint):
    cat = checkpoint_tokenizers(toy_checkpoint).encode_targets(["cat"])[0][:-1]
    translator = load(f"--generate.bad_words_ids=[{cat}]", "--generate.renormalize_logits=true")
    assert "cat" not in translator.translate(["개 고양이 새"])[0].split()


def test_a_60_token_target_comes_out_whole(load, long_winded_checkpoint):
    checkpoint, pairs = long_winded_checkpoint
    translator = load(checkpoint=checkpoint, raw=True)
    assert translator.translate([source for source, _ in pairs]) == [target for _, target in pairs]
    assert len(translator.tokenizers.encode_targets([pairs[0][1]])[0]) > 60
    assert translator.stats.capped == 0


def test_a_loop_is_tried_again_with_repeats_banned(load, long_winded_checkpoint):
    checkpoint, [(source, looping), _] = long_winded_checkpoint
    (raw,), (mended,) = (load(checkpoint=checkpoint, raw=raw).translate_in_detail([source]) for raw in (True, False))
    assert (raw.text, raw.flags) == (looping, ["loop"])
    assert mended.text.startswith("cat dog bird") and mended.text.count("cat dog") == 1 and "loop" not in mended.flags


def test_raw_ignores_the_ratio_that_stock_generate_knows_nothing_of(load, unbroken):
    assert "max_length_ratio" in load(checkpoint=unbroken).engine.settings
    assert "max_length_ratio" not in load(checkpoint=unbroken, raw=True).engine.settings


def test_a_summariser_gets_its_text_in_one_piece(random_checkpoint, tiny_parts):
    checkpoint = random_checkpoint(data={"source_lang": "en"}, **tiny_parts._asdict())
    text = "cat dog. Bird %s 25 water."
    (stock,) = stock_translations(checkpoint, [text])
    assert Translator.load(checkpoint).translate([text]) == [" ".join(stock.splitlines())]


def test_both_engines_give_about_the_same_confidence(toy_checkpoint):
    fast, stock = (
        [line.confidence for line in Translator.load(toy_checkpoint, engine=engine).translate_in_detail(SOURCES)]
        for engine in ("ctranslate2", "transformers")
    )
    assert fast == pytest.approx(stock, abs=0.02) and len(set(fast)) > 10


@pytest.fixture(scope="module")
def long_winded_checkpoint(toy_checkpoint, tmp_path_factory):
    """Answers one short source with 60 words, and another with two."""
    pairs = [("고양이", " ".join([*WORDS.values()] * 5)), ("개 새", "dog bird")]
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    model = load_model(toy_checkpoint, tokenizers)
    train_plainly(model, tokenizers, pairs * 16, steps=100, learning_rate=1e-2)
    # The first to end would otherwise be four improbable short hypotheses.
    apply_generation_settings(model, tokenizers, GenerateConfig(num_beams=1))
    folder = tmp_path_factory.mktemp("long")
    save_checkpoint(model, tokenizers, folder)
    return folder, pairs


@pytest.mark.parametrize("beams", [1, 4])
def test_outputs_that_hit_the_cap_are_counted(load, beams):
    translator = load("--generate.max_new_tokens=3", f"--generate.num_beams={beams}")
    assert translator.translate(["개 새", "개 새 물 집 책"]) == ["dog bird", "dog bird water"]
    assert translator.stats.capped == 1


def test_a_cap_past_the_decoders_positions_is_refused(load):
    with pytest.raises(UserError, match="max_new_tokens is 513, but the decoder has 512"):
        load("--generate.max_new_tokens=513")


def test_n_best_lists_equal_those_of_stock_generate(load, toy_checkpoint):
    model = AutoModelForSeq2SeqLM.from_pretrained(toy_checkpoint)
    translator = load()
    source = torch.tensor(translator.tokenizers.encode_sources(SOURCES[:1]))
    stock = model.generate(source, num_return_sequences=3, output_scores=True, return_dict_in_generate=True)

    best, blank = translator.translate_n_best([SOURCES[0], ""], 3)
    assert [translation.text for translation in best] == translator.tokenizers.decode(stock.sequences.tolist())
    assert [translation.score for translation in best] == pytest.approx(stock.sequences_scores.tolist(), abs=1e-3)
    assert blank == [("", 0.0)]
    with pytest.raises(UserError, match="num_beams"):
        translator.translate_n_best(SOURCES, 5)


def test_a_long_line_is_split_and_translated_whole(load):
    translator = load("--data.max_source_tokens=8", raw=True)
    sentences = [f"{source}." for source in SOURCES[:6]]
    assert translator.translate([" ".join(sentences)]) == [" ".join(translator.translate(sentences))]
    assert (translator.stats.split, translator.stats.truncated) == (1, 0)


def test_a_model_trained_on_truncated_input_truncates(load):
    translator = load("--data.max_source_tokens=5", "--data.overlong=truncate")
    assert translator.translate(["개 새 물 집 책"]) == ["dog bird water"]
    assert (translator.stats.split, translator.stats.truncated) == (0, 1)


def test_one_string_is_not_taken_for_a_list_of_characters(load):
    with pytest.raises(TypeError, match="list of sentences"):
        load().translate("개 새")


def test_a_model_in_training_is_left_as_it_was(toy_checkpoint):
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    model = load_model(toy_checkpoint, tokenizers).train()
    model.encoder.eval()
    random_state, settings = torch.get_rng_state(), model.generation_config.to_dict()

    assert Translator.from_model(model, tokenizers).translate(SOURCES) == TARGETS
    sampling = GenerateConfig(num_beams=1, do_sample=True, temperature=5.0, max_new_tokens=8)
    assert len(set(Translator.from_model(model, tokenizers, sampling).translate(SOURCES[:1] * 8))) > 1
    assert (model.training, model.decoder.training, model.encoder.training) == (True, True, False)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert model.generation_config.to_dict() == settings


def test_a_checkpoint_that_records_no_ratio_equals_stock(random_checkpoint, tiny_parts):
    """An untrained model runs on to the cap, far past twice its source's length."""
    checkpoint, sentences = random_checkpoint(**tiny_parts._asdict()), ["개", "개 새", "물 집"]
    config = load_config(None, ["--generate.max_new_tokens=30"])
    translator = Translator.load(checkpoint, config, device="cpu", engine="transformers", raw=True)
    stock = stock_translations(checkpoint, sentences, max_new_tokens=30)
    assert translator.translate(sentences) == [" ".join(text.splitlines()) for text in stock]
    assert translator.stats.capped == 3
