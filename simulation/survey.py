"""Completing a simulation's task from what one person can see of all the sites."""

from pathlib import Path

from ..proto.config import Config, TaskChoice
from ..tasks import check_task, faults_of, make_task


def surveyed(config: Config, home: Path) -> Config:
    """`config` with the options that follow from the data, such as the classes. A real hub must be told those."""
    options = check_task(config.task, home)
    if not (options and {*options.surveyed} - options.model_fields_set):
        return config
    task = make_task(config.task, home=home)
    with faults_of(type(task), config.task):
        found = task.survey([*dict.fromkeys(site.data for site in config.sites.values())])
    choice = TaskChoice(name=config.task.name, **(found | config.task.options))
    check_task(choice, home)
    return config.model_copy(update={"task": choice})
