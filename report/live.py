"""Following a run on a copy of its ledger, and redrawing its report while it goes on."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..ledger.entries import charter_in
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto import files
from ..proto.errors import BractError
from ..strategies import chartered_strategy
from ..strategies.referee import Referee
from .folder import REPORT
from .summary import RoundSummary, Summary, summarise, summarise_round

SECONDS = 15.0
"""Until the first drawing, and at least between two."""
_REST = 20
"""So many times as long as a drawing took passes before the next."""


class Follower:
    def __init__(self, home: Path | None = None, *, eager: bool = False) -> None:
        """`home` is where a simulation's strategy file is. An `eager` one draws the first round at once."""
        self._home, self._reasons = home, dict[int, dict[str, str]]()
        self._drawn, self._due = 0, time.monotonic() + SECONDS * (not eager)
        self.log: Log | None = None
        self.rounds: list[RoundSummary] = []

    def poll(self, ledger: Store) -> list[RoundSummary]:
        """The rounds that have closed since the last call."""
        page = ledger.read(self.log.position if self.log else None)
        if not self.log and not page.entries:
            return []
        if not (log := self.log):
            self.log = log = Log(charter_in(page.entries[0]))
            referee = Referee(log.transcript, chartered_strategy(log.charter, self._home), explains=True)
            log.observe, self._reasons = referee.observe, referee.reasons
        log.extend(page)
        new = [summarise_round(round, self._reasons) for round in log.transcript.closed[len(self.rounds) :]]
        self.rounds += new
        return new

    def redraw(self, show: Callable[[str], object], summary: Callable[[], Summary]) -> None:
        """Give `show` a new page, if one is due."""
        if (
            self.log
            and not self.log.ended
            and len(self.rounds) > self._drawn
            and (start := time.monotonic()) >= self._due
        ):
            from .page import render  # matplotlib is slow to import, and a failed start needs none

            sound = f"Its {len(self.log.tree):,} entries are sound. The audit follows when the run has ended."
            show(render(self.log, summary(), self.rounds, {}, sound, reloads=True))
            self._drawn, self._due = len(self.rounds), start + max(SECONDS, _REST * (time.monotonic() - start))


def to_file(folder: Path) -> Callable[[str], None]:
    return lambda page: files.write(folder / REPORT, page.encode())


@contextmanager
def reporting(own: Path, *, out: Path) -> Iterator[None]:
    """Keep the report in `out` up with a party's own copy of the ledger."""
    follower, done = Follower(), threading.Event()

    def summary() -> Summary:
        assert follower.log
        return summarise(follower.log, follower.rounds, {}, {}, {})

    def follow() -> None:
        with suppress(BractError):  # the party meets the same fault, and names it
            while not done.wait(SECONDS):
                with closing(Store(own, writable=False)) as ledger:
                    follower.poll(ledger)
                follower.redraw(to_file(out), summary)

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    # A reader that is open while the party closes its copy keeps that from becoming one whole file.
    Store(own, writable=True).close()
