"""Folders of made-up images."""

import numpy as np
from PIL import Image

COLOURS = {"burnt": (200, 40, 40), "mossy": (40, 200, 40), "wet": (40, 40, 200)}


def picture(kind, seed, size=(40, 32)):
    noise = np.random.default_rng([seed, *kind.encode()]).normal(0, 30, (size[1], size[0], 3))
    return Image.fromarray((noise + COLOURS[kind.lower()]).clip(0, 255).astype(np.uint8))


def write_pictures(folder, kinds=COLOURS, count=30, start=0):
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        for seed in range(start, start + count):
            picture(kind, seed).save(folder / kind / f"{seed}.png")
    return folder


def pictures_config(folder, **task):
    """Each site lacks a class, or spells it its own way."""
    kinds = {"a": ["burnt", "mossy", "wet"], "b": ["mossy", "wet"], "c": ["Burnt", "WET"], "d": ["burnt", "mossy"]}
    options = {
        "weights": "none",
        "layers": 2,
        "image_size": 32,
        "epochs": 2,
        "batch_size": 16,
        "learning_rate": 0.003,
    } | task
    lines = ["rounds = 5", "task.name = 'vision'", *(f"task.{key} = {value!r}" for key, value in options.items())]
    for number, (site, own) in enumerate(kinds.items()):
        write_pictures(folder / site, own, start=100 * number)
        lines.append(f"sites.{site}.data = '{site}'")
    (folder / "vision.toml").write_text("\n".join(lines))
    return folder / "vision.toml"
