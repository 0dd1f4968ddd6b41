"""Task tabular on the gas turbine's NOX classes: accuracy beside pooled and alone, `lm`'s speed, and scale.

python benchmarks/tabular.py ../shared/data/gas_turbine/gas_turbine.csv.gz [--only accuracy|lm|scale|onnx]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

CUTS = [59.673, 68.484]
SITES = [("lm", 16), ("br", 24), ("scg", 32)]
SEEDS = (1, 2, 3)
SPLITS = {"blocks": {"split": "blocks"}, "last 30%": {"split": "blocks", "blocks": 1}, "random": {"split": "random"}}
TASK = {"name": "tabular", "target": "NOX", "classes": CUTS, "test": 0.3, "validation": 0.05}
BRACT = Path(sys.executable).with_name("bract")


def configuration(folder, table, thirds, **terms):
    """Each site has a third of the years; or else the rows are dealt out evenly."""
    folder.mkdir(exist_ok=True)
    terms = {"strategy.name": "weighted"} | {f"task.{key}": value for key, value in TASK.items()} | terms
    for number, (optimizer, hidden) in enumerate(SITES, 1):
        terms |= {f"sites.site-{number}.optimizer": optimizer, f"sites.site-{number}.hidden": hidden}
        if thirds:
            table[np.arange(len(table)) * 3 // len(table) == number - 1].to_csv(folder / f"{number}.csv", index=False)
            terms[f"sites.site-{number}.data"] = f"{number}.csv"
    if not thirds:
        table.to_csv(folder / "all.csv", index=False)
        terms |= {"split.data": "all.csv", "split.sites": 3}
    (folder / "run.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in terms.items()))
    return folder / "run.toml"


def one_run(path):
    """Percent right over all sites' test rows; and for `own`, each site on its own rows."""
    import torch

    from bract.clients.conduct import Conduct
    from bract.clients.learner import Learner
    from bract.proto.settings import load_config
    from bract.simulation.arena.ring import Ring
    from bract.simulation.survey import surveyed
    from bract.tasks import Turn
    from bract.tasks.tabular.task import Tabular

    config = surveyed(load_config(path), path.parent)
    sites = {n: Learner(n, config.terms, site, Conduct(), split=config.split) for n, site in config.sites.items()}
    model, parts = Ring(config.terms, sites, path.parent).play({}), [site.data for site in sites.values()]

    def accuracies(optimizer, hidden, data):
        """Trained in one place for 40 rounds' worth of steps. The round that validates best counts."""
        torch.manual_seed(config.seed)
        task = Tabular(config.task.options | {"optimizer": optimizer, "hidden": hidden})
        task.scale_by(network := task.model(), task.statistics(data))
        judges, tried = [data] if any(data is each for each in parts) else parts, []
        for round in range(40):
            task.train(network, data, Turn(round / 40, (round + 1) / 40))
            error = sum(task.error(network, each) for each in judges)
            tried.append((error, [task.metrics(network, each)["accuracy"] for each in parts]))
        return min(tried)[1]

    pooled = sites["site-1"].task.pooled(parts)
    alone = np.array([accuracies(*own, data) for own, data in zip(SITES, parts, strict=True)])
    shared = [site.metrics(model) for site in sites.values()]
    own = [(site.widened(model) or (None, figures))[1] for site, figures in zip(sites.values(), shared, strict=True)]
    figures = [[each["accuracy"] for each in shared], accuracies("lm", 16, pooled), alone, accuracies("lm", 32, pooled)]
    return [100 * np.mean(each) for each in (*figures, [each["accuracy"] for each in own], alone.diagonal())]


def accuracy(table, folder, rounds):
    from bract.simulation.workers import in_workers

    cases = [(thirds, split) for thirds in (False, True) for split in SPLITS]
    paths = [
        configuration(
            folder / f"{number}-{seed}", table, thirds, rounds=rounds, seed=seed,
            **{f"task.{key}": value for key, value in SPLITS[split].items()},
        )
        for number, (thirds, split) in enumerate(cases)
        for seed in SEEDS
    ]  # fmt: skip
    results = in_workers(one_run, [(path,) for path in paths], workers=None, threads=1, remedy="")
    print(
        "| Sites | Split | Federated | Pooled | Alone | Pooled, 32 units | Own model, at home | Alone, at home | Gaps |"
    )
    for thirds, split in cases:
        runs = np.array([*islice(results, len(SEEDS))])
        cells = [f"{each:.1f}" for each in runs.mean(axis=0)] + [" ".join(f"{g:.1f}" for g in runs[:, 1] - runs[:, 0])]
        print(f"| {'thirds' if thirds else 'dealt'} | {split} | {' | '.join(cells)} |", flush=True)


def lm(table, folder, _):
    """On one thread each, from scaled rows in memory. The validation of our steps is timed too."""
    import torch
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import threadpool_limits

    from bract.tasks import Turn
    from bract.tasks.tabular.task import Tabular

    warnings.filterwarnings("ignore")
    torch.set_num_threads(1)
    table.to_csv(folder / "all.csv", index=False)
    peers = {
        "relu, adam (default)": {},
        "logistic, adam": {"activation": "logistic"},
        "relu, lbfgs": {"solver": "lbfgs"},
    }
    for split in ("blocks", "random"):
        options = {"target": "NOX", "classes": CUTS, "features": [*table.columns[:-1]], "steps": 1, "split": split}
        task = Tabular(options | {"validation": 0.3, "test": 0})
        data = task.validating(task.load(folder / "all.csv", torch.device("cpu")))
        mean, deviation = data.train.features.mean(dim=0), data.train.features.std(dim=0)
        train, held = (((part.features - mean) / deviation).float().numpy() for part in (data.train, data.test))
        for name, peer in peers.items():
            rows = []
            for seed in SEEDS:
                with threadpool_limits(1):
                    began = time.perf_counter()
                    fitted = MLPClassifier((16,), random_state=seed, **peer).fit(train, data.train.labels.numpy())
                    theirs, goal = time.perf_counter() - began, fitted.score(held, data.test.labels.numpy())
                    torch.manual_seed(seed)
                    began, ours = time.perf_counter(), np.inf
                    task.scale_by(network := task.model(), task.statistics(data))
                    for _ in range(100):
                        task.train(network, data, Turn(0, 1))
                        if task.metrics(network, data)["accuracy"] >= goal:
                            ours = time.perf_counter() - began
                            break
                rows.append((100 * goal, theirs, ours, ours / theirs))
            goal, theirs, ours, _ = map(statistics.median, zip(*rows, strict=True))
            ratios = " ".join(f"{row[3]:.2f}" for row in rows)
            print(f"{split}, {name}: {goal:.1f}% in {theirs:.2f} s; lm in {ours:.2f} s; ratios {ratios}", flush=True)


def scale(table, folder, rounds):
    """The whole command. The rows are the turbine's, drawn again and blurred, so that all differ."""
    random, seconds = np.random.default_rng(0), []
    for count in (151_388, 1_513_880):
        rows = table.iloc[np.sort(random.integers(len(table), size=count))]
        rows = (rows + random.normal(0, 0.02, rows.shape) * table.std().to_numpy()).round(4)
        path = configuration(folder / str(count), rows, True, rounds=rounds, **{"task.split": "random"})
        began = time.perf_counter()
        subprocess.run([BRACT, "simulate", path, "--out", path.parent / "run"], check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
        print(f"{count:,} rows: {seconds[-1]:.1f} s, {seconds[-1] / seconds[0]:.1f} times the first", flush=True)


def onnx(table, folder, rounds):
    """It makes an environment that has onnxruntime alone, and compares on every row."""
    from bract.decisions import export, predict
    from bract.simulation import simulate

    run = simulate(configuration(folder, table, False, rounds=rounds), out=folder / "run", quiet=True).folder
    subprocess.run([sys.executable, "-m", "venv", folder / "edge"], check=True)
    subprocess.run([folder / "edge/bin/pip", "install", "--quiet", "onnxruntime"], check=True)
    program = (
        "import importlib.util, sys, numpy, onnxruntime; assert not importlib.util.find_spec('torch');"
        "rows = numpy.loadtxt(sys.argv[2], delimiter=',', skiprows=1)[:, :-1];"
        "print(*onnxruntime.InferenceSession(sys.argv[1]).run(['label'], {'numbers': rows})[0])"
    )
    command = [folder / "edge/bin/python", "-I", "-c", program, export(run), folder / "all.csv"]
    theirs = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    ours = predict(run, folder / "all.csv").sort_values("line")["label"]
    print(f"{(ours == theirs).sum():,} of {len(table):,} rows agree; {(run / 'model.onnx').stat().st_size:,} bytes")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, lm, scale, onnx)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=60)
    given = parser.parse_args()
    for part in [given.only] if given.only else parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](pd.read_csv(given.data), Path(temporary), given.rounds)
