"""`poq` beside undefended `fedavg` and four plaintext defences, on MNIST and on ten utilities' load.

FOLDER holds `mnist`, with its four IDX files, and `eia930_load`, with a CSV file a utility. Each arena's JSON and
plot go under --out, and the figures that the docs give are printed at the end.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from bract.simulation.arena import arena
from bract.simulation.attacks.adaptive import Adaptive


class Patient(Adaptive):
    """Be honest for eight rounds, and adaptive from then on."""

    def forge(self, scene):
        return scene.own if scene.round <= 8 else super().forge(scene)


def cells(results, **wanted):
    return [cell for cell in results.cells if all(getattr(cell, key) == value for key, value in wanted.items())]


def spread(results, figure, digits=1, **wanted):
    values = [getattr(cell, figure) for cell in cells(results, **wanted)]
    return f"{statistics.fmean(values):z.{digits}f} (worst seed {max(values):z.{digits}f})"


def calm(results):
    """With no attacker: the loss against fedavg, and the least that a site keeps of its fedavg share."""
    shares = {each.seed: each.weights for each in results.alone if not each.attackers}
    own = cells(results, strategy="poq", attack="none")
    kept = min(weight / shares[cell.seed][site] for cell in own for site, weight in cell.weights.items())
    return f"no attacker: loss {spread(results, 'loss', 2, strategy='poq', attack='none')}, least share kept {kept:.0%}"


def mnist(data, run):
    config = f"rounds = 30\ntask.name = 'mnist'\nsplit.trim = true\nsplit.data = {json.dumps(str(data / 'mnist'))}\n"
    for alpha in (1, 0.3):
        results = run(f"mnist-{alpha}", config, attackers=[2, 4], settings={"split.dirichlet": alpha})
        yield f"MNIST, alpha {alpha}, {calm(results)}"
        for count in (2, 4):
            alone = statistics.fmean(each.score for each in results.alone if each.attackers == count)
            yield f"  {count} attacking; the honest sites alone reach {alone:.1%}"
            for worst in (each for each in results.worst if each.attackers == count):
                own = {"strategy": worst.strategy, "attackers": count}
                yield (
                    f"    {worst.strategy:15} worst case {spread(results, 'loss', attack=worst.attack, **own)} by "
                    f"{worst.attack}; backdoor {spread(results, 'success', attack='backdoor', **own)}; "
                    f"shaped {spread(results, 'success', attack='shaped-backdoor', **own)}"
                )
    hardest = {"split.dirichlet": 0.3}
    limits = {
        "patient": ([f"{__file__}:Patient"], hardest),
        "unbalanced": (["sign-flip", "backdoor", "adaptive"], hardest | {"task.balance": 0}),
    }
    for name, (attacks, settings) in limits.items():
        results = run(
            name, config, strategies=["poq", "nnm-trimmed"], attacks=attacks, attackers=[4], settings=settings
        )
        yield f"MNIST, alpha 0.3, {name}, {calm(results)}"
        for mean in (each for each in results.means if each.attackers):
            success = "" if mean.success is None else f", success {mean.success:.0f}%"
            yield f"    {mean.strategy:15} 4 by {mean.attack}: loss {mean.loss:z.1f}{success}"


def utilities(data, run):
    files = sorted((data / "eia930_load").glob("*.csv"))
    config = "".join(f"sites.{file.stem}.data = {json.dumps(str(file))}\n" for file in files)
    for name, counts, settings in (("utilities", [1, 2, 3, 4], {}), ("anchored", [5], {"anchor": files[0].stem})):
        results = run(
            name, config, strategies=["poq", "fedavg"], attacks=["tamper"], attackers=counts, settings=settings
        )
        yield f"{name.capitalize()}, {calm(results)}"
        for count in counts:
            for strategy in results.strategies:
                own = {"strategy": strategy, "attackers": count}
                success, loss = spread(results, "success", 2, **own), spread(results, "loss", **own)
                yield f"  {count} tampering, {strategy:7} success {success}, more MAE {loss}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs", time.strftime("benchmark-%Y%m%d-%H%M%S")))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", choices=["mnist", "utilities"])
    arguments, start = parser.parse_args(), time.monotonic()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def run(name, config, **plan):
        (path := arguments.out / f"{name}.toml").write_text(config)
        return arena(path, seeds=arguments.seeds, out=arguments.out / name, **plan)

    parts = [part for part in (mnist, utilities) if arguments.only in (None, part.__name__)]
    lines = [line for part in parts for line in part(arguments.folder.resolve(), run)]
    print("", *lines, f"It took {(time.monotonic() - start) / 60:.0f} min in all.", sep="\n")


if __name__ == "__main__":
    main()
