"""`simulate`: a federation as separate processes on this machine, over the same sockets as a real one."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..ledger.store import Store
from ..proto import ports
from ..proto.claim import claimed
from ..proto.config import LEDGER, SERVER, Config
from ..proto.errors import BractError
from ..proto.plugins import PluginFault
from ..proto.ports import check_pair, reserve
from ..report.folder import ROUNDS
from ..report.live import to_file
from ..report.summary import RoundSummary, Summary
from ..strategies import check_strategy
from ..tasks.forecast.options import ForecastOptions
from .baselines import run_baselines
from .collector import Collector
from .engines import fitted, own_host
from .progress import Progress, stalled
from .rivals import RIVALS
from .roles import Stage
from .source import is_bare, read_source
from .survey import surveyed
from .workspace import Workspace

DEMO = Path(__file__).parent / "demo" / "federation.toml"


@dataclass(frozen=True)
class Run:
    folder: Path
    summary: Summary
    rounds: list[RoundSummary]


def simulate(
    config: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    baselines: bool | None = None,
    engine: str = "local",
    cluster: str | None = None,
    port: int | None = None,
    quiet: bool = False,
    on_round: Callable[[RoundSummary], None] | None = None,
) -> Run:
    """Run the federation in the file `config`, or the demo, and leave its run folder at `out`.

    `config` may also be a folder with each site's data, and then `baselines` is on by default.

    `settings` change the configuration by dotted keys, such as `{"task.horizon": "6h"}`. `baselines` adds a run on
    the pooled data and one at each site alone. With `engine="ray"` the sites run on Flower's simulation engine, here
    or in the Ray `cluster` at that address. The server listens on `port` and the ledger on the next; by default, on
    any that are free.

    Raises `BractError` for bad input, and if the run stops early; the folder then holds the
    rounds so far. A run that a plug-in has stopped goes on when it is given the same `out` again.
    """
    path = Path(config or DEMO)
    federation, home = read_source(path, settings or {})
    home, baselines = home if config else Path.cwd(), is_bare(path) if baselines is None else baselines
    if federation.market:
        raise BractError("The configuration has a table [market].", "Run `bract market simulate`, or remove it.")
    if (name := federation.strategy.name) in RIVALS:
        raise BractError(f"{name!r} is one of the arena's rivals.", f"Run `bract arena --strategy {name}`.")
    check_strategy(federation.terms, home)
    federation = surveyed(fitted(federation, home, engine, cluster), home)
    progress = Progress(federation, quiet=quiet)
    with (
        _staged(federation, home, out, port, engine, cluster) as (folder, workspace),
        closing(Store(workspace.folder(LEDGER), writable=True)) as ledger,
    ):
        collector = Collector(federation, home, ledger, workspace.folder)
        progress.start(folder)
        try:
            with _launched(workspace, len(federation.sites)) as running:
                alive = True
                while alive:
                    alive = running()
                    for round in collector.poll():
                        progress.round(round, collector.cleanings)
                        if on_round:
                            on_round(round)
                    collector.redraw(to_file(folder))
        finally:
            summary = collector.collect(folder) if collector.rounds else None
            if summary and summary.status == "unfinished":
                progress.interrupted(summary, folder)
        for party in (LEDGER, SERVER, *federation.sites):
            if failure := workspace.failure(party):
                raise _for_site(failure, party)
        if baselines and summary and summary.status == "finished":
            progress.baselines(folder)
            summary = collector.collect(folder, run_baselines(federation, home))
    if not summary or summary.status == "unfinished":
        raise BractError("The simulation's launcher ended before the run did.", "See above for why.")
    progress.end(summary, folder)
    if summary.status == "stopped":
        raise stalled(collector.rounds, folder)
    return Run(folder, summary, collector.rounds)


def _for_site(failure: BractError, site: str) -> BractError:
    """Where an option for reading would mend it, the other sites' files may not want that option."""
    if (option := re.search(r"\btask\.(\w+)", failure.remedy)) and option[1] in ForecastOptions.reading:
        return BractError(failure.cause, f"{failure.remedy} For this site alone, that is sites.{site}.{option[1]}.")
    return failure


@contextmanager
def _staged(
    federation: Config,
    home: Path,
    out: str | os.PathLike[str] | None,
    port: int | None,
    engine: str,
    cluster: str | None,
) -> Iterator[tuple[Path, Workspace]]:
    """The run folder and the private one, which goes with the run unless a plug-in has stopped that."""
    resumed = None
    with ExitStack() as stack:
        if out and (resumed := Workspace.left_for(Path(out))):
            folder, workspace = Path(out), resumed
            stage = workspace.stage()
            if (stage.config, stage.engine, stage.cluster) != (federation, engine, cluster):
                raise BractError(
                    f"The run in {folder} has another configuration.",
                    "To resume it, change only the plug-in's code. For a new run, choose a new folder with --out.",
                )
            for address in stage.addresses.values():
                reserve(address, option="a new --out").close()
            workspace.take_up(folder)
        else:
            addresses = _addresses(host := own_host(cluster), port)
            folder, workspace = stack.enter_context(claimed(out, ROUNDS)), Workspace.new()
            workspace.set_stage(Stage(federation, home, workspace.root / "exchange", addresses, host, engine, cluster))
        removal = stack.enter_context(ExitStack())
        removal.callback(workspace.remove)
        try:
            yield folder, workspace
        except KeyboardInterrupt:
            if resumed:
                workspace.leave_for(folder)
                removal.pop_all()
            raise
        except PluginFault as fault:
            if not (folder / ROUNDS).stat().st_size:
                raise
            workspace.leave_for(folder)
            removal.pop_all()
            remedy = (
                f"Fix it, and run the command again with --out {folder}. The run then goes on from where it stopped."
            )
            raise PluginFault(fault.cause, remedy) from None


@contextmanager
def _launched(workspace: Workspace, sites: int) -> Iterator[Callable[[], bool]]:
    """Start the launcher. Yields a function that waits a moment and says whether it is still running."""
    defaults = {
        "OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // sites)),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # any other look for a GPU starts CUDA, which a fork cannot use
        "GRPC_VERBOSITY": "NONE",
    }
    launcher = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.launcher", workspace.root],
        stdin=subprocess.PIPE,
        bufsize=0,
        env={**defaults, **os.environ},
        start_new_session=True,  # Ctrl-C reaches this process alone, which then stops the others in order
    )

    def running() -> bool:
        with suppress(subprocess.TimeoutExpired):
            launcher.wait(0.1)
        return launcher.returncode is None

    with launcher:
        try:
            yield running
        finally:
            assert launcher.stdin
            with suppress(OSError):
                launcher.stdin.write(b"!")
            launcher.wait()


def _addresses(host: str, port: int | None) -> dict[str, str]:
    if port is not None:
        check_pair(port)
    wanted = {SERVER: port or 0, LEDGER: port + 1 if port else 0}
    with ExitStack() as held:
        return {
            name: ports.join(host, held.enter_context(reserve(ports.join(host, number))).getsockname()[1])
            for name, number in wanted.items()
        }
