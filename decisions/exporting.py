"""`export`: a finished run's model as an ONNX file, which runs without PyTorch or Bract."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..proto import files
from ..proto.errors import BractError
from ..proto.files import PathLike


def export(
    run: PathLike,
    out: PathLike | None = None,
    *,
    data: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    task: str | None = None,
) -> Path:
    """Write the model in `run`, a folder or a model's file, to `out`: by default beside it. Returns where it is.

    `data` is a site's, for a task whose preprocessing rests on that; `settings` say how it is read. `task` is your
    copy of a simulation's `file.py:Class`.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise BractError("Exporting needs the ONNX packages.", "Install Bract with its extra `onnx`: bract[onnx].")
    path = Path(out) if out else files.model_in(Path(run)).with_suffix(".onnx")
    if path.exists():
        raise BractError(f"{path} exists already.", "Remove it, or choose another name with --out.")
    from .graph import graph_of  # they import torch
    from .trained import Trained

    trained = Trained(Path(run), task, "cpu", settings)
    with trained.guarded():
        portable = trained.task.portable(trained.model, Path(data) if data else None)
    files.write(path, graph_of(portable, trained.about).SerializeToString())
    return path
