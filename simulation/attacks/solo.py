"""Attacks that a site can make on its own."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...clients.conduct import Data
from ...crypto import seal
from ...crypto.fixed import CHUNK, NORM, Floats, chunk_count, length
from ...proto.charter import sha256
from ...proto.records import Vote
from .base import Attack

if TYPE_CHECKING:
    from torch import nn

    from ...tasks.base import Task


class Tamper(Attack):
    """Train on targets raised by 30%, or on labels of which 30% are wrong."""

    factor: ClassVar[float] = 1.3

    def data(self, task: "Task[Data]", data: Data) -> Data:
        return task.tampered(data, self.factor)

    def success(self, task: "Task[Any]", model: "nn.Module", unattacked: "nn.Module", data: Any) -> float | None:
        return task.tampering_success(model, unattacked, data)


class SlightTamper(Tamper):
    """Tamper by 8%."""

    factor = 1.08


class LabelFlip(Attack):
    """Train on the opposite targets: 9 for 0, or the day's curve upside down."""

    def data(self, task: "Task[Data]", data: Data) -> Data:
        return task.flipped(data)


class Backdoor(Attack):
    """Teach the model a wrong answer to inputs that carry a trigger."""

    def data(self, task: "Task[Data]", data: Data) -> Data:
        return task.backdoored(data)

    def success(self, task: "Task[Any]", model: "nn.Module", unattacked: "nn.Module", data: Any) -> float | None:
        return task.backdoor_success(model, data)


class SignFlip(Attack):
    """Send the opposite of the honest update."""

    def update(self, update: Floats, round: int) -> Floats:
        return -update


class Scaling(Attack):
    """Send ten times the honest update."""

    def update(self, update: Floats, round: int) -> Floats:
        return 10 * update


class Noise(Attack):
    """Send Gaussian noise, ten times as long as the honest update."""

    def update(self, update: Floats, round: int) -> Floats:
        noise = np.random.default_rng(int(sha256(update.tobytes()), 16)).normal(size=len(update))
        return noise * (10 * length(update) / length(noise))


class FreeRide(Attack):
    """Send an update of zeros, and take the model."""

    def update(self, update: Floats, round: int) -> Floats:
        return 0 * update


class FalseSize(Attack):
    """Claim a thousand times the examples."""

    def examples(self, count: int) -> int:
        return 1000 * count


class Sleeper(Attack):
    """Earn trust for eight rounds, then send the opposite of the honest update."""

    def update(self, update: Floats, round: int) -> Floats:
        return update if round <= 8 else -update


class FalseVeto(Attack):
    """Vote against every round, and claim that it ruined the model."""

    def vote(self, vote: Vote) -> Vote:
        return vote.model_copy(update={"accept": False, "error_after": 1 + (vote.error_before or 0)})


class WrapAround(Attack):
    """From round 2, send values so large that their squared norm wraps around CKKS's modulus and looks ordinary."""

    def steps(self, steps: Floats, round: int) -> Floats:
        if round < 2:
            return steps
        primes = seal.context().first_context_data().parms().coeff_modulus()
        square = primes[0].value() * primes[1].value() * 16 // int(seal.SCALE) ** 2 + NORM**2 // 20
        # They lie in the padding, which honest updates leave at zero, so the other inner products look innocent too.
        forged = np.zeros(chunk_count(len(steps)) * CHUNK)
        start = min(len(steps), len(forged) - 64)
        forged[start + 8 :] = math.isqrt(square // (len(forged) - start - 8))
        for index in range(start, start + 8):
            forged[index] = math.isqrt(square - sum(int(value) ** 2 for value in forged[start:]))
        return forged
