"""Bract's encrypted round, checked (`poq`) and unchecked (`fedavg`), beside NVIDIA FLARE's unchecked one.

Each side counts the CPU time of every party, from updates in memory to each site holding the mean, and the bytes
up and down. Neither counts key generation, the network or the disk. The sides take turns, on the same updates.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # so that all of Bract's time is this process's

import numpy as np
from environments import PEERS, programs_of

from bract.crypto import gram
from bract.crypto.cipher import product
from bract.crypto.ckks import CkksCalculator, CkksKey, generate_keys
from bract.crypto.fixed import NORM, length, quantise
from bract.proto.charter import sha256
from bract.strategies import Evidence, rules
from bract.strategies.poq import PoQ

SEED = b"sketch seed"


def shapes_of(model):
    """FLARE encrypts tensor by tensor, and sends its public keys with each, so one long tensor is its best case."""
    if model == "1m":  # a 784-1024-192-10 perceptron
        return [(1024, 784), (1024,), (192, 1024), (192,), (10, 192), (10,)]
    if model.isdecimal():
        return [(int(model),)]
    from torchvision.models import resnet50

    from bract.proto.settings import load_config
    from bract.simulation import DEMO
    from bract.tasks import make_task

    module = resnet50() if model == "resnet50" else make_task(load_config(DEMO).task, {}).model()
    return [tensor.shape for tensor in module.parameters()]


class Bract:
    """Steps 1 to 5 of a round after the first, with each hash that the protocol takes of a ciphertext."""

    def __init__(self, checked):
        secret, evaluation = generate_keys()
        self.key, self.calculator, self.checked = CkksKey(secret), CkksCalculator(evaluation), checked

    def round(self, updates):
        start, count, size = time.process_time(), len(updates), len(updates[0])
        bound = 4 * statistics.median(map(length, updates))
        steps = [quantise(update, bound)[0] for update in updates]
        up, down = [self.key.encrypt(each) for each in steps], []
        sketches = [self.key.encrypt_sketch(each, SEED) if self.checked else None for each in steps]
        received = [self.calculator.receive(size, *two, SEED, among=count) for two in zip(up, sketches, strict=True)]
        quality = dict.fromkeys(map(str, range(count)), 1.0)
        if self.checked:
            direction = np.rint(updates[0] * (NORM / length(updates[0])))
            up += [*sketches, heading := self.key.encrypt_heading(direction, SEED)]
            down += [self.calculator.products(received, b"check seed"), self.calculator.progress(received, heading)]
            for place, own in enumerate(steps):
                matrix = gram.matrix(gram.disclose(*self.key.open_products(down[0], count, size), size), count)
                decrypted, expected = self.key.open_progress(down[1], count), product(own, direction, SEED)
                along = gram.vector(gram.disclose_progress(decrypted, gram.fit(matrix), place, expected))
            evidence = Evidence(20, 20, [*quality], [*quality], matrix * bound**2, bound, {}, along * bound)
            for _ in range(count + 1):  # the sites check the server's weights
                quality = PoQ().weigh({}, evidence)[1]
        weights = np.array([rules.integer_weights(quality, 3)[site] for site in quality])
        down.append(self.calculator.weighted_sum(received, weights.tolist()))
        for _ in updates:
            mean = self.key.open_sum(down[-1], size)
            mean /= weights.sum() * NORM
            square = length(mean) ** 2
            assert gram.bears_out(matrix, weights / weights.sum(), square, size) if self.checked else square <= 1
        for payload in 2 * up + (count + 1) * down:
            sha256(payload)
        mean *= bound
        seconds = time.process_time() - start
        assert length(mean[:size] - np.mean(updates, axis=0)) < 0.01 * length(mean)
        return {"seconds": seconds, "bytes": sum(map(len, up + count * down))}


def measure(shapes, sites, repeats, strategies):
    rng, ends = np.random.default_rng(0), np.cumsum([np.prod(shape) for shape in shapes])
    updates = list(0.01 * (rng.normal(size=(sites, ends[-1])) + rng.normal(size=ends[-1])))
    ours = {name: Bract(checked=name == "poq") for name in strategies}
    runs = {name: [] for name in ("flare", *ours)}
    command = [programs_of("flare") / "python", PEERS / "flare.py"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as flare,
    ):
        for site, update in enumerate(updates):
            parts = np.split(update.astype(np.float32), ends[:-1])
            np.savez(Path(folder, f"{site}.npz"), *map(np.reshape, parts, shapes))
        for _ in range(repeats):
            print(folder, file=flare.stdin)
            runs["flare"].append(json.loads(flare.stdout.readline()))
            for name, way in ours.items():
                runs[name].append(way.round(updates))
    return ends[-1], runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="1m", help="1m, demo, resnet50, or the length of a single tensor")
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print poq's two ratios alone")
    arguments = parser.parse_args()
    shapes, strategies = shapes_of(arguments.model), ["poq"] if arguments.json else ["poq", "fedavg"]
    size, runs = measure(shapes, arguments.sites, arguments.repeats, strategies)
    lines = [f"{size:,} parameters in {len(shapes)} tensors"]
    for name, own in runs.items():
        ratios = [theirs["seconds"] / each["seconds"] for theirs, each in zip(runs["flare"], own, strict=True)]
        speedup, fewer = statistics.median(ratios), runs["flare"][0]["bytes"] / own[0]["bytes"]
        if arguments.json and name == "poq":
            return print(json.dumps({"speedup": speedup, "bytes_ratio": fewer}))
        lines.append(
            f"{name:7}{statistics.median(each['seconds'] for each in own):7.2f} CPU s"
            f"{own[0]['bytes'] / arguments.sites / size:7.1f} bytes a parameter"
            + f"  {speedup:.2f}x less CPU ({min(ratios):.2f} to {max(ratios):.2f}), {fewer:.2f}x fewer bytes"
            * (name != "flare")
        )
    return print("\n".join(lines))


if __name__ == "__main__":
    main()
