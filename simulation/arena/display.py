"""The arena's results as tables and as a plot."""

import io
import statistics
import warnings

from rich import box
from rich.console import Console
from rich.table import Table

from .results import NO_ATTACK, Mean, Results


def print_tables(results: Results, console: Console) -> None:
    means = {(mean.attackers, mean.attack, mean.strategy): mean for mean in results.means}
    worst = {(mean.attackers, mean.strategy): mean for mean in results.worst}
    names = results.strategies
    for count in results.counts or [0]:
        table = Table("attack", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for name in names:
            table.add_column(name, justify="right", no_wrap=True)
        for attackers, attack in dict.fromkeys(key[:2] for key in means if key[0] in (0, count)):
            table.add_row(attack, *(_cell(means[attackers, attack, name]) for name in names))
        if count:
            table.add_row("worst case", *(f"{worst[count, name].loss:z.1f}" for name in names), style="bold")
        alone = statistics.fmean(each.score for each in results.alone if each.attackers == count)
        console.print(
            f"\n{count} attacking: {results.unit} than the honest sites alone ({results.metric} {alone:.4g})",
            style="bold",
        )
        console.print(table)
    console.print(f"\nRow {NO_ATTACK!r} has no attacker, and compares with fedavg on all sites.")
    for attack, why in {cell.attack: cell.left_out for cell in results.cells if cell.left_out}.items():
        console.print(f"Under {attack}, a site was left out before any strategy saw it: {why}.", style="yellow")
    if any(mean.success is not None for mean in results.means):
        console.print("In brackets: how often a backdoor works, or a forecast lies 5% above that of row 'none'.")


def plot(results: Results) -> bytes:
    """A PNG with a panel for each number of attackers."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    counts, means = results.counts or [0], results.means
    attacks = list(dict.fromkeys(mean.attack for mean in means))
    losses = [mean.loss for mean in means]
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(3 + 4.5 * len(counts), 1.8 + 0.32 * len(attacks)), layout="constrained")
        panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
        for count, axes in zip(counts, panels, strict=True):
            for index, name in enumerate(results.strategies):
                own = [mean for mean in means if mean.strategy == name and mean.attackers in (0, count)]
                rows = [
                    attacks.index(mean.attack) + 0.6 * ((index + 0.5) / len(results.strategies) - 0.5) for mean in own
                ]
                axes.plot([mean.loss for mean in own], rows, "osD^vP*X"[index % 8], markersize=5, label=name)
            axes.axvline(0, color="#888", linewidth=0.8)
            axes.set_xscale("symlog", linthresh=2)
            axes.set_xlim(min(-0.5, 1.5 * min(losses)), max(2, 1.5 * max(losses)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set(
                title=f"{count} attacking", xlabel=f"{results.unit} than the honest sites alone\n(logarithmic beyond 2)"
            )
            axes.set_yticks(range(len(attacks)), attacks)
            axes.set_yticks([row + 0.5 for row in range(len(attacks))], minor=True)
            axes.grid(axis="y", which="minor", color="#e4e4e4")
            axes.tick_params(axis="y", which="both", length=0)
        panels[0].set_ylim(len(attacks) - 0.5, -0.5)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
        figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return image.getvalue()


def _cell(mean: Mean) -> str:
    return f"{mean.loss:z.1f}" if mean.success is None else f"({mean.success:.0f}%) {mean.loss:z.1f}"
