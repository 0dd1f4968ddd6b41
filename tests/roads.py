"""Made-up traffic and tables, in the formats of tasks trajectory, labelling and tabular."""

import json

import numpy as np
import pandas as pd


def traffic(scenes=4, vehicles=8, frames=50, seed=0):
    """Each vehicle takes on the speed of the one ahead, on a road that points anywhere."""
    random, rows = np.random.default_rng(seed), []
    for scene in range(scenes):
        places, speeds = 20.0 * np.arange(vehicles), random.uniform(0.5, 1.5, vehicles)
        way = np.exp(2j * np.pi * random.random())
        for frame in range(frames):
            speeds[:-1] += 0.05 * np.diff(speeds)
            places += speeds
            rows += [(f"road-{scene}", frame, f"car{n}", z.real, z.imag) for n, z in enumerate(places * way + 500)]
    return pd.DataFrame(rows, columns=["scene", "frame", "vehicle", "x", "y"]).round(4)


def rings(count=1200, seed=0):
    """Two rings, which few labels do not outline and the unlabelled rows do. Only `across` and `up` matter."""
    random = np.random.default_rng(seed)
    outer = random.random(count) < 0.5
    points = np.exp(2j * np.pi * random.random(count)) * (1 + outer + 0.08 * random.normal(size=count))
    columns = {
        "across": 1013 + 5 * points.real,
        "up": points.imag / 1000,
        "shift": random.choice(["day", "night"], count),
    }
    return pd.DataFrame({"id": range(count), **columns, "label": np.where(outer, "Outer", "Inner")}).round(7)


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def reactions(count=900, seed=0):
    """`yield` rises with heat up to a peak, and more on Pt. The columns' units differ by 10^9."""
    random = np.random.default_rng(seed)
    heat, pressure = random.uniform(-1, 1, (2, count))
    catalyst = random.choice(["Pt", "Pd", "Ni on alumina"], count)
    amount = 2 - 2 * (heat - 0.3) ** 2 + 0.5 * pressure + 0.7 * (catalyst == "Pt") + 0.02 * random.normal(size=count)
    columns = {"heat": 1e6 + 3e4 * heat, "pressure": pressure / 1000, "catalyst": catalyst}
    return pd.DataFrame({"id": range(count), **columns, "yield": amount}).round(7)


def reactions_config(folder, sites="abc", **terms):
    """Each lab has its own range of heat."""
    table = reactions(300 * len(sites))
    terms = {"strategy.name": "weighted", "task.classes": [1, 2], "task.hidden": 6} | terms
    for site, rows in zip(sites, np.split(table["heat"].argsort().to_numpy(), len(sites)), strict=True):
        terms[f"sites.{site}.data"] = saved(table.iloc[np.sort(rows)], folder / f"{site}.csv").name
    lines = [f"{key} = {json.dumps(value)}" for key, value in terms.items()]
    (folder / "labs.toml").write_text("\n".join(['task.name = "tabular"', 'task.target = "yield"', *lines]))
    return folder / "labs.toml"
