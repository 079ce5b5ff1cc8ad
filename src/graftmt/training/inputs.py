"""All that a run needs before it touches a device: sound settings, downloaded models and a prepared corpus."""

from dataclasses import replace

from graftmt.config import Config, ModelConfig
from graftmt.config.model import RANDOM
from graftmt.dataset.prepare import PreparedCorpus, prepare_corpus
from graftmt.decoding.settings import check_keys
from graftmt.languages import STACK_OF
from graftmt.model.assembly import check_model
from graftmt.scoring.metrics import check_metrics, refuse_long_lines
from graftmt.store.cache import MODELS, max_bytes
from graftmt.store.hub import model_folder
from graftmt.store.runs import find_checkpoint
from graftmt.text.glossary import read_glossary
from graftmt.tokenization.folding import restore_folded
from graftmt.tokenization.loading import load_tokenizers
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.arguments import best_metric, checked_trainer_keys
from graftmt.training.planning.plan import scored_sets
from graftmt.training.synthetic import synthetic_pairs


def check_settings(config: Config) -> None:
    checked_trainer_keys(config.train)
    check_metrics(config.train.metrics, config.data.target_lang or "")
    best_metric(config.train)
    check_keys(config.generate.model_dump())
    # The final scores convert the model.
    max_bytes(MODELS)


def prepare_inputs(config: Config) -> tuple[Tokenizers, PreparedCorpus]:
    """Afterwards, the same config needs no network."""
    check_model(config.model)
    tokenizers = load_tokenizers(config)
    if (data := config.data).glossary:
        terms = read_glossary(data.glossary, data.source_lang, data.target_lang, data.encoding)
        tokenizers = replace(tokenizers, glossary={**tokenizers.glossary, **terms})
    # Before the weights, so that a mistake in the data does not wait for a download.
    corpus = prepare_corpus(config.data, tokenizers)
    restore_folded(tokenizers.target_side, corpus.train.data["target"])
    _check_scoring(config, tokenizers, corpus)
    _download_weights(config.model)
    return tokenizers, replace(corpus, synthetic=synthetic_pairs(config, tokenizers, list(corpus.held_out.values())))


def model_names(config: Config) -> dict[str, str]:
    """The folder or hub id of each model and tokenizer that a run reads, by its setting."""
    keys = ["checkpoint"] if config.model.checkpoint else list(STACK_OF.values())
    names = {f"model.{key}": getattr(config.model, key) for key in (*keys, "source_tokenizer", "target_tokenizer")}
    if config.data.clean.misaligned:
        names["data.clean.embedding_model"] = config.data.clean.embedding_model
    names |= {
        f"data.synthetic's model {number}": each.model for number, each in enumerate(config.data.synthetic or (), 1)
    }
    return {key: name for key, name in names.items() if name not in (None, RANDOM)}


def _check_scoring(config: Config, tokenizers: Tokenizers, corpus: PreparedCorpus) -> None:
    """What the final scores would refuse. The language may be known only from `model.checkpoint`."""
    check_metrics(config.train.metrics, tokenizers.target_lang or "")
    for name, pairs in scored_sets(config, corpus).items():
        refuse_long_lines(pairs.references, config.train.metrics, f"the {name} set's references")


def _download_weights(model: ModelConfig) -> None:
    if model.checkpoint:
        find_checkpoint(model.checkpoint, "model.checkpoint", weights=model.weights != RANDOM)
        return
    for stack in STACK_OF.values():
        if (name := getattr(model, stack)) != RANDOM:
            model_folder(name, f"model.{stack}")
