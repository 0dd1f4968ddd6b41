"""The report's charts, as SVG to put inside the page."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..proto.preview import Preview
from .summary import RoundSummary
from .timeline import Spell

_MOST_NAMED = 10
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a "$" in a column's name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 10,
}


@mpl.rc_context(_STYLE)
def error_chart(rounds: list[RoundSummary], sites: list[str]) -> str:
    axes = _axes(height=3)
    numbers = [round.round for round in rounds]
    for site in sites if len(sites) <= _MOST_NAMED else []:
        axes.plot(numbers, [round.errors.get(site, np.nan) for round in rounds], marker=".", linewidth=1, label=site)
    medians = [np.nan if round.error is None else round.error for round in rounds]
    axes.plot(numbers, medians, color="black", marker=".", linewidth=2, label="median")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel="round", ylabel="validation error")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _svg(axes)


@mpl.rc_context(_STYLE)
def weight_chart(rounds: list[RoundSummary], sites: list[str]) -> str:
    axes = _axes(height=1 + 0.25 * len(sites))
    shares = np.array([[round.weights.get(site, 0) for round in rounds] for site in sites])
    image = axes.imshow(
        shares,
        cmap="Greens",
        vmin=0,
        vmax=min(1, max(shares.max(), 2 / len(sites))),
        aspect="auto",
        interpolation="nearest",
        extent=(0.5, len(rounds) + 0.5, len(sites) - 0.5, -0.5),
    )
    axes.set_yticks(range(len(sites)), sites)
    axes.set(xlabel="round")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.figure.colorbar(image, format=PercentFormatter(1, decimals=0), label="share of the sum", aspect=10)
    return _svg(axes)


@mpl.rc_context(_STYLE)
def timeline_chart(spells: list[Spell], sites: list[str]) -> str:
    axes, rows = _axes(height=1.2 + 0.3 * len(sites)), {site: row for row, site in enumerate(sites)}
    bars = {
        ("waited", "#d5dad7"): [[(each.trained, rows[each.site]), (each.closed, rows[each.site])] for each in spells],
        ("trained", "#1a8f4a"): [[(each.began, rows[each.site]), (each.trained, rows[each.site])] for each in spells],
    }
    for (label, colour), lines in bars.items():
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=10, label=label))
    for fate, marker, colour in (("spoke", "|", "black"), ("refused", "x", "#a23b12")):
        if marks := [(each.closed, rows[each.site]) for each in spells if each.fate == fate]:
            axes.plot(*np.transpose(marks), marker, color=colour, markersize=14, label=fate)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_yticks(range(len(sites)), sites)
    axes.set(xlabel="seconds", xlim=(0, None), ylim=(len(sites) - 0.5, -0.5))
    return _svg(axes)


@mpl.rc_context(_STYLE)
def preview_chart(preview: Preview) -> str:
    axes = _axes(height=1.9)
    times = date2num(preview.times)  # type: ignore[no-untyped-call]
    axes.plot(times, preview.actual, color="#555", linewidth=1, label="actual")
    axes.plot(times, preview.predicted, color="#1a8f4a", linewidth=1.3, label="forecast")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(ylabel=preview.label[:24])
    axes.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _svg(axes)


@mpl.rc_context(_STYLE)
def tree_chart(describe: Callable[[int], tuple[str, list[int]]], depth: int = 4) -> str:
    """A tree's first levels. `describe` gives a node's words, and its children for no and for yes."""
    axes, nodes = _axes(height=4.5), [(0, 0.5, 0)]
    while nodes:
        node, place, level = nodes.pop()
        words, children = describe(node)
        box = {"boxstyle": "round", "facecolor": "white" if children else "#d7efe0", "edgecolor": "#5b6660"}
        axes.text(place, -level, words, ha="center", va="center", fontsize=7, bbox=box)
        for child, side, answer in zip(children * (level < depth - 1), (-1, 1), ("no", "yes"), strict=False):
            nodes.append((child, below := place + side / 2 ** (level + 2), level + 1))
            axes.plot([place, below], [-level, -level - 1], color="#5b6660", linewidth=0.8)
            axes.text((place + below) / 2, -level - 0.5, answer, ha="center", fontsize=7, backgroundcolor="white")
    axes.set(xlim=(0, 1), ylim=(0.5 - depth, 0.5))
    axes.set_axis_off()
    return _svg(axes)


def _axes(*, height: float) -> Axes:
    return Figure(figsize=(9, height), layout="constrained").add_subplot()


def _svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, SVG needs neither a prologue nor namespaces.
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", text.getvalue()[text.getvalue().index("<svg") :], count=2)
