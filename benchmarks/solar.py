"""Task `vision` on InfraredSolarModules: `python benchmarks/solar.py ARCHIVE [--seeds 1 2] [--out DIR]`.

For each seed, examples/solar with its baselines. Then ResNet-50 too, and the two fused.
"""

import argparse
import tarfile
import tempfile
import time
from pathlib import Path

import torch

from bract.decisions import decide
from bract.proto.model_file import task_of
from bract.simulation import simulate
from bract.tasks import make_task
from bract.tasks.metrics import classification

EXAMPLE = Path(__file__).parent.parent / "examples" / "solar"


def federate(data, out, seed, *, baselines, **settings):
    started, ends = time.monotonic(), []
    run = simulate(
        EXAMPLE / "federation.toml",
        out=out,
        settings={"split.data": str(data), "seed": seed, **settings},
        baselines=baselines,
        quiet=True,
        on_round=lambda _: ends.append(time.monotonic()),
    )
    summary = run.summary
    print(f"{out.name}: {ends[-1] - started:.0f} s to the last round, {summary.seconds:.0f} s on the ledger")
    print(f"  weights {', '.join(f'{site.weight:.1%}' for site in summary.sites.values())}")
    rows = {"federated": summary.sites["site-1"].metrics}
    if found := summary.baselines:
        rows |= {"pooled": found.pooled["site-1"], **{f"{site} alone": own for site, own in found.alone.items()}}
    for name, metrics in rows.items():
        show(name, metrics)
    return out


def fuse(data, runs):
    """Weights from the validation images; figures from the test images."""
    task = make_task(task_of(runs[0] / "model.safetensors"))
    rows = task.load(data, torch.device("cpu")).test.rows
    (cases := data.parent / "test.csv").write_text("image\n" + "\n".join(row.source.name(row.index) for row in rows))
    for given in ([runs[0]], [runs[1]], runs):
        started = time.monotonic()
        answer = decide("maintain", cases, knowledge=EXAMPLE / "knowledge.toml", runs=given, validation=data)
        chances = torch.tensor([[case.classes[name] for name in task.classes] for case in answer.cases])
        weights = " + ".join(f"{weight:.2f} {Path(name).name}" for name, weight in answer.fit.models.items())
        print(f"{len(rows):,} cases decided in {time.monotonic() - started:.0f} s")
        show(weights, classification(chances, torch.tensor([row.target for row in rows])))


def show(name, metrics):
    print(f"  {name}: accuracy {metrics['accuracy']:.2%}, macro-F1 {metrics['macro_f1']:.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="A .tar.gz with the folder ir_solar, of class folders.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--out", type=Path, help="Keep the runs there.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(arguments.archive) as archive:
        archive.extractall(folder, filter="data")
        data, out, first = Path(folder, "ir_solar"), arguments.out or Path(folder), arguments.seeds[0]
        small = federate(data, out / f"resnet18-{first}", first, baselines=True)
        larger = {"task.backbone": "resnet50", "rounds": 20, "task.epochs": 0.5}
        fuse(data, [small, federate(data, out / f"resnet50-{first}", first, baselines=False, **larger)])
        for seed in arguments.seeds[1:]:
            federate(data, out / f"resnet18-{seed}", seed, baselines=True)


if __name__ == "__main__":
    main()
