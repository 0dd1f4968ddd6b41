"""MNIST, or made-up digits in its format, and single runs of the arena in the test's own process."""

import gzip
import json
from pathlib import Path

import numpy as np

from bract.proto.settings import load_config
from bract.simulation.arena.bout import Bout


def idx(array):
    return b"".join(number.to_bytes(4) for number in (0x800 + array.ndim, *array.shape)) + array.astype("u1").tobytes()


def write_digits(folder, counts=(1500, 300)):
    """Each class is a noisy pattern of its own."""
    random = np.random.default_rng(0)
    patterns = np.kron(random.random((10, 7, 7)) < 0.3, np.ones((4, 4)))
    folder.mkdir(exist_ok=True)
    for part, count in zip(("train", "t10k"), counts, strict=True):
        labels = random.integers(10, size=count)
        images = (100 * patterns[labels] + random.normal(0, 120, (count, 28, 28))).clip(0, 255)
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images), 1))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels)))
    return folder


def digits_config(folder, data=None, sites=5, rounds=4):
    data = json.dumps(str(data or write_digits(folder / "digits")))
    path = folder / "digits.toml"
    path.write_text(
        f"rounds = {rounds}\ntask.name = 'mnist'\n[split]\ndata = {data}\nsites = {sites}\ndirichlet = 1\ntrim = true\n"
    )
    return path


def bout(config, attack=None, attackers=(), **settings):
    """`attackers` are the numbers of split sites, or names. A key's double underscore stands for a dot."""
    changes = {"encryption": "none"} | {key.replace("__", "."): value for key, value in settings.items()}
    names = tuple(f"site-{each}" if isinstance(each, int) else each for each in attackers)
    return Bout(str(config), load_config(config, changes.items()), Path(config).parent, attack, names)
