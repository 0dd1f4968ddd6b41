"""`simulate`: a federation as separate processes on this machine, over the same sockets as a real one."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from ..ledger.store import Store
from ..proto.config import LEDGER, SERVER, load_config
from ..proto.errors import BractError
from ..proto.ports import check_pair, reserve
from ..report.folder import ROUNDS
from ..report.summary import RoundSummary, Summary
from ..strategies import make_strategy
from .collector import Collector
from .progress import Progress, stalled
from .roles import Stage
from .workspace import Workspace

DEMO = Path(__file__).parent / "demo" / "federation.toml"
_HOST = "127.0.0.1"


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
    port: int | None = None,
    quiet: bool = False,
    on_round: Callable[[RoundSummary], None] | None = None,
) -> Run:
    """Run the federation in the file `config`, or the demo, and leave its run folder at `out`.

    `settings` change the configuration by dotted keys, such as `{"task.horizon": "6h"}`. The server listens on
    `port` and the ledger on the next; by default, on any that are free. Raises `BractError` for bad input, and
    if the run stops early; the folder then holds the rounds so far.
    """
    federation = load_config(Path(config or DEMO), (settings or {}).items())
    make_strategy(federation.strategy)
    addresses = _addresses(port)
    progress = Progress(federation, quiet=quiet)
    with _claimed(out) as folder, tempfile.TemporaryDirectory(prefix="bract-") as private:
        workspace = Workspace(Path(private))
        workspace.set_stage(Stage(federation, workspace.root / "exchange", addresses, _HOST))
        with closing(Store(workspace.folder(LEDGER), writable=True)) as ledger:
            collector = Collector(federation, ledger, workspace.folder)
            progress.start()
            try:
                with _launched(workspace, len(federation.sites)) as running:
                    alive = True
                    while alive:
                        alive = running()
                        for round in collector.poll():
                            progress.round(round)
                            if on_round:
                                on_round(round)
            finally:
                summary = collector.collect(folder) if collector.rounds else None
                if summary and summary.status == "unfinished":
                    progress.interrupted(summary, folder)
        for party in (LEDGER, SERVER, *federation.sites):
            if failure := workspace.failure(party):
                raise failure
    if not summary or summary.status == "unfinished":
        raise BractError("The simulation's launcher ended before the run did.", "See above for why.")
    progress.end(summary, folder)
    if summary.status == "stopped":
        raise stalled(collector.rounds, folder)
    return Run(folder, summary, collector.rounds)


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


@contextmanager
def _claimed(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    """A folder that holds no other run, and that no run begun at the same moment can take."""
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    choices = [Path(out)] if out else (Path("runs", f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    for folder in choices:
        new = not folder.exists()
        try:
            if not new and (folder.is_file() or any(folder.iterdir())):
                continue
            folder.mkdir(parents=True, exist_ok=True)
            os.close(os.open(folder / ROUNDS, os.O_CREAT | os.O_EXCL, 0o666))
        except OSError as error:
            if (folder / ROUNDS).exists():
                continue
            raise BractError(
                f"Cannot write to {folder}: {error.strerror}.", "Choose another folder with --out."
            ) from None
        try:
            yield folder
        finally:
            if not (folder / ROUNDS).stat().st_size:  # no round closed, so there is nothing to keep
                (folder / ROUNDS).unlink()
                if new and not any(folder.iterdir()):
                    folder.rmdir()
        return
    raise BractError(f"{out} already holds something, and a run never overwrites.", "Choose a new folder with --out.")


def _addresses(port: int | None) -> dict[str, str]:
    if port is not None:
        check_pair(port)
    wanted = {SERVER: port or 0, LEDGER: port + 1 if port else 0}
    with ExitStack() as held:
        return {
            name: f"{_HOST}:{held.enter_context(reserve(f'{_HOST}:{number}')).getsockname()[1]}"
            for name, number in wanted.items()
        }
