"""Each task's data, model, training and metrics. Importing this imports torch."""

from typing import Any

from ..proto.config import Choice
from ..proto.errors import BractError
from ..proto.schema import suggest
from .base import Task
from .forecast.task import Forecast

__all__ = ["Task", "make_task"]

_TASKS = {"forecast": Forecast}


def make_task(choice: Choice) -> Task[Any]:
    """The task that a configuration or a charter names."""
    if choice.name not in _TASKS:
        raise BractError(f"There is no task {choice.name!r}.", suggest(choice.name, _TASKS))
    return _TASKS[choice.name](choice.options)
