"""Tasks `trajectory` and `labelling`: `python benchmarks/graphs.py FOLDER [--only PART] [--seeds 1 2 3]`.

FOLDER holds `ngsim_scenes`, `gas_turbine` and `mnist`. Runs are in one process and plain, as in the arena, which gives
the models that encryption would.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bract.clients.conduct import Conduct
from bract.proto.settings import load_config
from bract.simulation.arena.ring import Ring
from bract.simulation.rereader import Rereader
from bract.simulation.survey import surveyed
from bract.simulation.workers import in_workers
from bract.tasks.labelling import sheet
from bract.tasks.labelling.task import Rows
from bract.tasks.metrics import classification
from bract.tasks.mnist.idx import read_part

ROADS = ["Peach", "Lanker", "US101"]
STRATEGIES = {
    "reputation": {"strategy.name": "reputation"},
    "reputation, held back": {"strategy.name": "reputation", "strategy.silence": 1, "strategy.mu": 0.01},
    "fedavg": {"strategy.name": "fedavg"},
    **{f"fedprox, mu {mu}": {"strategy.name": "fedprox", "strategy.mu": mu} for mu in (0.01, 0.001)},
}
ALONE = {"task.unlabelled": 0, "task.smoothness": 0}


def federate(path, settings):
    torch.set_num_threads(1)
    config = surveyed(load_config(path, ({"encryption": "none"} | settings).items()), path.parent)
    job = f"{path} {config.task}"
    sites = {name: Rereader(job, name, config, Conduct(), path.parent) for name in config.sites}
    site, model = next(iter(sites.values())), Ring(config.terms, sites, path.parent).play({})
    return site, model


def configured(folder, stem, data, **task):
    lines = [f"task.{key} = {json.dumps(value)}" for key, value in task.items()]
    (path := folder / f"{stem}.toml").write_text(
        "\n".join([*lines, f"split.data = {json.dumps(str(data))}", "split.sites = 5"])
    )
    return path


def each_way(work, ways, seeds, *given):
    """Each way's name, and its result for each seed."""
    calls = [(*given, settings | {"seed": seed}) for settings in ways.values() for seed in seeds]
    results = in_workers(work, calls, workers=None, threads=1, remedy="")
    return zip(ways, zip(*[results] * len(seeds), strict=True), strict=True)


def drive(path, settings):
    site, model = federate(path, {"split.dirichlet": 0.1} | settings)
    return site.metrics(model)


def trajectory(data, folder, seeds):
    for road in ROADS:
        path = configured(
            folder, road, data / "ngsim_scenes/ngsim_scenes.csv.gz", name="trajectory", test_scenes=f"*{road}*"
        )
        for name, runs in each_way(drive, STRATEGIES, seeds, path):
            ade, fde, straight = (
                statistics.fmean(run[key] for run in runs) for key in ("ade", "fde", "constant_velocity_ade")
            )
            each = ", ".join(f"{run['ade']:.3f}" for run in runs)
            print(
                f"{road} held out, {name}: ADE {ade:.3f} ({each}), {1 - ade / straight:.1%} below {straight:.3f};",
                f"FDE {fde:.2f}",
            )


def tables(data):
    """Each with the rows to train on and those to test on. Neighbouring hours are alike, so they go in blocks."""
    turbine = pd.read_csv(data / "gas_turbine/gas_turbine.csv.gz")
    turbine["label"] = pd.cut(turbine.pop("NOX"), [0, 59.673, 68.484, np.inf], labels=["low", "medium", "high"])
    is_tested = turbine.index // 200 % 4 == 3
    yield "turbine", turbine[~is_tested], turbine[is_tested]
    images, labels = (each[:20_000] for each in read_part(data / "mnist", "train"))
    cells = images[:, 4:24, 4:24].reshape(-1, 5, 4, 5, 4).mean(axis=(2, 4)).reshape(-1, 25)
    digits = pd.DataFrame(cells.round(1)).add_prefix("cell_").assign(label=labels)
    yield "digits", digits[:15_000], digits[15_000:]


def label(path, test, settings):
    few = {"task.labelled": 0.05, "task.test": 0, "task.validation": 0.05}
    site, model = federate(path, few | STRATEGIES["reputation"] | settings)
    module, options = site.load(model), site.task.options
    table = sheet.read_sheet(test, options, [])
    rows = Rows(torch.tensor(sheet.features_of(table, options)), torch.tensor(sheet.labels_of(table, options)))
    return classification(module(rows.features), rows.labels) | site.task.perturbation_costs(module, rows)


def labelling(data, folder, seeds):
    for name, train, test in tables(data):
        train.to_csv(folder / f"{name}.csv", index=False), test.to_csv(folder / "test.csv", index=False)
        path = configured(folder, name, folder / f"{name}.csv", name="labelling")
        ways = {"all rows": {}, **{f"labelled rows, noise {n}": ALONE | {"task.noise": n} for n in (0.1, 0.3, 0.6)}}
        for way, runs in each_way(label, ways, seeds, path, folder / "test.csv"):
            accuracy, salient, random = (
                statistics.fmean(run[key] for run in runs) for key in ("accuracy", "salient_cost", "random_cost")
            )
            each = ", ".join(f"{run['accuracy']:.1%}" for run in runs)
            print(
                f"{name}, {way}: {accuracy:.1%} ({each});",
                f"perturbing costs {salient:.1%} against {random:.1%}, {salient / random:.1f}x",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", choices=["trajectory", "labelling"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in (part for part in (trajectory, labelling) if arguments.only in (None, part.__name__)):
            part(arguments.folder.resolve(), Path(folder), arguments.seeds)


if __name__ == "__main__":
    main()
