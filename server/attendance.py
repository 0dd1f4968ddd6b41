"""Who is away and what the run waits for. The coordinator writes it, and `bract status` reads it."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..ledger.client import LedgerClient
from ..proto import files
from ..proto.errors import listed
from ..proto.status import SiteStatus, Status
from ..strategies import rules

OFFER = "offer"
_NAMES = TypeAdapter(frozenset[str])


class Attendance:
    def __init__(self, folder: Path, ledger: LedgerClient) -> None:
        self._path, self._ledger = folder / "silent.json", ledger
        self._silent: frozenset[str] = frozenset()
        with suppress(OSError, ValidationError):  # without it, a dead site costs one more deadline
            self._silent = _NAMES.validate_json(self._path.read_bytes())
        self.refusals: dict[str, str] = {}
        """Why a site's last reply was no use."""
        self.step = "start"
        self.awaited: list[str] = []
        self.seconds_left: float | None = None
        """Until the step goes on without them. None while it cannot."""

    @property
    def silent(self) -> frozenset[str]:
        """Those who have missed a deadline and not been heard since. It outlives a restart."""
        return self._silent

    @silent.setter
    def silent(self, sites: frozenset[str]) -> None:
        if sites != self._silent:
            files.write(self._path, _NAMES.dump_json(sites))
            self._silent = sites

    def why_absent(self, site: str) -> str:
        if site in self._silent:
            deadline = self._ledger.log.charter.terms.deadline
            return f"it sent nothing before the deadline of {deadline:g} s, and has not been waited for since"
        return self.refusals.get(site, "")

    def status(self, connected: Container[str]) -> Status:
        transcript = self._ledger.log.transcript
        charter, awaited = transcript.charter, self.awaited
        if trouble := self._ledger.link.trouble:
            doing = f"It waits for the ledger. {trouble}"
        elif not awaited:
            doing = f"The server is at work after step {self.step}."
        else:
            names = listed(site if site in connected else f"{site} (not connected)" for site in awaited)
            healthy = {site for site in charter.members if site in connected and site not in self.refusals}
            if self.seconds_left is not None:
                doing = f"Step {self.step} waits for {names}, for at most {max(self.seconds_left, 0):.0f} s more."
            elif self.step == OFFER and len(healthy) >= max(charter.quorum, rules.fewest_contributors(charter)):
                doing = f"The next round opens when enough sites have offered an update. Yet to offer: {names}."
            elif healthy.intersection(awaited) and rules.enough(charter, healthy):
                doing = f"Step {self.step} waits for {names}. The deadline starts once a quorum has answered."
            else:
                anchor = f", {charter.terms.anchor} among them" if charter.terms.anchor else ""
                doing = (
                    f"Step {self.step} waits for {names}, and cannot go on. The run is below its quorum: it needs "
                    f"{charter.quorum} of its {len(charter.members)} members{anchor}, and "
                    f"{rules.fewest_contributors(charter)} for a sum."
                )
        return Status(
            round=len(transcript.rounds),
            rounds=charter.terms.rounds,
            doing=doing[:1000],
            sites={
                site: SiteStatus(connected=site in connected, note=self.why_absent(site)) for site in charter.members
            },
            amendment=transcript.membership.pending,
        )
