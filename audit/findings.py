"""What a sound ledger has on record against a party, or about it."""

from ..proto.charter import Charter
from ..proto.contract import Contract
from ..proto.records import Answer, Challenge, Intake, Opening, Outcome, Snapshot, Vote, Weighing
from ..proto.transcript import Round


def notes(round: Round) -> dict[str, str]:
    """By site, for a closed round."""
    outcome, weighing = round[Outcome], round[Weighing]
    agreed = Answer.digest(weighing.products) if weighing.products is not None else None
    found = [
        *((site, "caught up from another site's snapshot") for site in round.all(Snapshot)),
        *(
            (site, f"refused: an update from the model of round {round.offers[site][0].base}, which is too old")
            for site in round[Opening].refused
            if site in round.offers
        ),
        *((site, f"left out: {reason}") for site, reason in round[Intake].left_out.items()),
        *((site, "left out: its update is over the bound, or is not the one it sketched") for site in weighing.unfit),
        *((site, "distrusted by the strategy") for site, q in weighing.quality.items() if not (q or weighing.weights)),
        *((site, "left out from now on: a probe found its update far over the bound") for site in outcome.banned),
    ]
    if (challenge := round.get(Challenge)) and challenge.guide and weighing.products and not weighing.progress:
        found.append((challenge.guide, "was the guide, and too few sites could vouch for its heading"))
    for site, answer in round.all(Answer).items():
        if agreed and answer.products != agreed:
            found.append((site, "answered otherwise than the majority on the inner products"))
    for site, vote in round.all(Vote).items():
        if outcome.verdict == "accepted" and vote.model != outcome.model:
            found.append((site, "decrypted the sum otherwise than the majority"))
    return {site: "; ".join(note for whose, note in found if whose == site) for site, _ in found}


def accounts(contract: Contract, charters: list[Charter]) -> list[str]:
    """The balance of everyone who has been a member."""
    held = {name: contract.in_escrow(name) for charter in charters for name in charter.members}
    return [
        f"{name}: {contract.balance(name):,}" + f", and {held[name]:,} in escrow" * bool(held[name]) for name in held
    ]
