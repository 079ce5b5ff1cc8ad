"""Tiny models with random weights and real tokenizers of each family's kind, made offline.

Every tokenizer knows the toy task's words in both languages, and can spell ASCII and the words of `TEXT`.
"""

import io
import json
import string
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tests.support.toy import EXTRA_WORDS, WORDS, toy_pairs

ENCODERS = ("bert", "distilbert", "roberta", "xlm-roberta", "electra", "deberta", "deberta-v2")
LLAMAS = ("llama", "qwen2", "qwen3")
DECODERS = ("gpt2", "bert", "roberta", "xlm-roberta")
SEQ2SEQ_MODELS = ("t5", "marian", "bart", "mbart", "mbart50", "m2m_100", "nllb")
_ALL_SEQ2SEQ = (*SEQ2SEQ_MODELS, "mt5", "pegasus", "nllb-moe")
POSITIONS = 512

_PAIRS = toy_pairs(200, words=WORDS | EXTRA_WORDS)
_ASCII = string.ascii_letters + string.digits + string.punctuation
KOREAN = [korean for korean, _ in _PAIRS] + ["안녕하세요. 나는 오늘 학교에 간다.", "고맙습니다! 이것은 무엇입니까?"]
ENGLISH = [english for _, english in _PAIRS] + [" ".join(_ASCII), _ASCII]
TEXT = KOREAN + ENGLISH
_NO_DROPOUT = ("dropout", "pdrop", "dropout_prob", "dropout_rate", "layerdrop")


def tiny_encoder(folder, family="bert", width=32, **settings):
    from transformers import AutoModel

    return _save(folder, AutoModel, family, width, settings)


def tiny_decoder(folder, family="gpt2", width=48, **settings):
    """As published: a language model with no cross-attention."""
    from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

    return _save(
        folder, AutoModelForCausalLM if family in ("gpt2", *LLAMAS) else AutoModelForMaskedLM, family, width, settings
    )


def tiny_seq2seq(folder, family, width=32, **settings):
    from transformers import AutoModelForSeq2SeqLM

    return _save(folder, AutoModelForSeq2SeqLM, family, width, settings)


def tiny_tokenizer(folder, family):
    """Saves the kind of tokenizer that a family comes with, and returns it as transformers loads it."""
    import transformers

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if family == "marian":
        tokenizer = _marian(folder)
    elif family == "m2m_100":
        tokenizer = _m2m100(folder)
    elif family.startswith("mbart"):
        tokenizer = _mbart(family)
    else:
        backend, roles = _BACKENDS[family]()
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)
    tokenizer.save_pretrained(folder)
    return tokenizer


def train_sentencepiece(path, texts, model_type="unigram"):
    """Writes a SentencePiece model and returns its ordinary pieces."""
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type=model_type,
        vocab_size=260,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(id_) for id_ in range(3, len(processor))]


def _save(folder, auto_class, family, width, settings):
    import torch
    from transformers import AutoConfig

    tokenizer = tiny_tokenizer(folder, family)
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    rows = max(tokenizer.get_vocab().values()) + 1
    if family == "m2m_100":
        rows = max(tokenizer.lang_code_to_id.values()) + 1
    if family in _ALL_SEQ2SEQ and family != "mbart":
        ids["decoder_start_token_id"] = ids[
            "pad_token_id" if family in ("t5", "mt5", "marian", "pegasus") else "eos_token_id"
        ]
    if family in ("marian", "bart", "mbart", "mbart50"):
        ids["forced_eos_token_id"] = ids["eos_token_id"]
    model_type = {"nllb": "m2m_100", "mbart50": "mbart"}.get(family, family)
    defaults = AutoConfig.for_model(model_type).to_dict()
    # Without dropout a tiny model learns in fewer steps, and two forward passes can be compared.
    calm = {key: 0.0 for key, value in defaults.items() if key.endswith(_NO_DROPOUT) and value}
    config = AutoConfig.for_model(model_type, **{"vocab_size": rows} | ids | calm | _sizes(family, width) | settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        auto_class.from_config(config).save_pretrained(folder)
    return Path(folder)


def _sizes(family, width):
    if family == "gpt2":
        return {"n_embd": width, "n_layer": 2, "n_head": 4, "n_positions": POSITIONS}
    if family in ("t5", "mt5"):
        tasks = {"translation_en_to_de": {"prefix": "translate English to German: "}}
        sizes = {"d_model": width, "d_kv": width // 4, "d_ff": 2 * width, "num_layers": 2, "num_heads": 4}
        return sizes | {"task_specific_params": tasks}
    sizes = {"max_position_embeddings": POSITIONS}
    if family in _ALL_SEQ2SEQ:
        half = {"layers": 2, "attention_heads": 4, "ffn_dim": 2 * width}
        both = {f"{name}_{key}": value for name in ("encoder", "decoder") for key, value in half.items()}
        return sizes | both | {"d_model": width}
    if family == "distilbert":
        return sizes | {"dim": width, "n_layers": 2, "n_heads": 4, "hidden_dim": 2 * width}
    sizes |= {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 2 * width}
    if family in LLAMAS:
        # Grouped queries; tied tables in one family, and heads wider than their share in another.
        sizes |= {"num_key_value_heads": 2, "tie_word_embeddings": family == "llama"}
        sizes |= {"head_dim": width // 2} if family == "qwen3" else {}
    if family == "modernbert":
        sizes |= {"num_hidden_layers": 3, "local_attention": 4, "cls_token_id": 2, "sep_token_id": 3}
    if family == "electra":
        sizes["embedding_size"] = width // 2
    if family.startswith("deberta"):
        sizes |= {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False}
    return sizes


_BERT_ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
_ROBERTA_ROLES = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_T5_ROLES = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


def _framed(backend, roles, template):
    # The published GPT-2 marks its one control token as normalised.
    backend.add_special_tokens([AddedToken(token, normalized=token == "<|endoftext|>") for token in roles.values()])
    controls = [(token, backend.token_to_id(token)) for token in template.split() if token != "$A"]
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=controls)
    return backend, roles


def _words_and_characters():
    # Listed, since the WordPiece and Unigram trainers give another vocabulary on each run.
    return sorted({*(WORDS | EXTRA_WORDS), *(WORDS | EXTRA_WORDS).values()}), sorted(set("".join(TEXT)) - {" "})


def _wordpiece():
    words, characters = _words_and_characters()
    tokens = dict.fromkeys([*_BERT_ROLES.values(), *words, *characters, *(f"##{each}" for each in characters)])
    backend = Tokenizer(models.WordPiece({token: id_ for id_, token in enumerate(tokens)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    return _framed(backend, _BERT_ROLES, "[CLS] $A [SEP]")


def _unigram(roles, template):
    words, characters = _words_and_characters()
    pieces = [(token, 0.0) for token in roles.values()] + [(f"▁{word}", -3.0) for word in words]
    pieces += [(character, -8.0) for character in ["▁", *characters]]
    backend = Tokenizer(models.Unigram(pieces, unk_id=list(roles).index("unk_token")))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    return _framed(backend, roles, template)


def _byte_level(roles, template):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    controls, alphabet = list(dict.fromkeys(roles.values())), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        min_frequency=5, special_tokens=controls, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(TEXT, trainer)
    return _framed(backend, roles, template)


def _nllb():
    backend, roles = _unigram(_ROBERTA_ROLES, "$A </s>")
    backend.add_special_tokens(["arb_Arab", "deu_Latn", "eng_Latn", "kor_Hang", "zho_Hans", "zho_Hant"])
    return _framed(backend, roles, "$A </s> eng_Latn")


def _mbart(family):
    from transformers.models.mbart import tokenization_mbart as first
    from transformers.models.mbart50 import tokenization_mbart50 as second

    module, kind = (first, first.MBartTokenizer) if family == "mbart" else (second, second.MBart50Tokenizer)
    pieces = json.loads(_unigram(_ROBERTA_ROLES, "$A")[0].to_str())["model"]["vocab"]
    return kind(vocab=[*map(tuple, pieces), *((token, 0.0) for token in (*module.FAIRSEQ_LANGUAGE_CODES, "<mask>"))])


def _write_vocabulary(path, tokens):
    path.write_text(json.dumps({token: id_ for id_, token in enumerate(dict.fromkeys(tokens))}), encoding="utf-8")
    return str(path)


def _marian(folder):
    from transformers import MarianTokenizer

    source, target = folder / "source.spm", folder / "target.spm"
    pieces = sorted(train_sentencepiece(source, KOREAN) + train_sentencepiece(target, ENGLISH))
    vocabulary = _write_vocabulary(folder / "vocab.json", ["</s>", "<unk>", *pieces, "<pad>"])
    return MarianTokenizer(str(source), str(target), vocabulary)


def _m2m100(folder):
    from transformers import M2M100Tokenizer

    model = folder / "sentencepiece.bpe.model"
    pieces = sorted(train_sentencepiece(model, TEXT, "bpe"))
    return M2M100Tokenizer(_write_vocabulary(folder / "vocab.json", [*_ROBERTA_ROLES.values(), *pieces]), str(model))


_BACKENDS = {
    "bert": _wordpiece,
    "distilbert": _wordpiece,
    "electra": _wordpiece,
    "deberta": lambda: _byte_level(_BERT_ROLES, "[CLS] $A [SEP]"),
    "deberta-v2": lambda: _unigram(_BERT_ROLES, "[CLS] $A [SEP]"),
    "roberta": lambda: _byte_level(_ROBERTA_ROLES, "<s> $A </s>"),
    "bart": lambda: _byte_level(_ROBERTA_ROLES, "<s> $A </s>"),
    "xlm-roberta": lambda: _unigram(_ROBERTA_ROLES, "<s> $A </s>"),
    "gpt2": lambda: _byte_level({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"}, "$A"),
    "t5": lambda: _unigram(_T5_ROLES, "$A </s>"),
    "mt5": lambda: _unigram(_T5_ROLES, "$A </s>"),
    "pegasus": lambda: _unigram(_T5_ROLES, "$A </s>"),
    **dict.fromkeys(LLAMAS, lambda: _byte_level({"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}, "$A")),
    "modernbert": lambda: _byte_level(_BERT_ROLES, "[CLS] $A [SEP]"),
    "nllb": _nllb,
    "nllb-moe": _nllb,
}
