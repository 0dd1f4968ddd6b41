"""An attacker that knows the rule."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...crypto.fixed import Floats
from ...proto.errors import Unsupported
from .base import Collusion, Scene
from .disguises import scattered, shaped, unit
from .solo import LabelFlip, Tamper


class Adaptive(Collusion):
    """Each round, try up to 42 forgeries on the rule itself, and send the accepted one that does the most harm."""

    def forge(self, scene: Scene) -> Floats:
        worst, highest = scene.own, -math.inf
        for forged in _forgeries(scene):
            if (error := scene.error_after(forged)) is not None and error > highest:
                worst, highest = forged, error
        return worst


def _forgeries(scene: Scene) -> Iterator[Floats]:
    """Each harmful direction, in each disguise, at several strengths."""
    own, mean, length = scene.own, scene.mean, scene.length
    directions = [-mean]
    for poison in (LabelFlip(), Tamper()):
        with suppress(Unsupported):
            directions.append((scene.train(poison) - own).mean(axis=0))
    # The last is reversed but for its progress, which would give it away.
    yield from (own, -own, 2 * np.outer(own @ scene.heading, scene.heading) - own)
    for direction in directions:
        push = unit(direction) * length
        yield from (mean + strength * push for strength in (0.3, 0.6, 1.2, 2.4))
        yield from (own + strength * push for strength in (0.25, 0.5, 1))
        yield from (scattered(scene, mean / 2 + strength * push, length) for strength in (0.25, 0.5, 1))
        yield scattered(scene, mean / 3 + 1.4 * push / math.sqrt(len(own)), 1.4 * length)
        disguised = shaped(scene, own, direction)
        yield from (disguised, 1.4 * disguised)
