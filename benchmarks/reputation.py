"""Strategy `reputation`: `python benchmarks/reputation.py FOLDER [--only PART...] [--seeds 1 2 3]`.

FOLDER holds `ngsim_scenes` and `mnist`. Part `speed` runs real processes, and needs the machine to itself. The others
run in one process by the arena's clock.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from graphs import each_way

from bract.clients.conduct import Conduct
from bract.proto.records import Intake
from bract.proto.settings import load_config
from bract.simulation import DEMO, simulate
from bract.simulation.arena import arena
from bract.simulation.arena.ring import Ring
from bract.simulation.rereader import Rereader

SLOWDOWNS = [1, 1, 1, 2, 5]


def configured(path, task, data, **split):
    lines = [f"split.{key} = {json.dumps(value)}" for key, value in ({"data": str(data)} | split).items()]
    path.write_text("\n".join([f"task.name = '{task}'", "strategy.name = 'reputation'", *lines]))
    return path


def speed(data, folder, seeds):
    roads = configured(
        folder / "roads.toml", "trajectory", data / "ngsim_scenes/ngsim_scenes.csv.gz", sites=5, dirichlet=0.1
    )
    (honest := folder / "demo.toml").write_text(
        "".join(f"sites.{file.stem}.data = {json.dumps(str(file))}\n" for file in sorted(DEMO.parent.glob("*.csv")))
    )
    for path, metric in ((roads, "ade"), (honest, "mae")):
        sites = list(load_config(path).sites)
        for seed in seeds:
            slowed = np.random.default_rng(seed).permutation(sites)
            settings = {f"sites.{site}.slowdown": each for site, each in zip(slowed, SLOWDOWNS, strict=True)}
            figures = {}
            for name, rounds in (("fedavg", 20), ("reputation", 16)):
                began, changes = time.monotonic(), {"seed": seed, "strategy.name": name, "rounds": rounds}
                run = simulate(path, out=folder / f"{metric}-{name}-{seed}", settings=settings | changes, quiet=True)
                error = statistics.fmean(site.metrics[metric] for site in run.summary.sites.values())
                figures[name] = error, run.summary.seconds, time.monotonic() - began
            slowest = run.summary.sites[slowed[-1]]
            print(
                f"{path.stem}, seed {seed}:",
                *(
                    f"{name} {metric} {error:.4f} in {ledger:.1f} s ({whole:.1f} s in all);"
                    for name, (error, ledger, whole) in figures.items()
                ),
                f"{figures['reputation'][1] / figures['fedavg'][1]:.2f} of the time;",
                f"the slowest spoke {slowest.exchanges} times, for a weight of {slowest.weight:.1%}",
                flush=True,
            )


class Remembering(Rereader):
    def carry_on(self, *given):
        self.own, notes = super().carry_on(*given)
        return self.own, notes


class Metered(Ring):
    moved = 0

    def ask(self, step, round, payloads=(), **how):
        replies = super().ask(step, round, payloads, **how)
        self.moved += sum(len(payload) for reply in replies.values() for payload in (*payloads, *reply))
        return replies


def play(path, slowdowns, settings):
    """Consistency is the share of test images on which a site's last own model agrees with the sites' majority."""
    torch.set_num_threads(1)
    config = load_config(path, settings.items())
    sites = {name: Remembering("digits", name, config, Conduct(), path.parent) for name in config.sites}
    ring = Metered(config.terms, sites, path.parent, dict(zip(sites, slowdowns, strict=False)))
    accuracy = sites["site-1"].metrics(ring.play({}))["accuracy"]
    answers = torch.stack([site.load(site.own)(site.data.test_images).argmax(dim=1) for site in sites.values()])
    return {
        "accuracy": 100 * accuracy,
        "consistency": 100 * float((answers == answers.mode(dim=0).values).double().mean()),
        "exchanges": sum(len(round[Intake].sites) for round in ring.transcript.closed) / len(sites),
        "passes": ring.clock.passes / len(sites),
        "MB": ring.moved / 1e6,
        "time": ring.clock.now,
    }


def show(label, runs):
    means = (f"{key} {statistics.fmean(run[key] for run in runs):.1f}" for key in runs[0])
    print(f"{label}:", ", ".join(means), "; accuracies", *(f"{run['accuracy']:.1f}" for run in runs), flush=True)


def exchanges(data, folder, seeds):
    """Every way has about as many passes."""
    ways = {
        f"every {passes}": {"rounds": 48 // passes, "strategy.silence": passes, "strategy.threshold": 1e6}
        for passes in (1, 2, 3, 6)
    }
    ways["by reputation"] = {"rounds": 16, "strategy.silence": 4, "strategy.threshold": 1}
    for alpha in (1, 0.2):
        path = configured(folder / "digits.toml", "mnist", data / "mnist", sites=5, dirichlet=alpha, trim=True)
        for label, runs in each_way(play, ways, seeds, path, ()):
            show(f"alpha {alpha}, {label}", runs)


def selection(data, folder, seeds):
    path = configured(folder / "digits.toml", "mnist", data / "mnist", sites=10, dirichlet=0.3, trim=True)
    plain = {"rounds": 60, "encryption": "none"}
    ways = {way: plain | {"strategy.selection": way} for way in ("all", "learnt", "random", "fastest")}
    for way, runs in each_way(play, ways, seeds, path, 2 * SLOWDOWNS):
        show(way, runs)


def poisoning(data, folder, seeds):
    for sites, attackers, rounds in ((5, 2, 30), (10, 4, 45)):
        path = configured(
            folder / "digits.toml", "mnist", data / "mnist", sites=sites, dirichlet=1 if sites == 5 else 0.3, trim=True
        )
        results = arena(
            path,
            strategies=["reputation"],
            attackers=[attackers],
            seeds=seeds,
            out=folder / f"arena-{sites}",
            settings={"rounds": rounds},
            quiet=True,
        )
        print(
            f"{attackers} of {sites} attack, four times as fast as the rest;",
            f"alone {statistics.fmean(each.score for each in results.alone if each.attackers):.1%}",
        )
        for mean in results.means:
            cells = [cell for cell in results.cells if cell.attack == mean.attack]
            success = "" if mean.success is None else f", success {mean.success:.0f}%"
            weight = statistics.fmean(cell.attacker_weight for cell in cells)
            print(
                f"  {mean.attack}: loss {mean.loss:z.1f} (worst seed {max(c.loss for c in cells):z.1f}),",
                f"weight {weight:.0%}{success}",
                flush=True,
            )


def main():
    parts = {part.__name__: part for part in (speed, exchanges, selection, poisoning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            parts[name](arguments.folder.resolve(), Path(folder), arguments.seeds)


if __name__ == "__main__":
    main()
