import json
import shutil

import pytest

from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.dataset.prepare import prepare_corpus
from graftmt.tokenization.loading import load_tokenizers
from tests.support.browser import MARKUP, open_page
from tests.support.corpora import save
from tests.support.toy import toy_pairs

PAIRS = toy_pairs(200)
FAULTY = [("고양이 " * 40 + "개", "cat " * 40 + "dog"), PAIRS[0], ("", MARKUP), ("[bold]cat[/x]", "[bold]cat[/x]")]


@pytest.fixture
def settings(tmp_path, tiny_parts):
    """The halves have no weights, so loading any would fail."""
    for half, folder in tiny_parts._asdict().items():
        shutil.copytree(folder, tmp_path / half, ignore=shutil.ignore_patterns("*.safetensors"))
    return [
        f"--model.encoder={tmp_path / 'encoder'}",
        f"--model.decoder={tmp_path / 'decoder'}",
        f"--data.train={save(tmp_path / 'pairs.csv', PAIRS + FAULTY)}",
        f"--data.test={save(tmp_path / 'test.csv', [PAIRS[1], ('개 ሰ', 'dog ' * 40)])}",
        "--data.max_source_tokens=24",
        "--data.max_target_tokens=24",
        f"--train.output_dir={tmp_path / 'run'}",
    ]


def analyze(capsys, *arguments):
    assert main(["analyze", "--config", "ko2en.yaml", *arguments]) == 0
    return capsys.readouterr().out


def test_json_says_what_training_then_does(capsys, tmp_path, settings):
    analysis = json.loads(analyze(capsys, *settings, "--json"))
    config = load_config("ko2en.yaml", settings)
    tokenizers = load_tokenizers(config)
    assert analysis["counts"] == prepare_corpus(config.data, tokenizers).counts

    lengths = [len(ids) for ids in tokenizers.encode_sources([source for source, _ in PAIRS + FAULTY])]
    train, test = analysis["sets"]["train"], analysis["sets"]["test"]
    assert train["source"]["tokens"]["mean"] == pytest.approx(sum(lengths) / len(lengths))
    assert train["source"]["over_limit"] == [{"file": str(tmp_path / "pairs.csv"), "line": 202, "tokens": max(lengths)}]
    assert [place["line"] for place in test["target"]["over_limit"]] == [3]
    words = len(PAIRS[1][0].split()) + 2
    assert test["source"]["unknown_rate"] * test["source"]["tokens_per_word"] == pytest.approx(1 / words)
    assert train["target"]["unknown_rate"] == 0
    assert analysis["duplicates"] == {"pairs": 1, "sources": 1, "targets": 1}
    assert analysis["leakage"]["test"] == {"pairs": 2, "as_read": 1, "after_cleaning": 0}
    assert 0 <= analysis["padding"]["with_buckets"] <= analysis["padding"]["without_buckets"] < 1


def test_a_rule_that_is_off_still_shows_what_it_would_drop(capsys, settings):
    analysis = json.loads(analyze(capsys, *settings, "--data.clean.duplicates=false", "--json"))
    rule = analysis["rules"]["duplicates"]
    assert (rule["enabled"], rule["matches"], analysis["counts"]["dropped"]["duplicates"]) == (False, 1, 0)
    assert [example["line"] for example in rule["examples"]] == [203]


def test_an_unusable_corpus_is_reported_and_not_refused(capsys, tmp_path, settings):
    unreadable = save(tmp_path / "other.csv", [(f"ሰላም {'ሰ ' * (30 + n)}", f"cat {n}") for n in range(9)], ("am", "en"))
    overrides = ["--data.source_lang=am", f"--data.train={unreadable}", "--data.test=None"]
    analysis = json.loads(analyze(capsys, *settings, *overrides, "--json"))
    assert "source tokenizer" in analysis["warnings"][0]
    assert (analysis["counts"]["train"], analysis["padding"]) == (0, None)


def test_a_corpus_that_training_refuses_is_explained_by_the_command_that_it_names(capsys, tmp_path, settings):
    settings = [*settings, f"--data.train={save(tmp_path / 'long.csv', FAULTY[:1])}", "--data.validation_pairs=0"]
    assert main(["train", "--config=ko2en.yaml", *settings]) == 2
    assert "`graftmt analyze` shows examples" in capsys.readouterr().err
    assert "long.csv, line 2" in analyze(capsys, *settings)


def test_sentences_stay_text_in_the_terminal_and_in_a_browser(capsys, tmp_path, settings):
    printed = analyze(capsys, *settings)
    assert "[bold]cat[/x]" in printed and "pairs.csv, line 202" in printed
    with open_page(tmp_path / "run-corpus.html", width=400) as page:
        assert page.title() == "Corpus report"
        assert page.locator("#empty td[lang=en]").inner_text() == MARKUP
        assert [plot.bounding_box()["height"] > 100 for plot in page.locator("figure svg").all()] == [True, True]
        assert page.locator(".card").first.inner_text().split() == ["204", "pairs", "read"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_report_never_replaces_a_file_of_another_kind(capsys, tmp_path, settings):
    assert main(["analyze", "--config", "ko2en.yaml", *settings, "--report", str(tmp_path / "pairs.csv")]) == 2
    assert ".html" in capsys.readouterr().err


def test_a_users_page_is_never_replaced(capsys, tmp_path, settings):
    (page := tmp_path / "mine.html").write_text("mine")
    for flags in ([], ["--overwrite"]):
        assert main(["analyze", "--config", "ko2en.yaml", *settings, "--report", str(page), *flags]) == 2
        assert "Choose another name." in capsys.readouterr().err
    assert page.read_text() == "mine"


def test_the_default_page_takes_a_free_name_unless_asked_to_overwrite(capsys, tmp_path, settings):
    analyze(capsys, *settings)
    first = (tmp_path / "run-corpus.html").read_bytes()
    analyze(capsys, *settings, "--data.test=None")
    assert (tmp_path / "run-corpus.html").read_bytes() == first
    analyze(capsys, *settings, "--data.test=None", "--overwrite")
    assert (tmp_path / "run-corpus.html").read_bytes() != first
    assert sorted(page.name for page in tmp_path.glob("*.html")) == ["run-corpus-2.html", "run-corpus.html"]
