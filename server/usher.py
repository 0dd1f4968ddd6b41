"""When an asynchronous round opens. That rests on the server's clock, so no other party checks it."""

from ..strategies import rules
from ..strategies.referee import Referee


class Usher:
    def __init__(self, referee: Referee, began: float) -> None:
        self._referee, self.began = referee, began
        self.awaited: list[str] = []

    def is_due(self, connected: set[str], now: float) -> bool:
        """With too few offers for a sum it waits without end. Else it waits at most the deadline."""
        referee, charter = self._referee, self._referee.charter
        assert referee.lobby
        waiting = referee.waiting(connected, now - self.began)
        self.awaited = [site for site in waiting.members if site not in waiting.sites]
        needed = min(rules.fewest_contributors(charter), len(waiting.members))
        if len(waiting.sites) < needed or not rules.enough(charter, connected):
            return False
        if not (coming := connected.intersection(self.awaited)) or waiting.seconds >= charter.terms.deadline:
            return True
        # The last round is the last chance for the data of a site that has not been heard.
        is_last_chance = waiting.round == charter.terms.rounds and any(map(referee.lobby.is_unheard, coming))
        return not is_last_chance and referee.is_due(waiting)
