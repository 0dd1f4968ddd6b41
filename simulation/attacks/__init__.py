"""Ways for simulated sites to cheat. No strategy knows of them."""

from pathlib import Path

from ...clients.conduct import Conduct
from ...proto.errors import BractError
from ...proto.plugins import Catalogue, faults
from . import adaptive, colluding, solo
from .base import Attack, Collusion, Scene

__all__ = ["ATTACKS", "Attack", "Collusion", "Scene", "make_conduct"]

ATTACKS: Catalogue[Conduct] = Catalogue(
    "attack",
    "bract.attacks",
    Conduct,
    "bract.simulation.attacks.Attack",
    {
        "tamper": solo.Tamper,
        "tamper-8": solo.SlightTamper,
        "label-flip": solo.LabelFlip,
        "sign-flip": solo.SignFlip,
        "scaling": solo.Scaling,
        "noise": solo.Noise,
        "free-ride": solo.FreeRide,
        "false-size": solo.FalseSize,
        "sleeper": solo.Sleeper,
        "backdoor": solo.Backdoor,
        "wrap-around": solo.WrapAround,
        "false-veto": solo.FalseVeto,
        "alie": colluding.ALittleIsEnough,
        "ipm": colluding.InnerProductManipulation,
        "min-max": colluding.MinMax,
        "mimic": colluding.Mimic,
        "noisy-collusion": colluding.NoisyCollusion,
        "shaped-backdoor": colluding.ShapedBackdoor,
        "adaptive": adaptive.Adaptive,
    },
)


def make_conduct(attack: str | None) -> Conduct:
    """A site's conduct in a simulation, whose own configuration may name `file.py:Class`."""
    if attack is None:
        return Conduct()
    kind = ATTACKS.find(attack, Path())
    if issubclass(kind, Collusion):
        raise BractError(
            f"Attack {attack!r} needs to see the other sites' updates, which no site can.",
            f"The arena shows them to it: `bract arena --attack {attack}`.",
        )
    with faults(f"Attack {attack!r}"):
        return kind()
