"""What a user uploads: `final/` or an export, with its card."""

import os
import re
import stat

import pytest
from huggingface_hub import ModelCard

import graftmt
from graftmt.cli.main import main
from tests.support.jobs import read, train_here
from tests.support.tiny import tiny_decoder, tiny_seq2seq
from tests.support.toy import toy_pairs, write_csv

SOURCE = toy_pairs(1, seed=3)[0][0]


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5", "m2m_100"])
def test_each_card_runs_and_tells_nothing_private(toy_command, toy_csv, run_folder, tmp_path, capsys, family):
    if family in ("t5", "m2m_100"):
        part = tiny_seq2seq(tmp_path / "part", family)
        settings = {"model__checkpoint": part, "model__encoder": None, "model__decoder": None}
    else:
        settings = {"model__decoder": (part := tiny_decoder(tmp_path / "part", family))}
    (part / "README.md").write_text("---\nlicense: <b>own|terms</b>\n---\n")
    glossary = write_csv(tmp_path / "terms.csv", [("용어", "term")])
    assert train_here(toy_command(**settings, data__glossary=glossary, generate__num_beams=1, max_steps=4)) == 0
    assert main(["export", str(run_folder), f"--output={tmp_path / 'export'}"]) == 0

    bleu = read(run_folder)["scores"]["validation"]["bleu"]
    for folder in (run_folder / "final", tmp_path / "export"):
        card = ModelCard.load(folder / "README.md")
        assert card.data.language == ["ko", "en"] and "# Korean to English translator" in card.text
        assert r"| part | \<b\>own\|terms\</b\> |" in card.text and "includes a glossary" in card.text
        assert rf"| validation | bleu | {bleu:.2f} | nrefs:1\|" in card.text
        capsys.readouterr()
        for code in re.findall(r"```python\n(.*?)```", card.text, re.DOTALL):
            exec(code.replace('"MODEL', f'"{folder}').replace("TEXT", SOURCE), {})
        wanted = [graftmt.Translator.load(folder, raw=raw).translate([SOURCE])[0] for raw in (False, True)]
        assert capsys.readouterr().out.split() == " ".join(wanted).split()

        private = [str(tmp_path.parent), *toy_csv.read_text("utf-8").replace(",", "\n").splitlines()]
        usual = stat.S_IMODE(glossary.stat().st_mode)
        for file in (file for file in folder.rglob("*") if file.is_file()):
            assert stat.S_IMODE(file.stat().st_mode) == usual or os.name == "nt", file
            content = file.read_bytes()
            assert not [text for text in private if (" " in text or "/" in text) and text.encode() in content], file


def test_training_on_renews_the_card_unless_its_user_has_edited_it(toy_command, run_folder):
    card, texts = run_folder / "final/README.md", []
    for steps in (4, 12):
        assert train_here(toy_command(max_steps=steps)) == 0
        texts.append(card.read_text())
    assert texts[0] != texts[1]
    card.write_text(edited := f"{texts[1]}Our own notes.")
    for more in (toy_command(max_steps=16), [*toy_command(max_steps=4), "--overwrite"]):
        assert train_here(more) == 0
        assert card.read_text() == edited
