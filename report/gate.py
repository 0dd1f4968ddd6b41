"""Whether a run passed its quality gate, or used up its rounds."""

import statistics
from typing import Self

from ..proto.records import Outcome, Vote
from ..proto.schema import Frozen
from ..proto.transcript import Transcript


class GateResult(Frozen):
    wanted: str
    passed: bool
    figure: float | None
    """The sites' median with the last model, on their validation data."""

    @classmethod
    def of(cls, transcript: Transcript) -> Self | None:
        if not (gate := transcript.charter.terms.gate):
            return None
        last = [round for round in transcript.closed if round[Outcome].verdict == "accepted"][-1:]
        figures = [vote.figure for round in last for vote in round.all(Vote).values() if vote.figure is not None]
        passed = any(round[Outcome].passed for round in last)
        return cls(wanted=str(gate), passed=passed, figure=statistics.median(figures) if figures else None)

    def verdict(self, status: str, rounds: int) -> str:
        if self.passed:
            said = f"The gate, {self.wanted}, was passed in round {rounds}."
        elif status == "finished":
            said = f"The budget of {rounds} rounds ended, and the gate, {self.wanted}, was NOT passed."
        else:
            said = f"The gate, {self.wanted}, has not been passed."
        return (
            said if self.figure is None else f"{said} The sites' median on their validation data is {self.figure:.4g}."
        )
