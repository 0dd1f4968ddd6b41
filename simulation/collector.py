"""Following a simulated run on its ledger, and gathering its run folder.

One person holds all of a simulation, so the folder may show every site's plots. It gets no key and no update.
"""

from collections.abc import Callable
from pathlib import Path

from ..audit import audit
from ..ledger import store as stores
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto import files
from ..proto.cleaning import Cleaning
from ..proto.config import Config
from ..proto.confusion import Confusion
from ..proto.errors import BractError
from ..proto.preview import Preview
from ..proto.records import Result
from ..proto.schema import Model
from ..report import folder as folders
from ..report.baselines import Baselines
from ..report.live import Follower
from ..report.summary import RoundSummary, Summary, summarise


class Collector:
    def __init__(
        self, config: Config, home: Path, ledger: Store, site_folder: Callable[[str], Path], *, eager: bool = False
    ) -> None:
        self._ledger, self._site_folder = ledger, site_folder
        self._attacks = {name: site.attack and Path(site.attack).name for name, site in config.sites.items()}
        strategy = config.strategy
        self._file = str(home / Path(strategy.name).expanduser()) if strategy.is_file else None
        self._follower = Follower(home, eager=eager)
        self.rounds = self._follower.rounds

    @property
    def log(self) -> Log | None:
        return self._follower.log

    def poll(self) -> list[RoundSummary]:
        """The rounds that have closed since the last call."""
        return self._follower.poll(self._ledger)

    @property
    def complete(self) -> bool:
        """Whether the run has ended, and each site that tested the model has put it down."""
        return bool(self.log and self.log.ended and len(self._finishers()) >= len(self.log.transcript.run.all(Result)))

    def redraw(self, show: Callable[[str], object]) -> None:
        self._follower.redraw(show, self._summary)

    def collect(self, out: Path, baselines: Baselines | None = None) -> Summary:
        """Write the run folder, as far as the run has come."""
        self.poll()
        assert self.log
        files.write(out / stores.FILE, self._ledger.export())
        for site in self._finishers()[:1]:
            files.write(out / files.MODEL, (self._site_folder(site) / files.MODEL).read_bytes())
        for site in self._finishers():
            if (own := self._site_folder(site) / files.OWN_MODEL).exists():
                files.write(out / f"{site}.{files.OWN_MODEL}", own.read_bytes())
        try:
            audited = str(audit(out, strategy=self._file))
        except BractError as error:
            if self.log.ended:
                raise
            audited = error.cause
        summary = self._summary()
        if baselines:
            summary = summary.model_copy(update={"baselines": baselines.beside(summary.metrics)})
        folders.write(out, self.log, summary, self.rounds, self._previews(), audited)
        return summary

    def cleanings(self) -> dict[str, Cleaning]:
        return folders.read_each(Cleaning, files.CLEANING, {site: self._site_folder(site) for site in self._attacks})

    def _summary(self) -> Summary:
        assert self.log
        return summarise(self.log, self.rounds, self._attacks, self.cleanings(), self._left(Confusion, files.CONFUSION))

    def _previews(self) -> dict[str, Preview]:
        return self._left(Preview, files.PREVIEW)

    def _left(self, kind: type[Model], name: str) -> dict[str, Model]:
        return folders.read_each(kind, name, {site: self._site_folder(site) for site in self._finishers()})

    def _finishers(self) -> list[str]:
        return [site for site in self._attacks if (self._site_folder(site) / files.MODEL).exists()]
