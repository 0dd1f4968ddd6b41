"""Whether a run passed its quality gate, or used up its rounds."""

from typing import Self

from ..proto.records import Outcome
from ..proto.schema import Frozen
from ..proto.transcript import Transcript
from ..strategies.verdict import gate_figure


class GateResult(Frozen):
    wanted: str
    passed: bool
    figure: float | None
    """The sites' mean with the last model, on their validation data."""

    @classmethod
    def of(cls, transcript: Transcript) -> Self | None:
        if not (gate := transcript.charter.terms.gate):
            return None
        last = [round for round in transcript.closed if round[Outcome].verdict == "accepted"][-1:]
        passed = any(round[Outcome].passed for round in last)
        return cls(wanted=str(gate), passed=passed, figure=gate_figure(*last) if last else None)

    def verdict(self, status: str, rounds: int) -> str:
        if self.passed:
            said = f"The gate, {self.wanted}, was passed in round {rounds}."
        elif status == "finished":
            said = f"The budget of {rounds} rounds ended, and the gate, {self.wanted}, was NOT passed."
        else:
            said = f"The gate, {self.wanted}, has not been passed."
        return said if self.figure is None else f"{said} On the validation data it is {self.figure:.4g}."
