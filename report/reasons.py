"""Why a site got its weight in a round, in plain words."""

from ..proto.records import Intake, Opening, Outcome, Weighing
from ..proto.transcript import Round


def reasons(round: Round, noted: dict[str, str], explained: dict[str, str]) -> dict[str, str]:
    """By member, for a closed round and its notes. `explained` has the strategy's own words, if it has any."""
    weighing = round[Weighing]
    total, highest = sum(weighing.quality.values()), max(weighing.quality.values(), default=0)

    def reason(site: str) -> str:
        if site not in round[Opening].sites:
            if site in round[Opening].refused:
                return "Its update was from too old a model, and was refused."
            return "It had no update on offer." if round.offers else "It was not asked to train in this round."
        if site in round[Intake].left_out or site in weighing.unfit:
            return f"It was {noted[site][noted[site].index('left out') :]}."
        unopened = "" if weighing.weights else f" Nothing was opened: {round[Outcome].reason}."
        if site not in weighing.quality:
            return unopened.strip()
        quality, share = weighing.quality[site], weighing.shares.get(site, 0)
        said = (
            explained.get(site)
            or f"The strategy gave it a quality of {quality:.3g}, where the highest was {highest:.3g}."
        )
        if unopened or abs(share - quality / total) < 0.005:
            return said + unopened
        moved = "raised" if share > quality / total else "lowered"
        return f"{said} The round {moved} its share from {quality / total:.1%}, so that the sum singles out no site."

    return {site: reason(site) for site in round.charter.members}
