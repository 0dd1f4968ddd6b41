"""Ways for a simulated site to cheat. No strategy knows of them."""

import runpy
from pathlib import Path

from ..clients.conduct import Conduct, Data
from ..crypto.fixed import Floats
from ..proto.errors import BractError
from ..proto.schema import suggest
from ..tasks.base import Task


class Tamper(Conduct):
    """Train on targets raised by 30%."""

    def data(self, task: Task[Data], data: Data) -> Data:
        return task.tampered(data, 1.3)


class SignFlip(Conduct):
    """Send the opposite of the honest update."""

    def update(self, update: Floats, round: int) -> Floats:
        return -update


ATTACKS: dict[str, type[Conduct]] = {"tamper": Tamper, "sign-flip": SignFlip}


def make_conduct(attack: str | None) -> Conduct:
    """A built-in attack, or `file.py:Class` from the simulation's own configuration."""
    if attack is None:
        return Conduct()
    path, _, name = attack.rpartition(":")
    if not path.endswith(".py"):
        if attack not in ATTACKS:
            raise BractError(f"There is no attack {attack!r}.", suggest(attack, ATTACKS))
        return ATTACKS[attack]()
    found = runpy.run_path(path).get(name) if Path(path).is_file() else None
    if not (isinstance(found, type) and issubclass(found, Conduct)):
        raise BractError(f"There is no attack {name!r} in {path}.", "Name a subclass of bract.clients.conduct.Conduct.")
    return found()
