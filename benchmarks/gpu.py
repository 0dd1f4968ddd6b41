"""Every task with five sites on one GPU, beside the same run on the CPU. It fails if they disagree or memory grows."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from jobs import SITES, TASKS, write_job

from bract.simulation import simulate


def card_megabytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def run(config, device, seed):
    """Seconds a round, the last validation error, and the card's memory in use after each round."""
    used = []
    done = simulate(
        config,
        out=tempfile.mkdtemp(dir=config.parent),
        settings={"seed": seed} | {f"sites.s{site}.device": device for site in SITES},
        quiet=True,
        on_round=lambda _: used.append(card_megabytes() if device != "cpu" else 0),
    )
    return done.summary.seconds / done.summary.rounds, done.rounds[-1].error, used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--only", choices=TASKS, nargs="+", default=TASKS)
    parser.add_argument("--rows", type=int, default=20_000, help="at each site")
    arguments, failed = parser.parse_args(), []
    if arguments.device != "cpu" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU on this machine.")
    for task in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            config = write_job(task, Path(folder, "job"), arguments.rows, 10)[0]
            (base, error, _), (_, reseeded, _) = run(config, "cpu", 1), run(config, "cpu", 2)
            pace, own, used = run(config, arguments.device, 1)
        print(
            f"{task}: {pace:.2f} s a round, against {base:.2f} on the CPU. Error {own:.4f}, against {error:.4f} and, "
            f"with another seed, {reseeded:.4f}. The card holds {used[2]} MB after round 3, at most {max(used[2:])}.",
            flush=True,
        )
        if abs(own - error) > 3 * abs(reseeded - error) + 0.02 or max(used[2:]) > 1.05 * used[2]:
            failed.append(task)
    sys.exit(f"These disagree with the CPU, or their memory grows: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
