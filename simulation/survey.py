"""Completing a simulation's task from what one person can see of all the sites."""

from pathlib import Path

from ..proto.config import Config, TaskChoice
from ..proto.schema import Options, validate
from ..strategies.rules import fewest_holders
from ..tasks import check_task, faults_of, make_task


def surveyed(config: Config, home: Path) -> Config:
    """`config` with the options that follow from the data, such as the classes. A real hub must be told those."""
    options = check_task(config.task, home)
    if options is None:
        return config
    if {*options.surveyed} - options.model_fields_set:
        task = make_task(config.task, home=home)
        with faults_of(type(task), config.task):
            found = task.survey([*dict.fromkeys(site.data for site in config.sites.values())])
        given = config.task.options
        tables = {key: each | given[key] for key, each in found.items() if isinstance(each, dict) and key in given}
        config = config.model_copy(update={"task": TaskChoice(name=config.task.name, **(found | given | tables))})
        check_task(config.task, home)
    return _with_shared_width(config, options) if options.width_option else config


def _with_shared_width(config: Config, options: Options) -> Config:
    """The model is as wide as enough sites are to hide each other."""
    key = str(options.width_option)
    sites, widths = {}, []
    for name, site in config.sites.items():
        own = {key: getattr(options, key)} | site.options
        validate(type(options), config.task.options | {key: own[key]}, where=f"sites.{name}")
        sites[name] = site.model_copy(update=own)
        widths.append(own[key])
    shared = sorted(widths, reverse=True)[: fewest_holders(config, len(sites))][-1]
    return config.model_copy(update={"task": config.task.model_copy(update={key: shared}), "sites": sites})
