"""Real documents through real models. What holds here holds by construction, so tiny models serve."""

import csv
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import graftmt
from graftmt import Translator
from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.text.numbers import find_numbers
from tests.support.tiny import tiny_encoder, tiny_seq2seq
from tests.support.toy import WORDS

CASES = Path(__file__).with_name("cases")
SHORT = load_config(None, {"generate.max_new_tokens": 12, "generate.num_beams": 2})
SPAN = re.compile(r"%\d\$s|%[sd]|\{+\w+\}+|<[^>]+>|https://\S+|\w+@[a-z.]+[a-z]|[😀🎂🎉]", re.ASCII)


def lines_of(name):
    return (CASES / name).read_text("utf-8").splitlines()


@pytest.fixture
def translate(toy_checkpoint, capsys):
    def run(name, *options):
        assert main(["translate", str(toy_checkpoint), "--input", str(CASES / name), *options]) == 0
        printed = capsys.readouterr()
        run.log = printed.err
        return printed.out.splitlines()

    return run


def test_each_sentence_of_a_line_translates_as_it_does_alone(translate, toy_checkpoint):
    translator = Translator.load(toy_checkpoint)
    alone = [" ".join(translator.translate(re.split(r"(?<=\.) ", line))) for line in lines_of("sentences.ko")]
    assert translate("sentences.ko") == alone


def test_a_line_with_no_words_is_unchanged(translate):
    assert translate("no-words.ko") == lines_of("no-words.ko")
    assert "Check" not in translate.log


def test_each_placeholder_is_kept_once_and_what_was_put_back_is_flagged(translate):
    found = list(map(json.loads, translate("placeholders.ko", "--json")))
    for source, line in zip(lines_of("placeholders.ko"), found, strict=True):
        assert sorted(SPAN.findall(line["text"])) == sorted(SPAN.findall(source))
        assert 0 <= line["confidence"] <= 1 and line.keys() == {"text", "confidence", "flags"}
        ElementTree.fromstring(f"<p>{line['text']}</p>")
    assert ["span" in line["flags"] for line in found] == [True] * 9 + [False] * 2
    assert "Check lines 1, 2, 3, 4, 5, 6, 7, 8, 9: the model lost a placeholder" in translate.log


def test_numbers_keep_their_value(translate):
    for source, line in zip(lines_of("numbers.ko"), translate("numbers.ko"), strict=True):
        values = [sorted(number.value for number in find_numbers(text, "en")) for text in (source, line)]
        assert values[0] == values[1]


def test_quotes_and_list_marks_are_kept(translate):
    shapes = [r'"\w.*"', r"“\w.*”", r'[^"]*"[^"]+"[^"]*', r".*“.+”.*", r"\(\w.*\)", r"- \w.*", r"1\. \w.*", r"# \w.*"]
    assert all(re.fullmatch(shape, line) for shape, line in zip(shapes, translate("quotes.ko"), strict=True))


def test_indents_and_tabs_are_kept_and_invisible_characters_change_nothing(translate, toy_checkpoint):
    plain, *others, wide, cells = translate("whitespace.ko")
    assert others == [f"    {plain}", f"\t{plain}", f"{plain}  ", plain]
    assert wide.startswith("\u3000")
    assert cells.split("\t") == Translator.load(toy_checkpoint).translate(["물", "사과", "학교"])


def test_english_is_unchanged_and_acronyms_are_kept(translate):
    *english, usb, nasa, japanese = map(json.loads, translate("already-english.ko", "--json"))
    assert english == [{"text": line, "confidence": None, "flags": []} for line in lines_of("already-english.ko")[:6]]
    assert "USB" in usb["text"] and "NASA" in nasa["text"] and "language" in japanese["flags"]


def test_subtitles_come_back_as_the_same_file(translate):
    for source, line in zip(lines_of("talk.ko.srt"), translate("talk.ko.srt"), strict=True):
        assert line.isascii() and (line == source if source.isascii() else line.strip())


def test_markdown_comes_back_as_the_same_file(translate, toy_checkpoint):
    def structure(lines):
        return re.findall(r"<pre>.*?</pre>|<[^>]+>", MarkdownIt().enable("table").render("\n".join(lines)), re.DOTALL)

    found = translate("article.md")
    assert structure(found) == structure(lines_of("article.md")) and "".join(found).isascii()
    document = (CASES / "article.md").read_text("utf-8").replace("\n", "\r\n")
    assert Translator.load(toy_checkpoint).translate_document(document, "markdown").splitlines() == found


def test_an_adapted_model_keeps_placeholders_and_the_terms_that_were_saved_with_it(
    random_checkpoint, tiny_parts, run_folder, tmp_path
):
    # This encoder reads bytes, and so any Korean.
    start = random_checkpoint(encoder=tiny_encoder(tmp_path / "encoder", "roberta"), decoder=tiny_parts.decoder)
    data = {"train": CASES / "product-train.csv", "glossary": CASES / "glossary.csv", "validation_pairs": 4}
    settings = {"model.checkpoint": start, "data": data, "train.output_dir": run_folder, "train.max_steps": 2}
    graftmt.train("ko2en-domain.yaml", settings | {"wandb.mode": "disabled", "generate.max_new_tokens": 12})
    assert main(["export", str(run_folder), "--output", str(tmp_path / "export")]) == 0
    terms = dict(csv.reader(lines_of("glossary.csv")[1:]))
    sources = [row["ko"] for row in csv.DictReader(lines_of("product-test.csv"))]
    for model in (run_folder, tmp_path / "export"):
        for source, line in zip(sources, Translator.load(model).translate(sources), strict=True):
            assert sorted(SPAN.findall(line)) == sorted(SPAN.findall(source))
            assert all(target.lower() in line.lower() for term, target in terms.items() if term in source)


def test_raw_is_the_models_own_output_and_is_flagged(translate):
    found = list(map(json.loads, translate("placeholders.ko", "--raw", "--json")))
    assert not any(SPAN.search(line["text"]) for line in found) and "span" in found[0]["flags"]


ATOMS = ["%s", "%1$d", "{name}", "{{n}}", "https://a.example/x?y=1", "me@a.example", "😀", "`a b`", "<img/>", "&amp;"]


def random_markup(rng, depth=0):
    parts = []
    for _ in range(rng.randint(1, 4)):
        if depth < 2 and rng.random() < 0.3:
            tag = rng.choice(["b", "i", "a"])
            parts.append(f"<{tag}>{random_markup(rng, depth + 1)}</{tag}>")
        else:
            parts.append(rng.choice([*ATOMS, *WORDS, *WORDS, "개.", "집?", "1987", '"새"']))
    return " ".join(parts)


@pytest.mark.parametrize("model", ["graft", "t5", "random"])
@pytest.mark.parametrize("engine", ["ctranslate2", "transformers"])
def test_spans_and_layout_survive_any_model(model, engine, toy_checkpoint, random_checkpoint, tiny_parts, tmp_path):
    parts = {"checkpoint": tiny_seq2seq(tmp_path / "t5", "t5")} if model == "t5" else tiny_parts._asdict()
    translator = Translator.load(
        toy_checkpoint if model == "graft" else random_checkpoint(**parts), SHORT, engine=engine
    )
    rng = random.Random(f"{model} {engine}")
    layouts = [(rng.choice(["", "  ", "\t- ", "> 2. "]), rng.choice(["", " ", "\t"])) for _ in range(40)]
    lines = [f"{before}{random_markup(rng)}{after}" for before, after in layouts]
    for (before, after), source, line in zip(layouts, lines, translator.translate(lines), strict=True):
        assert line.startswith(before) and line.endswith(after)
        spans = [*ATOMS, "<b>", "</b>", "<i>", "</i>", "<a>", "</a>"]
        assert [line.count(span) for span in spans] == [source.count(span) for span in spans], (source, line)
        ElementTree.fromstring("<p>{}</p>".format("".join(re.findall("</?[bia]>", line))))
