"""Every family and every shipped recipe trains, saves, reloads and translates, through the real command."""

import json
import shutil

import pytest
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.config.loading import SHIPPED_CONFIGS
from graftmt.training.arguments import checked_trainer_keys
from tests.support.tiny import SEQ2SEQ_MODELS, tiny_decoder, tiny_encoder, tiny_seq2seq
from tests.support.toy import EXTRA_WORDS, WORDS, toy_pairs, write_csv

PAIRS = toy_pairs(200)
KOREAN, ENGLISH = (list(side) for side in zip(*toy_pairs(4, seed=1), strict=True))
# Tiny random models need every weight trained, and fast.
FAST = {
    "train.learning_rate": 3e-3,
    "train.bridge_learning_rate": 3e-3,
    "model.frozen_encoder_layers": 0,
    "model.frozen_decoder_layers": 0,
    "model.freeze_embeddings": False,
    "wandb.mode": "disabled",
}
BRIEF = {"train.max_steps": 12, "train.logging_steps": 1, "data.validation_pairs": 4, "generate.max_new_tokens": 6}


@pytest.fixture
def train(tmp_path):
    def run(recipe, settings, name="run"):
        settings = (
            {"train.output_dir": tmp_path / name, "data.train": write_csv(tmp_path / "toy.csv", PAIRS)}
            | FAST
            | settings
        )
        assert main(["train", "--config", recipe, *(f"--{key}={value}" for key, value in settings.items())]) == 0
        return tmp_path / name

    return run


def read(run, file):
    return json.loads((run / file).read_text(encoding="utf-8"))


def assert_learns_and_translates_as_stock(run, sentences):
    losses = [entry["loss"] for entry in read(run, "trainer_state.json")["log_history"] if "loss" in entry]
    assert losses[-1] < losses[0]
    final = run / "final"
    prefixed = [read(final, "graftmt.json")["prefix"] + sentence for sentence in sentences]
    batch = AutoTokenizer.from_pretrained(final / "source_tokenizer")(prefixed, padding=True, return_tensors="pt")
    generated = AutoModelForSeq2SeqLM.from_pretrained(final).generate(**batch)
    stock = AutoTokenizer.from_pretrained(final).batch_decode(generated, skip_special_tokens=True)
    assert Translator.load(run, engine="transformers", raw=True).translate(sentences) == stock
    return generated


@pytest.mark.parametrize("recipe", sorted(path.name for path in SHIPPED_CONFIGS.glob("*.yaml")))
def test_every_shipped_recipe_is_valid(recipe):
    config = load_config(recipe)
    checked_trainer_keys(config.train)
    assert config.model.checkpoint or (config.model.encoder and config.model.decoder)


@pytest.mark.parametrize(
    ("recipe", "encoder", "decoder"),
    [
        ("ko2en.yaml", "distilbert", "bert"),
        ("ko2en.yaml", "roberta", "xlm-roberta"),
        ("ko2en.yaml", "electra", "roberta"),
        ("ko2en.yaml", "deberta", "gpt2"),
        ("ko2en.yaml", "deberta-v2", "random"),
        ("ko2en-base.yaml", "xlm-roberta", "gpt2"),
        ("en2ko.yaml", "bert", "headless"),
    ],
)
def test_grafts(train, tmp_path, recipe, encoder, decoder):
    halves = {"model.encoder": tiny_encoder(tmp_path / "encoder", encoder), "model.decoder_layers": None}
    if decoder == "random":
        halves |= {"model.decoder": "random", "model.random_decoder.width": 32}
    else:
        halves["model.decoder"] = (
            halves["model.encoder"] if decoder == "headless" else tiny_decoder(tmp_path / "decoder", decoder)
        )
    assert_learns_and_translates_as_stock(train(recipe, BRIEF | halves), ENGLISH if recipe == "en2ko.yaml" else KOREAN)


@pytest.mark.parametrize("family", SEQ2SEQ_MODELS)
def test_whole_models(train, tmp_path, family):
    settings = {"model.checkpoint": tiny_seq2seq(tmp_path / family, family)}
    if family == "t5":
        run = train("wmt17-t5.yaml", BRIEF | settings | {"data.source_lang": "ko", "model.weights": "random"})
    else:
        run = train("ko2en-finetune.yaml", BRIEF | settings)
    generated = assert_learns_and_translates_as_stock(run, KOREAN)
    if first := {"m2m_100": "__en__", "nllb": "eng_Latn", "bart": "<s>"}.get(family):
        assert AutoTokenizer.from_pretrained(run / "final").convert_ids_to_tokens(generated[:, 1]) == [first] * 4


def with_small_random_weights(source, folder, auto_class, **sizes):
    shutil.copytree(source, folder, copy_function=shutil.copyfile).chmod(0o755)
    config = (folder / "config.json").read_text(encoding="utf-8")
    auto_class.from_config(AutoConfig.from_pretrained(folder, **sizes)).save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(json.loads(config) | sizes))
    return folder


def assert_saved_ids(shared, folder, name):
    expected = read(shared, "tokenizers/expected_ids.json")["sentences"]
    saved = AutoTokenizer.from_pretrained(folder)(
        [row["text"] for row in expected], add_special_tokens=name == "kobert"
    )
    assert saved.input_ids == [row[name] for row in expected]


def test_kobert_recipe(train, shared, tiny_parts, tmp_path):
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 48}
    encoder = with_small_random_weights(shared / "tokenizers/kobert", tmp_path / "kobert", AutoModel, **sizes)
    run = train("ko2en-kobert.yaml", BRIEF | {"model.encoder": encoder, "model.decoder": tiny_parts.decoder})
    assert_learns_and_translates_as_stock(run, KOREAN)
    assert_saved_ids(shared, run / "final/source_tokenizer", "kobert")


def test_kogpt2_recipe_on_a_cp949_csv(train, shared, tmp_path):
    decoder = with_small_random_weights(
        shared / "tokenizers/kogpt2-base-v2", tmp_path / "kogpt2", AutoModelForCausalLM, n_embd=24, n_layer=1
    )
    rows = "".join(f"{index},{korean},{english}\r\n" for index, (korean, english) in enumerate(PAIRS[:44]))
    (tmp_path / "pairs.csv").write_bytes(rows.encode("cp949"))
    settings = {"model.encoder": tiny_encoder(tmp_path / "encoder", "distilbert"), "model.decoder": decoder}
    run = train("en2ko-kogpt2.yaml", BRIEF | settings | {"data.train": tmp_path / "pairs.csv", "train.max_steps": 4})
    assert_learns_and_translates_as_stock(run, ENGLISH)
    assert_saved_ids(shared, run / "final", "kogpt2")


def test_summaries_are_truncated_and_scored_with_rouge(train, tmp_path):
    (folder := tmp_path / "summaries").mkdir()
    summaries = [english for _, english in PAIRS]
    for split, lines in {"train": summaries[:100], "val": summaries[100:104], "test": summaries[104:108]}.items():
        documents = [f"{line} " * (600 if index == 0 else 3) for index, line in enumerate(lines)]
        (folder / f"{split}.source").write_text("\n".join(documents))
        (folder / f"{split}.target").write_text("\n".join(lines))
    settings = {"model.checkpoint": tiny_seq2seq(tmp_path / "t5", "t5"), "data.train": folder, "train.max_steps": 30}
    run = train("summarize.yaml", settings)
    results, record = read(run, "results.json"), read(run, "final/graftmt.json")
    assert (results["data"]["train"], results["data"]["truncated"], results["metric"]) == (100, 1, "rougeL")
    assert results["scores"]["test"]["rouge1"] > 0
    assert (record["prefix"], record["max_source_tokens"], record["max_target_tokens"]) == ("summarize: ", 1024, 56)


def test_a_second_stage_starts_where_the_first_ended_and_learns_a_new_word(train, toy_checkpoint, tmp_path):
    domain = [pair for pair in toy_pairs(1500, seed=2, words=WORDS | EXTRA_WORDS) if "tiger" in pair[1]]
    sources, references = (list(side) for side in zip(*domain[:20], strict=True))
    weighted = [{"path": str(write_csv(tmp_path / "domain.csv", domain[40:])), "weight": 3}, str(tmp_path / "toy.csv")]
    settings = {
        "model.checkpoint": toy_checkpoint,
        "data.train": weighted,
        # A tiny model must move its weights further to learn a word than the anchor lets it.
        "train.anchor_strength": 0,
        "data.validation.domain": write_csv(tmp_path / "domain-dev.csv", domain[20:40]),
        "data.validation.general": write_csv(tmp_path / "general-dev.csv", toy_pairs(20, seed=3)),
    }

    def translate(checkpoint):
        return Translator.load(checkpoint, engine="transformers").translate(sources + KOREAN)

    first = translate(toy_checkpoint)
    assert not any("tiger" in line for line in first) and first[20:] == ENGLISH
    still = {"train.learning_rate": 0, "train.bridge_learning_rate": 0, "train.max_steps": 1}
    assert translate(train("ko2en-domain.yaml", settings | still, "still")) == first

    run = train("ko2en-domain.yaml", settings | {"train.max_steps": 700, "train.tokens_per_update": 512})
    second = translate(run)
    assert sum(line == reference for line, reference in zip(second, references, strict=False)) >= 18
    assert second[20:] == ENGLISH
    assert list(read(run, "results.json")["scores"]) == ["domain", "general"]
