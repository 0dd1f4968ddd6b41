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
from matplotlib.dates import AutoDateLocator, DateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..proto.preview import Preview
from .summary import RoundSummary
from .timeline import Spell

_MOST_NAMED, _MOST_MARKED = 10, 40
_WIDTH = 5.6
"""In inches. With letters of this size, it can be read on a phone."""
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a "$" in a column's name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 11,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1,
}


@mpl.rc_context(_STYLE)
def error_chart(rounds: list[RoundSummary], sites: list[str]) -> str:
    axes = _axes(height=3.4)
    numbers, marker = [round.round for round in rounds], "." if len(rounds) <= _MOST_MARKED else ""
    if len(sites) <= _MOST_NAMED:
        for site in sites:
            errors = [round.errors.get(site, np.nan) for round in rounds]
            axes.plot(numbers, errors, marker=marker, linewidth=1, label=_short(site))
    else:
        ends = np.transpose([np.quantile([*round.errors.values()] or [np.nan], [0.1, 0.9]) for round in rounds])
        axes.fill_between(numbers, *ends, color="#d7efe0", label="8 in 10 sites")
    medians = [np.nan if round.error is None else round.error for round in rounds]
    axes.plot(numbers, medians, color="black", marker=marker, linewidth=4, alpha=0.4, zorder=1.5, label="median")
    _legend(axes)
    axes.set(xlabel="round", ylabel="validation error")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return _svg(axes)


@mpl.rc_context(_STYLE)
def weight_chart(rounds: list[RoundSummary], sites: list[str]) -> str:
    axes = _axes(height=max(3.4, 1.4 + 0.19 * len(sites)))
    shares = np.array([[round.weights.get(site, 0) for round in rounds] for site in sites])
    image = axes.imshow(
        shares,
        cmap="Greens",
        vmin=0,
        vmax=min(1, max(shares.max(), 2 / len(sites))),
        aspect="auto",
        interpolation="none",
        extent=(0.5, len(rounds) + 0.5, len(sites) - 0.5, -0.5),
    )
    axes.set_yticks(range(len(sites)), [*map(_short, sites)])
    axes.set(xlabel="round")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    percent = PercentFormatter(1, decimals=int(len(sites) > 20))
    axes.figure.colorbar(
        image, format=percent, ticks=MaxNLocator(4), label="share of the sum", location="top", aspect=40
    )
    return _svg(axes)


@mpl.rc_context(_STYLE)
def timeline_chart(spells: list[Spell], sites: list[str]) -> str:
    axes, rows = _axes(height=1.4 + 0.22 * len(sites)), {site: row for row, site in enumerate(sites)}
    bars = {
        ("waited", "#d5dad7"): [[(each.trained, rows[each.site]), (each.closed, rows[each.site])] for each in spells],
        ("trained", "#1a8f4a"): [[(each.began, rows[each.site]), (each.trained, rows[each.site])] for each in spells],
    }
    for (label, colour), lines in bars.items():
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=10, label=label))
    for fate, marker, colour in (("spoke", "|", "black"), ("refused", "x", "#a23b12")):
        if marks := [(each.closed, rows[each.site]) for each in spells if each.fate == fate]:
            axes.plot(*np.transpose(marks), marker, color=colour, markersize=14, label=fate)
    _legend(axes)
    axes.set_yticks(range(len(sites)), [*map(_short, sites)])
    axes.set(xlabel="seconds", xlim=(min(each.began for each in spells), None), ylim=(len(sites) - 0.5, -0.5))
    return _svg(axes)


@mpl.rc_context(_STYLE)
def preview_chart(preview: Preview) -> str:
    axes = _axes(height=2.3)
    times = date2num(preview.times)  # type: ignore[no-untyped-call]
    axes.plot(times, preview.actual, color="#555", linewidth=1, label="actual")
    axes.plot(times, preview.predicted, color="#1a8f4a", linewidth=1.3, label="forecast")
    _legend(axes)
    axes.set(ylabel=preview.label[:24])
    axes.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=6))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(DateFormatter("%d %b" if times[-1] - times[0] > 4 else "%d %b\n%H:%M"))  # type: ignore[no-untyped-call]
    return _svg(axes)


@mpl.rc_context(_STYLE)
def tree_chart(describe: Callable[[int], tuple[str, list[int]]], depth: int = 4) -> str:
    """A tree's first levels. `describe` gives a node's words, and its children for no and for yes."""
    axes, nodes = _axes(height=4.5, width=9), [(0, 0.5, 0)]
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


def _axes(*, height: float, width: float = _WIDTH) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def _legend(axes: Axes) -> None:
    longest = max(map(len, axes.get_legend_handles_labels()[1]))
    axes.figure.legend(loc="outside upper center", ncols=54 // (longest + 4))


def _short(site: str) -> str:
    return site if len(site) <= 18 else f"{site[:10]}…{site[-7:]}"


def _svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, SVG needs neither a prologue nor namespaces.
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", text.getvalue()[text.getvalue().index("<svg") :], count=2)
