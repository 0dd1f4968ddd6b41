"""Each task's data, model, training and metrics. Only making a task imports torch."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..proto.config import Choice, SiteConfig
from ..proto.errors import BractError
from ..proto.plugins import Catalogue, faults, is_built_in
from ..proto.schema import Options, suggest, validate
from .base import Task, Turn

__all__ = ["TASKS", "Task", "Turn", "check_task", "faults_of", "make_task", "options_of", "own_options"]

_OPTIONS = {
    "forecast": "forecast.options:ForecastOptions",
    "labelling": "labelling.options:LabellingOptions",
    "mnist": "mnist.options:MnistOptions",
    "tabular": "tabular.options:TabularOptions",
    "trajectory": "trajectory.options:TrajectoryOptions",
    "vision": "vision.options:VisionOptions",
}
TASKS: Catalogue[Task[Any]] = Catalogue(
    "task",
    "bract.tasks",
    Task,
    "bract.tasks.Task",
    {name: f"{__name__}.{name}.task:{name.title()}" for name in _OPTIONS},
)


def options_of(name: str, home: Path | None = None) -> type[Options]:
    if name in _OPTIONS:
        options: type[Options] = resolve_name(f"{__name__}.{_OPTIONS[name]}")
        return options
    kind = TASKS.find(name, home)
    with faults(f"Task {name!r}"):
        return kind.schema()


def check_task(choice: Choice, home: Path | None = None) -> Options | None:
    """The options, or `BractError` at a wrong name or option. A hub without torch cannot check a plug-in's."""
    if choice.name in TASKS.installed() and not find_spec("torch"):
        return None
    return validate(options_of(choice.name, home), choice.options, where="task")


def make_task(
    choice: Choice, own: Mapping[str, Any] | None = None, *, site: str = "", home: Path | None = None
) -> Task[Any]:
    """The task that a configuration or a charter names, with the options that a site sets for itself."""
    kind = TASKS.find(choice.name, home)
    for key in own or {}:
        if key not in kind.site_options:
            remedy = suggest(key, [*kind.site_options, *SiteConfig.model_fields])
            raise BractError(f"Wrong configuration at sites.{site}: unknown key {key!r}. {remedy}")
    with faults_of(kind, choice):
        task = kind({**choice.options, **(own or {})})
    task.home, task.chartered = home or task.home, choice.options
    return task


def own_options(choice: Choice, settings: Mapping[str, Any], home: Path | None = None) -> dict[str, Any]:
    """What `--set` gives, or `BractError` unless a site may set that for itself."""
    allowed, own = TASKS.find(choice.name, home).site_options, {k.removeprefix("task."): v for k, v in settings.items()}
    for key in own.keys() - allowed:
        raise BractError(f"A site cannot set {key!r}.", suggest(key, allowed))
    return own


def faults_of(kind: type, choice: Choice) -> AbstractContextManager[None]:
    """Turns what a plug-in raises into an error with its file and line."""
    return nullcontext() if is_built_in(kind) else faults(f"Task {choice.name!r}", passing=BractError)
