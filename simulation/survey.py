"""Completing a simulation's task from what one person can see of all the sites."""

from contextlib import suppress
from pathlib import Path

from ..proto.config import Config, TaskChoice
from ..proto.errors import BractError
from ..proto.schema import Options, validate
from ..strategies.rules import fewest_holders
from ..tasks import check_task, faults_of, make_task
from ..tasks.forecast.options import ForecastOptions, spelt


def surveyed(config: Config, home: Path) -> Config:
    """`config` with the options that follow from the data, such as the classes. A real hub must be told those."""
    options = check_task(config.task, home)
    if options is None:
        return config
    if isinstance(options, ForecastOptions) and "resample" not in options.model_fields_set:
        return _with_shared_step(config, options)
    if {*options.surveyed} - options.model_fields_set:
        task = make_task(config.task, home=home)
        with faults_of(type(task), config.task):
            found = task.survey([*dict.fromkeys(site.data for site in config.sites.values())])
        given = config.task.options
        tables = {key: each | given[key] for key, each in found.items() if isinstance(each, dict) and key in given}
        config = config.model_copy(update={"task": TaskChoice(name=config.task.name, **(found | given | tables))})
        check_task(config.task, home)
    return _with_shared_width(config, options) if options.width_option else config


def _with_shared_step(config: Config, options: ForecastOptions) -> Config:
    """A series has the default step, unless a site's readings are further apart than that."""
    from ..tasks.cleaner import Cleaner
    from ..tasks.forecast.series import read_readings

    step = options.resample
    for site in {site.data: site for site in config.sites.values()}.values():
        with suppress(BractError):  # the site will say what is wrong
            own = validate(ForecastOptions, config.task.options | site.options)
            step = read_readings(site.data, own, Cleaner()).lengthened(step)
    if step == options.resample:
        return config
    config = config.model_copy(update={"task": config.task.model_copy(update={"resample": spelt(step)})})
    check_task(config.task)
    return config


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
