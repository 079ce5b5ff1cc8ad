import re
import runpy
from pathlib import Path

import pytest

from graftmt.cli.main import main
from graftmt.config.loading import SHIPPED_CONFIGS

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub("`.*?`", "", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_settings_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/settings_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/settings_reference.py"


def test_help_lists_the_recipes_and_the_common_settings(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    shown = capsys.readouterr().out
    assert all(re.search(rf"{file.name} +\w", shown) for file in SHIPPED_CONFIGS.glob("*.yaml"))
    assert re.search(r"--train.minutes +A budget", shown)
