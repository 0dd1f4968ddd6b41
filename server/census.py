"""Adding up the sites' encrypted statistics before the first round, for a task that scales by them."""

from contextlib import suppress
from typing import Any

from ..crypto import rounds
from ..crypto.cipher import Calculator
from ..crypto.rounds import Updates
from ..proto.blobs import digest_of
from ..proto.errors import Refused
from ..proto.records import Census, Ready, Statistics
from ..proto.steps import Step
from ..proto.transcript import Recorder
from ..strategies import rules, start
from .player import Shelf, Sites, sole
from .roster import Replies


def take_census(ledger: Recorder, roster: Sites, payloads: Shelf, calculator: Calculator[Any]) -> None:
    """Return when enough sites have the sum, and are ready. A restart resumes it."""
    run, charter = ledger.transcript.run, ledger.transcript.charter
    fewest, signed = rules.fewest_contributors(charter), run.all(Statistics)

    def sound(replies: Replies) -> Updates:
        received: Updates = {}
        for site in start.counted(ledger.transcript):
            if digest_of(payload := sole(replies.get(site, []))) == signed[site].payload:
                with suppress(Refused):
                    received[site] = rounds.statistics(calculator, signed[site], payload)
                    payloads.keep(payload)
        return received

    def suffice(replies: Replies) -> bool:
        return len(replies) == len(charter.members) or (
            rules.enough(charter, replies) and len(sound(replies)) >= fewest
        )

    if not run.get(Census):
        received = sound(roster.ask(Step.COUNT, 0, until=suffice))
        digest = payloads.keep(rounds.census(calculator, received)) if len(received) >= fewest else None
        ledger.decide(lambda: Census(sites=[*received], sum=digest))
    census = run[Census]
    if census.sum and census.sum not in payloads:
        digests = {site: str(signed[site].payload) for site in census.sites}
        roster.recall(Step.COUNT, 0, digests)
        payloads.keep(rounds.census(calculator, sound({site: [payloads[each]] for site, each in digests.items()})))
    total = [payloads[census.sum]] if census.sum else []
    roster.ask(Step.SCALE, 0, total, until=lambda _: rules.enough(charter, run.all(Ready)))
