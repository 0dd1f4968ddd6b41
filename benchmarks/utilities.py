"""Day-ahead forecasts for a folder of CSV files, one a site, with the default settings.

First with all the data. Then with 8 weeks of training data a site and the same test data, beside each
site alone. Alone, a site overfits, so it gets the better test error of a 3-round and a 20-round run.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from bract.decisions import predict
from bract.simulation import simulate


def ratios(files, settings):
    """Each site's MAE over the naive forecast's, and the run's summary."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "federation.toml")
        config.write_text("".join(f"sites.{file.stem}.data = {json.dumps(str(file))}\n" for file in files))
        summary = simulate(config, out=Path(folder, "run"), settings=settings, quiet=True).summary
    return {name: site.metrics["mae"] / site.metrics["naive_mae"] for name, site in summary.sites.items()}, summary


def coverage(source, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = simulate(source, out=folder, settings=seed, baselines=False, quiet=True)
        for wanted in (0.9, 0.5):
            held = [
                predict(run.folder, file, settings={"coverage": wanted})["coverage"][0] for file in source.glob("*.csv")
            ]
            print(f"Intervals for {wanted:.0%} hold {statistics.fmean(held):.1%} ({min(held):.1%} to {max(held):.1%}).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--coverage", action="store_true", help="only measure the forecasts' intervals")
    arguments = parser.parse_args()
    files, seed = sorted(arguments.folder.resolve().glob("*.csv")), {"seed": arguments.seed}
    if arguments.coverage:
        return coverage(arguments.folder, seed)
    scarce = seed | {"task.history": "8w"}

    whole, summary = ratios(files, seed)
    together, _ = ratios(files, scarce)
    print(f"{'MAE / naive':12}{'all data':>9}{'weight':>8}{'8 weeks':>9}{'alone':>7}")
    alone = {}
    for file in files:
        site = file.stem
        alone[site] = min(ratios([file], scarce | {"rounds": rounds})[0][site] for rounds in (3, 20))
        print(f"{site:12}{whole[site]:9.3f}{summary.sites[site].weight:8.1%}{together[site]:9.3f}{alone[site]:7.3f}")
    means = [statistics.fmean(each.values()) for each in (whole, together, alone)]
    print(f"{'mean':12}{means[0]:9.3f}{'':8}{means[1]:9.3f}{means[2]:7.3f}")
    wins = sum(together[site] < alone[site] for site in alone)
    return print(
        f"All data took {summary.seconds:.0f} s. With 8 weeks, federated beats alone at {wins} of {len(files)} sites."
    )


if __name__ == "__main__":
    main()
