"""One of Flower's strategies in the place of the weighted sum."""

from collections.abc import Callable

import numpy as np

from ..crypto.fixed import NORM, Floats, from_chunks
from ..crypto.plain import PlainKey
from ..crypto.rounds import Updates
from ..proto.records import Opening, Outcome, Update, Weighing
from ..proto.transcript import Round, Transcript
from ..strategies.stock import Stock


class Guest:
    """Its state is not plain data, so a restarted server takes it through the earlier rounds again."""

    def __init__(self, transcript: Transcript, load: Callable[[Round], Updates]) -> None:
        self._transcript, self._load = transcript, load
        self.stock = Stock(transcript.charter.terms.strategy)
        self._settled = 0
        self._change: Floats | None = None
        """That of the round after the settled ones, once it is worked out."""

    def sum(self, round: Round, updates: Updates, weighing: Weighing) -> bytes:
        """What sites read as the weighted sum."""
        self.catch_up()
        steps = self._combine(round, updates) * (NORM * sum(weighing.weights.values()) / round[Opening].bound)
        return PlainKey().encrypt(np.rint(steps))

    def catch_up(self) -> None:
        for round in self._transcript.closed[self._settled :]:
            if round[Weighing].sum:
                change = self._combine(round, self._load(round)) if self._change is None else self._change
                if round[Outcome].verdict == "accepted":
                    self.stock.accept(change)
                else:
                    self.stock.veto()
            self._settled, self._change = round.number, None

    def _combine(self, round: Round, updates: Updates) -> Floats:
        if self._change is None:
            opening = round[Opening]
            plain = {
                site: from_chunks(np.array([*update.chunks()]))[: opening.parameters] * (opening.bound / NORM)
                for site, update in updates.items()
            }
            examples = {site: round.all(Update)[site].examples for site in updates}
            self._change = self.stock.combine(round.number, plain, examples, opening.bound)
        return self._change
