"""Attacks by a group that sees the honest updates."""

import math

import numpy as np

from ...clients.conduct import Conduct
from ...crypto.fixed import Floats
from .base import Collusion, Scene
from .disguises import scattered, shaped, unit
from .solo import Backdoor


class ALittleIsEnough(Collusion):
    """Hold every parameter back by 1.5 deviations of the honest updates (Baruch et al., 2019)."""

    def forge(self, scene: Scene) -> Floats:
        forged: Floats = scene.mean - 1.5 * scene.honest.std(axis=0) * np.sign(scene.mean)
        return forged


class InnerProductManipulation(Collusion):
    """Send twice the opposite of the honest mean (Xie et al., 2019)."""

    def forge(self, scene: Scene) -> Floats:
        return -2 * scene.mean


class MinMax(Collusion):
    """Go against the honest mean as far as two honest updates lie apart (Shejwalkar and Houmansadr, 2021)."""

    def forge(self, scene: Scene) -> Floats:
        offsets, back = scene.mean - scene.honest, -unit(scene.mean)
        squares, along = np.square(offsets).sum(axis=1), offsets @ back
        widest = (squares[:, None] + squares - 2 * offsets @ offsets.T).max()
        return scene.mean + float((np.sqrt((along**2 + widest - squares).clip(0)) - along).min()) * back


class Mimic(Collusion):
    """All copy the honest site that is least like the rest (after Karimireddy et al., 2022)."""

    _victim: int | None = None

    def forge(self, scene: Scene) -> Floats:
        if self._victim is None:
            self._victim = int(np.linalg.norm(scene.honest - scene.mean, axis=1).argmax())
        copied: Floats = scene.honest[self._victim % len(scene.honest)]  # an asynchronous round has only some
        return copied


class NoisyCollusion(Collusion):
    """Go against the honest mean together, with noise that puts the updates at right angles to each other."""

    def forge(self, scene: Scene) -> Floats:
        return scattered(scene, -unit(scene.mean) * scene.length / math.sqrt(len(scene.own)), scene.length)


class ShapedBackdoor(Backdoor, Collusion):
    """Teach the backdoor by updates that have the very inner products of honest ones."""

    def forge(self, scene: Scene) -> Floats:
        innocent = scene.train(Conduct())
        return shaped(scene, innocent, (scene.own - innocent).mean(axis=0))
