"""Templates to self-contained HTML files."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jinja2

from graftmt.store.files import write_text
from graftmt.store.outputs import Inputs, output_file
from graftmt.text.flags import REASONS

# A command's page is told from any other file by what `base.html` puts before the title, and by the title's start.
_BEFORE_TITLE = """style-src 'unsafe-inline'; img-src data:">\n<link rel="icon" href="data:,">\n<title>"""
_TITLES = {"evaluation.html": "Evaluation on ", "corpus.html": "Corpus report"}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("graftmt.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["reasons"] = REASONS
_TEMPLATES.filters["number"] = lambda value, digits=0: f"{value:,.{digits}f}"


def render_page(template_name: str, path: Path, /, **context: Any) -> None:
    """Write a template that extends `base.html`. Every value is escaped, except the plots' own markup."""
    write_text(path, _TEMPLATES.get_template(template_name).render(context))


def output_page(template_name: str, path: Path, overwrite: bool, inputs: Inputs = ()) -> AbstractContextManager[Path]:
    """As `output_file`, for a report. It may replace only a page that was made from the same template."""

    def is_earlier_page(page: Path) -> bool:
        if not page.is_file():
            return False
        with page.open("rb") as file:
            return (_BEFORE_TITLE + _TITLES[template_name]).encode() in file.read(1024)

    return output_file(path, overwrite, inputs, is_earlier_output=is_earlier_page)
