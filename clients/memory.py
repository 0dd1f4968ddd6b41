"""What a site keeps on disk beside its copy of the ledger, so that a new process carries on as the old would."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..proto import files

_FORMAT = "format-1"


class Memory:
    """Named groups of byte strings. A group is replaced whole, and is readable by its owner alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / _FORMAT
        self._groups: dict[str, Mapping[str, bytes]] = {}

    def __getitem__(self, group: str) -> Mapping[str, bytes]:
        """Empty if it was never set."""
        if group not in self._groups:
            path = self._folder / group
            arrays = safetensors.numpy.load_file(path) if path.exists() else {}
            self._groups[group] = {name: array.tobytes() for name, array in arrays.items()}
        return self._groups[group]

    def __setitem__(self, group: str, values: Mapping[str, bytes]) -> None:
        arrays = {name: np.frombuffer(value, np.uint8) for name, value in values.items()}
        files.write(self._folder / group, safetensors.numpy.save(arrays), secret=True)
        self._groups[group] = values
