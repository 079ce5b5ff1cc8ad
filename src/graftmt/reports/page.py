"""Templates to self-contained HTML files."""

from pathlib import Path
from typing import Any

import jinja2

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
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(_TEMPLATES.get_template(template_name).render(context), encoding="utf-8")
    partial.replace(path)
