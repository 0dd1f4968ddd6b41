"""The demo through `bract simulate`, from the command's start to its exit, encrypted and plain."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BRACT = Path(sys.executable).with_name("bract")


def timed(*arguments):
    start = time.monotonic()
    subprocess.run([BRACT, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def run(seed, encryption, settings):
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--set={setting}" for setting in (f"seed={seed}", f"encryption={encryption}", *settings)]
        seconds, audit = timed("simulate", "--out", folder, *options), timed("audit", folder)
        sites = json.loads(Path(folder, "summary.json").read_text())["sites"].values()
    honest = [site for site in sites if not site["attack"]]
    ratio = statistics.fmean(site["metrics"]["mae"] / site["metrics"]["naive_mae"] for site in honest)
    print(
        f"seed {seed} {encryption:4}  {seconds:5.1f} s  audit {audit:.2f} s  "
        f"attackers' weight {sum(site['weight'] for site in sites if site['attack']):.2%}  "
        f"least honest weight {min(site['weight'] for site in honest):.1%}  MAE / naive {ratio:.3f}"
    )
    return {site["model_sha256"] for site in sites}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        models = run(seed, "ckks", arguments.set) | run(seed, "none", arguments.set)
        print(f"seed {seed}: {len(models)} distinct model among all sites of both runs")


if __name__ == "__main__":
    main()
