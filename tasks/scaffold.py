"""`bract new task`: a package to start from, with made-up data to try it on."""

from pathlib import Path

import numpy as np

from ..proto import files
from ..proto.files import PathLike
from ..proto.scaffold import new_package
from . import TASKS

_SITES = {"north": 900, "south": 600, "east": 500, "west": 400}


def new_task(name: str, parent: PathLike = ".") -> Path:
    """Write the package in `parent`/`name`, and return the file with its task."""
    source = new_package(TASKS, name, parent, taken=("Classifier", "DataLoader", "Path", "TensorDataset"))
    random = np.random.default_rng(0)
    for site, count in _SITES.items():
        points = random.normal(size=(count, 2))
        rings = np.digitize(np.hypot(*points.T), [0.9, 1.5])
        rows = "".join(f"{x:.4f},{y:.4f},{ring}\n" for (x, y), ring in zip(points, rings, strict=True))
        files.write(Path(parent, name, "data", f"{site}.csv"), f"x,y,ring\n{rows}".encode())
    return source
