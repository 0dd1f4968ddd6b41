"""What a person sees while a simulation runs, from the command, the Python call or a container."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from ..proto.cleaning import Cleaning
from ..proto.config import Config
from ..proto.errors import BractError, listed, printable
from ..report.folder import REPORT
from ..report.summary import RoundSummary, Summary, figure, grouped

_DEEDS = {
    "tamper": "tampers with its data, raising its training targets by 30%",
    "sign-flip": "flips its updates' sign",
}
_MOST_COLUMNS = 16


class Progress:
    def __init__(self, config: Config, *, quiet: bool = False) -> None:
        self._config = config
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._many = len(config.sites) > _MOST_COLUMNS
        columns = ("counted", "least", "median", "most") if self._many else config.sites
        self._widths = {name: max(len(name), 6) for name in columns}

    def start(self, folder: Path | None = None) -> None:
        config, say = self._config, self._console.print
        secrecy = "encrypted (CKKS)" if config.encryption == "ckks" else "NOT encrypted"
        say(f"Starting task {config.task.name} with strategy {config.strategy.name}, updates {secrecy}.")
        if folder:
            say(f"While it runs, {folder / REPORT} follows it.", style="dim")
        if (step := config.task.options.get("resample", "1h")) != "1h":
            say(f"Each series is averaged over steps of {step}.")
        for key in ("features", "categories", "classes"):  # a simulation may have found them itself
            if isinstance(found := config.task.options.get(key), list | dict) and found:
                label = key.title() if all(isinstance(each, str) for each in found) else "Cuts"
                say(f"{label}: {listed((printable(f'{each!s:.40}') for each in found), 20)}.")
        for name, site in config.sites.items():
            if site.attack:
                deed = _DEEDS.get(site.attack, f"attacks with {Path(site.attack).name}")
                say(f"Site {name} {deed}. The others are not told.", style="yellow")
            if site.slowdown > 1:
                say(f"Site {name} is {site.slowdown:g} times slower.")

    def _heading(self) -> None:
        config, say = self._config, self._console.print
        weights = "how many have a weight, and how much" if self._many else "each site's weight"
        say(f"\nEach round: the sites' median validation error, and {weights}.", style="dim")
        say(
            "  ".join([f"{'round':>7}", f"{'error':>7}", *(f"{n:>{w}}" for n, w in self._widths.items())]),
            style="bold",
        )
        self._row("start", None, dict.fromkeys(config.sites, 1 / len(config.sites)))

    def round(self, round: RoundSummary, cleanings: Callable[[], Mapping[str, Cleaning]]) -> None:
        if round.round == 1:
            for sites, deeds in grouped(cleanings()):
                self._console.print(f"Cleaning at {sites}: {deeds}.")
            self._heading()
        shares = {site: share for site, share in round.weights.items() if site not in round.absent}
        self._row(f"{round.round}/{self._config.rounds}", round.error, shares)
        if round.reason:
            self._console.print(f"{'':9}{round.verdict}: {round.reason}", style="yellow")
        for site, note in round.notes.items():
            self._console.print(f"{'':9}{site}: {note}", style="yellow")

    def end(self, summary: Summary, folder: Path) -> None:
        metrics = list(dict.fromkeys(name for site in summary.sites.values() for name in site.metrics))
        table = _table("site", ("weight", *metrics))
        for name, site in summary.sites.items():
            figures = (figure(site.metrics[metric]) if metric in site.metrics else "-" for metric in metrics)
            table.add_row(f"{name} ({site.attack})" if site.attack else name, f"{site.weight:.1%}", *figures)
        self._console.width = 1000  # a table is never squeezed
        self._console.print(table)
        if baselines := summary.baselines:
            table = _table(baselines.metric, baselines.headings)
            for name, values in baselines.rows(summary.metrics).items():
                table.add_row(name, *map(figure, values))
            self._console.print(table, baselines.verdict(summary.metrics))
        if summary.gate:
            self._console.print(summary.gate_verdict, style=None if summary.gate.passed else "yellow")
        self._console.print(
            f"It took {summary.seconds:.0f} s, with {summary.bytes_up / 1e6:.1f} MB up and "
            f"{summary.bytes_down / 1e6:.1f} MB down. The ledger passed its audit.\nReport: {folder / REPORT}"
        )

    def baselines(self, folder: Path) -> None:
        self._console.print(f"\nThe run is in {folder}. Now training on the pooled data, and at each site alone.")

    def interrupted(self, summary: Summary, folder: Path) -> None:
        self._console.print(
            f"\nInterrupted after round {summary.rounds}. The ledger and report so far are in {folder}."
        )

    def _row(self, label: str, error: float | None, weights: dict[str, float]) -> None:
        cells = {name: f"{weight:.1%}" for name, weight in weights.items()}
        if self._many:
            given = sorted(filter(None, weights.values()))
            spread = (f"{given[place]:.2%}" for place in (0, len(given) // 2, -1) if given)
            cells = dict(zip(self._widths, (str(len(given)), *spread), strict=False))
        shares = (cells.get(name, "-").rjust(width) for name, width in self._widths.items())
        self._console.print("  ".join([f"{label:>7}", f"{'-':>7}" if error is None else f"{error:>7.4f}", *shares]))


def _table(first: str, headings: Iterable[str]) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def stalled(rounds: list[RoundSummary], folder: Path) -> BractError:
    """Why a run stopped early."""
    remedy = (
        "Give the sites more data, lower task.learning_rate, or raise veto_tolerance."
        if rounds[-1].verdict == "vetoed"
        else f"Check task.learning_rate and the data of {', '.join(rounds[-1].notes) or 'the sites'}, add sites, "
        "or lower min_contributors."
    )
    trained = any(round.verdict == "accepted" for round in rounds)
    return BractError(
        f"The run stopped after round {len(rounds)}, since its rounds kept being {rounds[-1].verdict}: "
        f"{rounds[-1].reason}.",
        f"{remedy} {folder} holds the {'last accepted' if trained else 'untrained'} model, which the figures are for.",
    )
