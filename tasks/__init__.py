"""Each task's data, model, training and metrics. Only making a task imports torch."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..proto.config import Choice, SiteConfig
from ..proto.errors import BractError
from ..proto.schema import Options, suggest, validate

if TYPE_CHECKING:
    from .base import Task

TASKS = {
    "forecast": ("forecast.options:ForecastOptions", "forecast.task:Forecast"),
    "mnist": ("mnist.options:MnistOptions", "mnist.task:Mnist"),
}
"""Where each task's options are, and the task itself."""


def options_of(name: str) -> type[Options]:
    if name not in TASKS:
        raise BractError(f"There is no task {name!r}.", suggest(name, TASKS))
    options: type[Options] = resolve_name(f"{__name__}.{TASKS[name][0]}")
    return options


def check_task(choice: Choice) -> None:
    """Raise `BractError` at a wrong name or option."""
    validate(options_of(choice.name), choice.options, where="task")


def make_task(choice: Choice, own: Mapping[str, Any] | None = None, *, site: str = "") -> "Task[Any]":
    """The task that a configuration or a charter names, with the options that a site sets for itself."""
    check_task(choice)
    kind = resolve_name(f"{__name__}.{TASKS[choice.name][1]}")
    for key in own or {}:
        if key not in kind.site_options:
            remedy = suggest(key, [*kind.site_options, *SiteConfig.model_fields])
            raise BractError(f"Wrong configuration at sites.{site}: unknown key {key!r}. {remedy}")
    task: Task[Any] = kind({**choice.options, **(own or {})})
    return task
