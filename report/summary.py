"""`summary.json` and `rounds.jsonl`, drawn from the ledger."""

import statistics
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from ..audit.findings import notes
from ..ledger.log import Log
from ..proto.cleaning import Cleaning
from ..proto.confusion import Confusion
from ..proto.errors import listed
from ..proto.records import End, Founding, Intake, Opening, Outcome, Result, Vote, Weighing
from ..proto.schema import Frozen
from ..proto.transcript import Round
from .baselines import Baselines, Metrics
from .classes import Classes
from .gate import GateResult
from .reasons import reasons


class RoundSummary(Frozen):
    round: int
    verdict: str
    reason: str
    error: float | None
    """The median of `errors`."""
    errors: dict[str, float]
    """Each site's validation error with the model that the round leaves."""
    weights: dict[str, float]
    """Each member's share of the sum."""
    notes: dict[str, str]
    """Why a site was left out, or what else it is on record for."""
    reasons: dict[str, str] = Field(default_factory=dict)
    """Why each member got its share."""
    absent: list[str] = Field(default_factory=list)
    """The members that were not asked for an update, or had none on offer."""
    bytes_up: int
    bytes_down: int


class SiteSummary(Frozen):
    weight: float
    """The mean share over the accepted rounds."""
    metrics: dict[str, float]
    model_sha256: str | None
    attack: str | None
    """What a simulation had this site do. It is not from the ledger, and no defence saw it."""
    exchanges: int = 0
    """How many of its updates rounds took in."""
    cleaning: Cleaning | None = None
    classes: Classes | None = None
    """Those two only in a simulation's summary, and the site's own."""


class Summary(Frozen):
    format: Literal[1] = 1
    status: Literal["finished", "stopped", "unfinished"]
    fingerprint: str
    rounds: int
    seconds: float
    bytes_up: int
    bytes_down: int
    model_sha256: str | None
    sites: dict[str, SiteSummary]
    baselines: Baselines | None = None
    gate: GateResult | None = None
    classes: Classes | None = None
    """A classifier's, over the sites that have theirs here."""

    @property
    def gate_verdict(self) -> str:
        return self.gate.verdict(self.status, self.rounds) if self.gate else ""

    @property
    def metrics(self) -> dict[str, Metrics]:
        return {name: site.metrics for name, site in self.sites.items()}

    @property
    def cleanings(self) -> list[tuple[str, str]]:
        return grouped({name: site.cleaning for name, site in self.sites.items()})


def figure(value: float) -> str:
    """A metric as people read it: four digits, and no exponent for a large one."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def grouped(cleanings: Mapping[str, Cleaning | None]) -> list[tuple[str, str]]:
    """Sites, and what cleaning did at each of them, where it did something."""
    groups: dict[str, list[str]] = {}
    for name, cleaning in cleanings.items():
        groups.setdefault(str(cleaning or ""), []).append(name)
    return [(listed(names), deeds) for deeds, names in groups.items() if deeds]


def summarise_round(round: Round, explained: dict[int, dict[str, str]]) -> RoundSummary:
    """`explained` is a referee's `reasons`."""
    outcome, noted = round[Outcome], notes(round)
    accepted, shares = outcome.verdict == "accepted", round[Weighing].shares
    errors = {
        site: error
        for site, vote in sorted(round.all(Vote).items())
        if (error := vote.error_after if accepted else vote.error_before) is not None
    }
    return RoundSummary(
        round=round.number,
        verdict=outcome.verdict,
        reason=outcome.reason,
        error=statistics.median(errors.values()) if errors else None,
        errors=errors,
        weights={site: shares.get(site, 0.0) for site in round.charter.members},
        notes=noted,
        reasons=reasons(round, noted, explained.get(round.number, {})),
        absent=[site for site in round.charter.members if site not in round[Opening].sites],
        bytes_up=outcome.bytes_up,
        bytes_down=outcome.bytes_down,
    )


def mean_weights(rounds: list[RoundSummary], sites: list[str]) -> dict[str, float]:
    accepted = [round for round in rounds if round.verdict == "accepted"]
    return {site: statistics.fmean([round.weights.get(site, 0) for round in accepted] or [0]) for site in sites}


def summarise(
    log: Log,
    rounds: list[RoundSummary],
    attacks: dict[str, str | None],
    cleanings: Mapping[str, Cleaning],
    confusions: Mapping[str, Confusion],
) -> Summary:
    run = log.transcript.run
    members = {site: None for charter in log.transcript.membership.charters for site in charter.members}
    weights = mean_weights(rounds, list(members))
    end = run.get(End)
    ended = (end and end.milliseconds) or (log.checkpoints[-1].milliseconds if log.checkpoints else 0)
    results = run.all(Result)
    return Summary(
        status=run[End].status if log.ended else "unfinished",
        fingerprint=log.charter.run,
        rounds=len(rounds),
        seconds=max(0, ended - run[Founding].milliseconds) / 1000,
        bytes_up=sum(round.bytes_up for round in rounds),
        bytes_down=sum(round.bytes_down for round in rounds),
        model_sha256=run[End].model if log.ended else None,
        sites={
            site: SiteSummary(
                weight=weights[site],
                metrics=results[site].metrics if site in results else {},
                model_sha256=results[site].model if site in results else None,
                attack=attacks.get(site),
                exchanges=sum(site in round[Intake].sites for round in log.transcript.closed),
                cleaning=cleanings.get(site),
                classes=Classes.of(confusions[site]) if site in confusions else None,
            )
            for site in members
        },
        gate=GateResult.of(log.transcript),
        classes=Classes.overall(confusions),
    )
