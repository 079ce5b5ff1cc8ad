"""Templates to self-contained HTML files."""

from pathlib import Path
from typing import Any

import jinja2

from graftmt.files import write_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("graftmt.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = lambda value, digits=0: f"{value:,.{digits}f}"


def render_page(template_name: str, path: Path, /, **context: Any) -> None:
    """Write a template that extends `base.html`. Every value is escaped, except the plots' own markup."""
    write_text(path, _TEMPLATES.get_template(template_name).render(context))
