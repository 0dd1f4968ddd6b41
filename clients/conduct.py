"""The points at which a simulated site can depart from the protocol."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ..crypto.fixed import Floats
from ..proto.records import Vote

if TYPE_CHECKING:
    from ..tasks.base import Task

Data = TypeVar("Data")


class Conduct:
    """An honest site changes nothing. An attack overrides a step."""

    def data(self, task: "Task[Data]", data: Data) -> Data:
        return data

    def examples(self, count: int) -> int:
        """How many training examples it claims."""
        return count

    def update(self, update: Floats, round: int) -> Floats:
        """The change in the model, before it is clipped."""
        return update

    def steps(self, steps: Floats, round: int) -> Floats:
        """The clipped update in whole steps, which the site encrypts and sketches."""
        return steps

    def payload(self, steps: Floats, encrypt: Callable[[Floats], bytes], round: int) -> bytes:
        """The bytes to sign and send for the update."""
        return encrypt(steps)

    def vote(self, vote: Vote) -> Vote:
        return vote
