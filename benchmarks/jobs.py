"""A job of five sites for every task, on made-up data of any size. No default was tuned on it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).absolute().parent.parent / "tests"))

from bract.tasks.scaffold import new_task
from digits import write_digits
from pictures import write_pictures
from roads import reactions, rings, saved, traffic

SITES = range(5)


def forecast(folder, rows):
    """Two years of readings, or hourly ones if that is less."""
    times = pd.date_range("2023-01-01", periods=rows, freq=f"{min(3600, 730 * 86_400 // rows)}s")
    for site in SITES:
        daily = np.sin(2 * np.pi * (times.hour + site) / 24) + 0.5 * (times.dayofweek < 5)
        load = 50 + 10 * daily + np.random.default_rng(site).normal(size=rows)
        saved(pd.DataFrame({"time": times, "load": np.round(load, 3)}), folder / f"{site}.csv")
    return {"task.name": "forecast"}


def tabular(folder, rows):
    for site in SITES:
        saved(reactions(rows, site), folder / f"{site}.csv")
    return {"task.name": "tabular", "task.target": "yield", "task.classes": [1, 2], "strategy.name": "weighted"}


def labelling(folder, rows):
    for site in SITES:
        saved(rings(rows, site), folder / f"{site}.csv")
    return {"task.name": "labelling", "task.labelled": 0.1}


def trajectory(folder, rows):
    for site in SITES:
        saved(traffic(rows // 400, seed=site), folder / f"{site}.csv")
    return {"task.name": "trajectory"}


def vision(folder, rows):
    """An image for every 100 rows that a table would have."""
    for site in SITES:
        write_pictures(folder / str(site), count=max(20, rows // 300), start=site * 10**6)
    return {"task.name": "vision", "task.weights": "none"}


def mnist(folder, rows):
    for site in SITES:
        write_digits(folder / str(site), (rows // 4, rows // 20))
    return {"task.name": "mnist"}


def own(folder, rows):
    """What `bract new task` writes."""
    source = new_task("mine", folder)
    for site in SITES:
        points = np.random.default_rng(site).uniform(-2, 2, (rows // 10, 2))
        table = pd.DataFrame(points, columns=["x", "y"]).assign(ring=np.hypot(*points.T).astype(int))
        saved(table, folder / f"{site}.csv")
    return {"task.name": f"{source}:Mine"}


TASKS = {make.__name__: make for make in (forecast, tabular, labelling, trajectory, vision, mnist, own)}


def write_job(task, folder, rows, rounds):
    """Returns the configuration, and the first site's data."""
    folder.mkdir()
    terms = {"rounds": rounds} | TASKS[task](folder, rows)
    paths = [next(folder.glob(f"{site}*")) for site in SITES]
    terms |= {f"sites.s{site}.data": path.name for site, path in enumerate(paths)}
    (config := folder / "job.toml").write_text("".join(f"{key} = {json.dumps(each)}\n" for key, each in terms.items()))
    return config, paths[0]
