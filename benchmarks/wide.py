"""Every task through every command and Python call, on a small and a large input.

`simulate` stands beside the same reading, training and judging with no federation: one site after another in this
process, divided by the cores that the sites could share. `predict` stands beside a process that imports torch and has
pandas read the file and write it again, and `export` beside one in which torch exports a single layer.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import torch
from demo import timed
from jobs import TASKS, write_job

from bract.audit import audit
from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.decisions import decide, export, predict
from bract.proto.settings import load_config
from bract.simulation.survey import surveyed

ROUNDS = 5
COPY = "import sys, torch, pandas; pandas.read_csv(sys.argv[1]).to_csv('copy.csv')"
LAYER = "import torch; torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.zeros(2, 2),), 'layer.onnx')"
KNOWLEDGE = """format = 1
solutions = {dry = "Dry it", scrap = "Scrap it"}
classes = {wet = "dry", mossy = "dry", burnt = "scrap"}
requirements.fix.rules = [{name = "burnt", when = {class = "burnt"}, suggest = "scrap"}]
"""


def seconds(work, *arguments, **options):
    start = time.monotonic()
    work(*arguments, **options)
    return time.monotonic() - start


def python(*arguments):
    return seconds(subprocess.run, [sys.executable, "-c", *arguments], check=True, capture_output=True)


def bare(path):
    config = surveyed(load_config(path), path.parent)
    for name, site in config.sites.items():
        learner = Learner(name, config.terms, site, Conduct(), home=path.parent)
        model = learner.first_model if learner.statistics is None else learner.scaled(learner.statistics)
        for round in range(1, config.rounds + 1):
            learner.error(model := learner.apply(model, learner.train(model, round, None)))
        learner.metrics(model)


def row(task, rows):
    """A cell has the command's seconds, then the Python call's, and the command's ratio to its baseline."""
    config, data = write_job(task, Path("job").absolute(), rows, ROUNDS)
    file = load_config(config).task.name if task == "own" else None
    given = ["--task", file] * bool(file)
    whole, training = timed("simulate", config, "--out", "run"), seconds(bare, config) / min(5, os.cpu_count())
    cells = [f"{whole:.1f}, of which {training:.1f}", f"{timed('audit', 'run'):.1f}, {seconds(audit, 'run'):.2f}"]
    call = seconds(predict, "run", data, task=file, out="call.csv")
    command = timed("predict", "run", data, "--out", "command.csv", *given)
    cells.append(f"{command:.1f}, {call:.2f}" + (f" ({command / python(COPY, data):.1f}x)" if data.suffix else ""))
    call = seconds(export, "run", "call.onnx", data=data, task=file)
    command = timed("export", "run", "--data", data, *given)
    cells.append(f"{command:.1f}, {call:.1f} ({command / python(LAYER):.1f}x)")
    print(f"| `{task}` | {rows:,} | {' | '.join(cells)} |", flush=True)
    if task == "vision":
        Path("rules.toml").write_text(KNOWLEDGE)
        command = timed("decide", "fix", data, "--knowledge", "rules.toml", "--run", "run", "--validation", data)
        call = seconds(decide, "fix", data, knowledge="rules.toml", runs=["run"], validation=data)
        print(f"decide, {len([*data.rglob('*.png')]):,} images: {command:.1f}, {call:.1f}")
    if task == "tabular":
        print(f"arena, 2 runs: {timed('arena', config, '--strategy=poq', '--attack=sign-flip', '--out=arena'):.1f}")
    if task == "labelling":
        market = "--requestor=job/0.csv", "--test=job/1.csv", *(f"--provider=job/{site}.csv" for site in "234")
        print(f"market simulate: {timed('market', 'simulate', *market, '--target=label', '--out=bought'):.1f}")
        print(f"predict with its tree: {timed('predict', 'bought', data, '--out', 'tree.csv'):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TASKS, nargs="+", default=TASKS)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 100_000], help="at each site")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command in ("--help", "list", "new strategy one", "new task other"):
            print(f"{command}: {timed(*command.split()):.2f}")
    print("| Task | Rows | simulate | audit | predict | export |")
    for task in arguments.only:
        for rows in arguments.rows:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                row(task, rows)


if __name__ == "__main__":
    main()
