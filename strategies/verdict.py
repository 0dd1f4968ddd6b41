"""What the sites' votes and findings make of a round."""

import statistics

from ..proto.charter import Charter
from ..proto.errors import Refused
from ..proto.records import Finding, Intake, Opening, Outcome, Probe, Vote, Weighing
from ..proto.transcript import Round
from . import rules


def verdict(charter: Charter, round: Round) -> Outcome:
    """The outcome, but for its traffic and who rests. Raises `Refused` if it cannot be told yet."""
    weighing, votes = round[Weighing], round.all(Vote)
    found = rules.decide(charter, {site: tuple(each.oversized) for site, each in round.all(Finding).items()})
    banned = [site for site in round[Intake].sites if site in (found or ()) and round.get(Probe)]
    unchanged = Outcome(round=round.number, verdict="vetoed", cause=None, model=round[Opening].model, banned=banned)
    if not weighing.weights:
        disputed = round[Intake].products and weighing.products is None
        cause = "disagreement" if disputed else "products" if weighing.products == [] else "too-few"
        if rules.integer_weights(weighing.quality, rules.fewest_contributors(charter)):
            cause = "width"
        return unchanged.model_copy(update={"verdict": "unopened", "cause": cause})
    if not rules.enough(charter, votes):
        raise Refused("too few sites have voted")
    model = rules.decide(charter, {site: vote.model for site, vote in votes.items()})
    if model is None:
        failed = any(vote.model is None for vote in votes.values())
        return unchanged.model_copy(update={"cause": "norm" if failed else "disagreement"})
    if rules.decide(charter, {site: vote.accept for site, vote in votes.items()}) is False:
        return unchanged.model_copy(update={"cause": "worse"})
    return unchanged.model_copy(update={"verdict": "accepted", "model": model, "passed": _passes(charter, round)})


def gate_figure(round: Round) -> float | None:
    """The mean of the voters' figures, or the anchor's."""
    counted = (vote for site, vote in round.all(Vote).items() if round.charter.terms.anchor in (None, site))
    figures = [vote.figure for vote in counted if vote.figure is not None]
    return statistics.fmean(figures) if figures else None


def _passes(charter: Charter, round: Round) -> bool:
    """It takes the majority, so that no liar can end the run; and the mean, so that no site is left far behind."""
    said = {site: rules.passes(charter, vote) for site, vote in round.all(Vote).items()}
    return bool((gate := charter.terms.gate) and rules.decide(charter, said) and gate.passes(gate_figure(round)))
