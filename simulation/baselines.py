"""What a federation is measured against: all the data in one place (paper 2, eq 9), and each site alone.

Each gets the federation's options, seed and rounds. The pooled run takes as many examples as all sites together.
"""

import math
import os
from pathlib import Path
from uuid import uuid4

import numpy as np

from ..proto.config import Config, StrategyChoice
from ..report.baselines import Baselines, Metrics
from ..tasks import check_task
from .workers import in_workers


def run_baselines(config: Config, home: Path) -> Baselines:
    plain = config.model_copy(update={"blend": 0, "strategy": StrategyChoice()})
    groups, job = [[*config.sites]] * (len(config.sites) > 1) + [[name] for name in config.sites], uuid4().hex
    workers = min(len(groups), os.cpu_count() or 1)
    results = in_workers(
        _train,
        [(job, plain, home, names) for names in groups],
        workers=workers,
        threads=max(1, (os.cpu_count() or 1) // min(workers, 4)),
        remedy="If memory ran out, try smaller data or --no-baselines.",
    )
    trained = list(results)
    alone = {name: own for _, each in trained[-len(config.sites) :] for name, own in each.items()}
    return Baselines(metric=trained[0][0], pooled=trained[0][1] if groups[1:] else {}, alone=alone)


def _train(job: str, config: Config, home: Path, names: list[str]) -> tuple[str, dict[str, Metrics]]:
    """Train on those sites' data with no attack, and test at each of them."""
    from ..clients.conduct import Conduct
    from .rereader import Rereader  # only a worker needs torch

    if (options := check_task(config.task, home)) and (key := options.width_option):
        # A site alone has its own width, and the pooled run the shared model's.
        width = {key: (config.task if names[1:] else config.sites[names[0]]).options[key]}
        even = {name: site.model_copy(update=width) for name, site in config.sites.items()}
        config = config.model_copy(update={"task": config.task.model_copy(update=width), "sites": even})
    sites = [Rereader(job, name, config, Conduct(), home) for name in names]
    learner, task, size = sites[0], sites[0].task, sum(site.size for site in sites)
    data = task.pooled([site.data for site in sites if site.size]) if size and sites[1:] else learner.data
    statistics = [site.statistics for site in sites if site.statistics is not None]
    model = learner.scaled(np.sum(statistics, axis=0)) if statistics else learner.first_model
    for round in range(1, config.rounds + 1 if size else 0):
        model = learner.apply(model, learner.fit(model, round, size if round > 1 else None, data))
    metrics = {site.name: site.metrics(model) for site in sites}
    return task.headline, {
        name: {key: value for key, value in own.items() if math.isfinite(value)} for name, own in metrics.items()
    }
