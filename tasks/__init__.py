"""Each task's data, model, training and metrics. Importing this imports torch."""

from collections.abc import Mapping
from typing import Any

from ..proto.config import Choice, SiteConfig
from ..proto.errors import BractError
from ..proto.schema import suggest
from .base import Task
from .forecast.task import Forecast

__all__ = ["Task", "make_task"]

_TASKS = {"forecast": Forecast}


def make_task(choice: Choice, own: Mapping[str, Any] | None = None, *, site: str = "") -> Task[Any]:
    """The task that a configuration or a charter names, with the options that a site sets for itself."""
    if choice.name not in _TASKS:
        raise BractError(f"There is no task {choice.name!r}.", suggest(choice.name, _TASKS))
    task = _TASKS[choice.name]
    for key in own or {}:
        if key not in task.site_options:
            remedy = suggest(key, [*task.site_options, *SiteConfig.model_fields])
            raise BractError(f"Wrong configuration at sites.{site}: unknown key {key!r}. {remedy}")
    return task({**choice.options, **(own or {})})
