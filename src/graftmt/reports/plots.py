"""Plots as inline SVG. The browser draws their text, so it can be in any script."""

import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c6d31")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "graftmt",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e9ed",
    "xtick.color": "#56606b",
    "ytick.color": "#56606b",
}
_MAX_MARKED_POINTS = 40


@matplotlib.rc_context(_STYLE)
def line_plot(series: Mapping[str, tuple[Sequence[Any], Sequence[float]]], x_label: str, y_label: str) -> Markup:
    """One line for each label, through its (x values, y values). The x values are whole numbers or categories."""
    axes = _axes(x_label, y_label)
    for (x, y), color in zip(series.values(), cycle(COLORS)):
        axes.plot(x, y, color=color, marker="o" if len(x) <= _MAX_MARKED_POINTS else "", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    # A lone point has no range of its own to scale the axes to.
    if all(len(x) == 1 for x, _ in series.values()):
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
    return _figure(axes, series)


@matplotlib.rc_context(_STYLE)
def bar_plot(categories: Sequence[str], series: Mapping[str, Sequence[float]], x_label: str, y_label: str) -> Markup:
    """A group of bars for each category, with one bar for each label."""
    axes = _axes(x_label, y_label)
    centres, width = np.arange(len(categories)), 0.8 / len(series)
    for index, (values, color) in enumerate(zip(series.values(), cycle(COLORS))):
        axes.bar(centres - 0.4 + (index + 0.5) * width, values, width, color=color)
    axes.set_xticks(centres, categories)
    axes.set_ylim(bottom=0)
    return _figure(axes, series)


def _axes(x_label: str, y_label: str) -> Axes:
    return Figure(figsize=(5.6, 3.2), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _figure(axes: Axes, labels: Iterable[str]) -> Markup:
    svg = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = axes.get_figure(root=True)
        assert figure is not None
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # The legend is HTML, where long names wrap.
    key = Markup('<span><i class="swatch" style="background:{}"></i>{}</span>')
    keys = [key.format(color, label) for label, color in zip(labels, cycle(COLORS))]
    return Markup('<figure role="group" aria-label="{} by {}">{}<figcaption>{}</figcaption></figure>').format(
        axes.get_ylabel(),
        axes.get_xlabel(),
        Markup(svg.getvalue()[svg.getvalue().index("<svg") :]),
        Markup(" ").join(keys if len(keys) > 1 else []),
    )
