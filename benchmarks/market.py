"""The data market in paper 4's setting: MNIST, four nodes of 10,000 rows, 10% wrong labels, 2,000 test rows.

python benchmarks/market.py ../shared/data/mnist [--only purchase|fitting|payments|curves]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from bract.market.grower import grow
from bract.market.model import Model
from bract.market.questions import answers_of, questions_of
from bract.market.sheet import Sheet
from bract.tasks.mnist.idx import read_part
from bract.tasks.training import TableOptions

BRACT = Path(sys.executable).with_name("bract")
CLASSES = [*"0123456789"]
SEEDS, FOREST = (1, 2, 3), 100


class Setting:
    """A seed draws the 40,000 rows, and which of their labels are wrong."""

    def __init__(self, data, folder, seed, wrong=(0.1, 0.1, 0.1, 0.1)):
        self.folder, self.random = folder, np.random.default_rng(seed)
        (images, labels), test = read_part(data, "train"), read_part(data, "t10k")
        self.nodes = np.split(self.random.permutation(len(labels))[:40_000], 4)
        self.truth = labels[np.concatenate(self.nodes)].astype(np.int64)
        for name, rows, share in zip("ABCD", self.nodes, wrong, strict=True):
            self._write(name, images[rows], self.spoilt(labels[rows], share))
        self._write("T", test[0][:2000], test[1][:2000])

    def spoilt(self, labels, share):
        """That share gets another class; at 0.9 the labels are random."""
        return (labels + (self.random.random(len(labels)) < share) * self.random.integers(1, 10, len(labels))) % 10

    def _write(self, name, images, labels):
        table = pd.DataFrame(images.reshape(-1, 784)).add_prefix("pixel").assign(label=labels)
        table.to_csv(self.folder / f"{name}.csv", index=False)

    def buy(self, *options):
        """The whole command, from the CSV files to the report."""
        out = Path(tempfile.mkdtemp(dir=self.folder))
        command = [BRACT, "market", "simulate", "--requestor", "A.csv", "--test", "T.csv", "--target", "label"]
        command += [*(f"--provider={name}.csv" for name in "BCD"), "--out", out, *options]
        began = time.perf_counter()
        subprocess.run(command, check=True, cwd=self.folder, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began, json.loads((out / "summary.json").read_text()), out

    def binned(self):
        *own, test = (Sheet.read(self.folder / f"{name}.csv", "label", TableOptions()) for name in "ABCDT")
        questions = questions_of(own[0], own[0].numbered(CLASSES))
        answers = np.vstack([answers_of(sheet, questions) for sheet in own])
        labels = np.concatenate([sheet.numbered(CLASSES) for sheet in own])
        return answers, labels, answers_of(test, questions), test.numbered(CLASSES)


def purchase(data, folder):
    for seed in SEEDS:
        setting = Setting(data, folder, seed)
        cases = {"one tree": [], "no row limit": ["--fewest-rows=0"], "forest": [f"--trees={FOREST}"]}
        for name, options in [*cases.items()][: 3 if seed == SEEDS[0] else 1]:
            seconds, summary, out = setting.buy(*options)
            line = f"seed {seed}, {name}: {summary['accuracy_before']:.4f} to {summary['accuracy_after']:.4f}"
            if name == "no row limit":
                bought = Model.read(out / "trees.safetensors")
                pooled = Model(bought.brief, *grow(*setting.binned()[:2], 10).forest())
                line += f", {'identical to' if pooled.to_bytes() == bought.to_bytes() else 'UNLIKE'} the pooled tree"
            print(f"{line}; eq 8 {summary['mean_class_accuracy']:.3f}; {seconds:.1f} s", flush=True)


def fitting(data, folder):
    """In plaintext, on the same bins. Eq 10's efficiency is 100 times the accuracy over the seconds."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.tree import DecisionTreeClassifier

    warnings.filterwarnings("ignore")
    answers, labels, test, truth = Setting(data, folder, SEEDS[0]).binned()
    fitters = {
        "id3": lambda *rows: grow(*rows, 10).forest()[0],
        "improved": lambda *rows: grow(*rows, 10, criterion="improved").forest()[0],
        "scikit-learn's tree": DecisionTreeClassifier(criterion="entropy", random_state=0).fit,
        "the same, pruned": DecisionTreeClassifier(criterion="entropy", ccp_alpha=3e-4, random_state=0).fit,
        "our forest": lambda *rows: grow(*rows, 10, FOREST).forest()[0],
        "scikit-learn's forest": RandomForestClassifier(FOREST, random_state=0).fit,
        "scikit-learn's network": MLPClassifier(early_stopping=True, random_state=0).fit,
    }
    for name, fit in fitters.items():
        cells = []
        for count in (10_000, 20_000, 40_000):
            began = time.perf_counter()
            right = (fit(answers[:count], labels[:count]).predict(test) == truth).mean()
            seconds = time.perf_counter() - began
            cells.append(f"{right:.3f}, {seconds:.2f} s, {100 * right / seconds:.0f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def payments(data, folder):
    """Eq 9's quality of D falls, while B and C keep 0.9."""
    for wrong in (0, 0.3, 0.6, 0.9):
        summary = Setting(data, folder, SEEDS[0], (0.1, 0.1, 0.1, wrong)).buy()[1]
        print(f"quality {1 - wrong:.1f}: accuracy {summary['accuracy_after']:.3f}; {summary['payments']}", flush=True)


def curves(data, folder):
    """Accuracy by volume and by quality (the paper's figures 4 to 6), on pooled rows."""
    setting = Setting(data, folder, SEEDS[0])
    answers, _, test, truth = setting.binned()
    for wrong in (0, 0.1, 0.2, 0.4):
        labels = setting.spoilt(setting.truth, wrong)
        trees = (
            grow(answers[:count], labels[:count], 10).forest()[0] for count in (2500, 5000, 10_000, 20_000, 40_000)
        )
        print(f"| {1 - wrong:.1f} | {' | '.join(f'{(tree.predict(test) == truth).mean():.3f}' for tree in trees)} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (purchase, fitting, payments, curves)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    given = parser.parse_args()
    for part in [given.only] if given.only else parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](given.data, Path(temporary))
