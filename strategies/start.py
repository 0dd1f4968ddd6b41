"""What must hold before the first round: the census of the sites' statistics, and one first model."""

from ..proto.errors import Refused
from ..proto.records import Census, Ready, Statistics
from ..proto.transcript import Transcript
from . import rules


def counted(transcript: Transcript) -> list[str]:
    """The sites whose statistics could go into the sum: as many numbers as the majority's."""
    charter, given = transcript.charter, transcript.run.all(Statistics)
    count = rules.decide(charter, {site: each.count for site, each in given.items()})
    return [site for site in charter.members if site in given and given[site].payload and given[site].count == count]


def check_census(transcript: Transcript, census: Census) -> None:
    if transcript.rounds or census.sites != [site for site in counted(transcript) if site in census.sites]:
        raise Refused("the server adds statistics that were not signed for this census")
    if bool(census.sum) != (len(census.sites) >= rules.fewest_contributors(transcript.charter)):
        raise Refused("the server adds the statistics of too few sites to hide each other, or withholds their sum")


def first_model(transcript: Transcript) -> tuple[str, int]:
    """Its hash, and how many parameters it has."""
    charter, ready = transcript.charter, transcript.run.all(Ready)
    if rules.decide(charter, {site: bool(each.doubt) for site, each in ready.items()}):
        site = next(site for site, each in ready.items() if each.doubt)
        raise Refused(
            f"Most sites cannot use the summed statistics. At {site}, {ready[site].doubt}.",
            "Check that every site has data, in the same units. With task.ranges, a run needs no statistics.",
        )
    start = rules.decide(charter, {site: (each.model, each.parameters) for site, each in ready.items()})
    if start is None:
        raise Refused("The sites built different first models.", "Give them the same Bract, torch and task.")
    return start
