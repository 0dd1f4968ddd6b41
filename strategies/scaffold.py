"""`bract new strategy`: a package to start from."""

from pathlib import Path

from ..proto.files import PathLike
from ..proto.scaffold import new_package
from . import STRATEGIES


def new_strategy(name: str, parent: PathLike = ".") -> Path:
    """Write the package in `parent`/`name`, and return the file with its strategy."""
    return new_package(STRATEGIES, name, parent, taken=("Evidence", "Field", "State", "Strategy", "Weights"))
