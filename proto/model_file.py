"""What `model.safetensors` says of itself."""

import json
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from .config import TaskChoice
from .errors import BractError
from .schema import Frozen, parse_document

_KEY = "bract"
"""There is one, because safetensors writes several in no fixed order."""


class _About(Frozen):
    format: Literal[1] = 1
    task: TaskChoice


def metadata(task: TaskChoice) -> dict[str, str]:
    return {_KEY: json.dumps(_About(task=task).model_dump(mode="json"), sort_keys=True)}


def task_of(path: Path) -> TaskChoice:
    remedy = "Give the folder of a finished run."
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY, "")
    except (OSError, SafetensorError) as error:
        raise BractError(f"Cannot read {path}: {'there is none' if not path.exists() else error}.", remedy) from None
    return parse_document(_About, text, source=path, kind="a model of Bract's", remedy=remedy).task
