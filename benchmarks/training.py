"""A site's round of local training against a bare PyTorch loop: `python benchmarks/training.py [--device cuda]`.

Both get the same model, examples, batch size, optimiser and precision, on one thread. Bract's time includes loading
the shared model, augmentation and working out the update; the bare loop does none of those.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.proto.config import SiteConfig, TaskChoice, Terms
from bract.tasks.devices import fast_dtype
from bract.tasks.supervised import Classifier


class Table(Classifier):
    """So small a model that a step's overhead shows the most."""

    def model(self):
        return nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 4))

    def examples(self, path):
        return DataLoader(TensorDataset(torch.randn(20_000, 32), torch.randint(4, (20_000,))), 32)


def write_images(folder, count, size):
    random = np.random.default_rng(0)
    for index in range(count):
        (folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(*size, 3), dtype=np.uint8)).save(
            folder / "ab"[index % 2] / f"{index}.bmp"
        )
    return folder


def compare(title, task, data, device, repeats):
    terms = Terms(task=TaskChoice(**task, validation=0, test=0))
    site = Learner("a", terms, SiteConfig(data=data, device=device), Conduct(), home=Path())
    inputs, labels = torch.utils.data.default_collate([site.data.train[place] for place in range(site.size)])
    loader = DataLoader(
        TensorDataset(site.task.prepare(inputs, training=False), labels), 32, True, pin_memory=device != "cpu"
    )
    model = site.task.model().to(device)
    dtype = fast_dtype(torch.device(device)) if site.task.options.mixed_precision else None
    layout = torch.channels_last if inputs.ndim == 4 else torch.preserve_format

    def bare():
        optimizer = torch.optim.AdamW(model.parameters(), 0.001, fused=True)
        for batch, targets in loader:
            with torch.autocast(device, dtype, enabled=dtype is not None):
                outputs = model(batch.to(device, non_blocking=True, memory_format=layout))
            loss = nn.functional.cross_entropy(outputs.float(), targets.to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    def timed(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    pairs = [(timed(bare), timed(lambda: site.train(site.first_model, 2, None))) for _ in range(repeats + 1)][1:]
    ratios, (base, own) = [own / base for base, own in pairs], map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{title}, {site.size:,} examples: bare {base:.2f} s, Bract {own:.2f} s, "
        f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    torch.set_num_threads(1)
    compare("A network of 4,740 parameters", {"name": f"{__file__}:Table"}, Path(__file__), device, 9)
    with tempfile.TemporaryDirectory() as folder:
        cases = [("resnet18", (64, 40), 1024), *[("resnet50", (224, 224), 96)] * (device == "cuda")]
        for backbone, size, count in cases:
            data = write_images(Path(folder, backbone), count * (1 if device == "cpu" else 20), size)
            task = {
                "name": "vision",
                "backbone": backbone,
                "weights": "none",
                "image_size": size,
                "classes": ["a", "b"],
            }
            compare(f"{backbone} at {size[0]} by {size[1]}", task | {"epochs": 1}, data, device, 3)


if __name__ == "__main__":
    main()
