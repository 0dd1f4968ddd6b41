"""How a round's time and the server's memory grow. Every party is a real process. Only the demo's task trains."""

import argparse
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

from bract.audit import audit
from bract.crypto.ckks import CkksKey, generate_keys
from bract.proto.ports import reserve
from bract.simulation import DEMO, simulate

IDLE = f"{Path(__file__).absolute().parent / 'idle.py'}:Idle"


def idle(folder, sites, size):
    config = Path(folder, "federation.toml")
    config.write_text("".join(f'[sites.s{index}]\ndata = "{config.name}"\n' for index in range(sites)))
    return config, {"task.name": IDLE, "task.size_of_model": size}


def meters(folder, sites):
    """The demo's task and terms. Each site has half a year of one of its five meters, and every tenth attacks."""
    meters, text = [path.read_text().splitlines() for path in sorted(DEMO.parent.glob("*.csv"))], ""
    for index in range(sites):
        header, *rows = meters[index % 5]
        Path(folder, f"{index}.csv").write_text("\n".join([header, *rows[96 * (index // 5) :][:4368]]))
        text += f'[sites.s{index}]\ndata = "{index}.csv"\n' + 'attack = "sign-flip"\n' * (index % 20 in (5, 17))
    (config := Path(folder, "federation.toml")).write_text(DEMO.read_text().partition("[sites.")[0] + text)
    return config


def run(sites, size, rounds, *, strategy="poq", encryption="ckks", **options):
    """The seconds that each round but the first took, by the ledger's blocks."""
    with tempfile.TemporaryDirectory() as folder:
        config, settings = (meters(folder, sites), {}) if size == "demo" else idle(folder, sites, size)
        settings |= {"rounds": rounds, "encryption": encryption, "strategy.name": strategy}
        done = simulate(config, out=Path(folder, "run"), settings=settings, quiet=True, **options)
        assert all(each.verdict == "accepted" and not each.absent for each in done.rounds)
        blocks = audit(done.folder).log.checkpoints[:-1]
    return [(after.milliseconds - before.milliseconds) / 1000 for before, after in pairwise(blocks)]


def spread(values, digits=2):
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def compare(label, small, large):
    ratio = statistics.median(large) / statistics.median(small)
    print(f"{label}: {spread(small)} s, {spread(large)} s: {ratio:.1f} times", flush=True)


def parameters():
    times = [run(5, size, rounds) for size, rounds in ((10**5, 8), (10**6, 6), (10**7, 4))]
    compare("100,000 and 1M parameters", *times[:2])
    compare("1M and 10M parameters", *times[1:])


def sites():
    for size, strategy in (("demo", "poq"), (60_000, "poq"), (10**6, "poq"), (10**6, "fedavg")):
        times = run(5, size, 8, strategy=strategy), run(50, size, 4, strategy=strategy)
        compare(f"5 and 50 sites, {strategy}, {size}", *times)


def memory():
    for count, rounds in ((3, 4), (10, 2)):
        with reserve("127.0.0.1:0") as held:
            port = held.getsockname()[1]
        server, peaks = [], []

        def note(_, port=port, server=server, peaks=peaks):
            server += [each.pid for each in psutil.net_connections() if each.laddr.port == port and each.pid]
            status = Path(f"/proc/{server[0]}/status")
            if status.exists() and "VmHWM:" in (text := status.read_text()):
                peaks.append(int(text.split("VmHWM:")[1].split()[0]) * 1024 // 10**6)

        times = run(count, "resnet50", rounds, port=port, on_round=note)
        print(
            f"ResNet-50, {count} sites: the server's peak by round {peaks} MB; {spread(times, 0)} s a round", flush=True
        )


def cores():
    secret, steps = generate_keys()[0], np.rint(np.random.default_rng(0).normal(0, 50, 25_557_032))
    times = {}
    for count in (1, os.cpu_count()):
        os.environ["OMP_NUM_THREADS"], times[count] = str(count), []
        key = CkksKey(secret)
        for _ in range(4):
            start = time.monotonic()
            key.encrypt(steps)
            times[count].append(time.monotonic() - start)
    del os.environ["OMP_NUM_THREADS"]
    compare(f"Encrypting ResNet-50's update on {os.cpu_count()} cores and on 1", *reversed(times.values()))


def ray():
    with tempfile.TemporaryDirectory() as folder:
        config, start = meters(folder, 200), time.monotonic()

        def note(round):
            print(f"Round {round.round} is {round.verdict} after {time.monotonic() - start:.0f} s", flush=True)

        options = {"settings": {"rounds": 2}, "engine": "ray", "quiet": True, "on_round": note}
        done = simulate(config, out=Path(folder, "run"), **options)
        seconds, every = time.monotonic() - start, done.summary.sites.values()
        print(f"200 sites on Ray: {seconds:.0f} s. {audit(done.folder)}")
        print(f"The 20 attackers' weight: {sum(site.weight for site in every if site.attack):.2%}")


def main():
    parts = {part.__name__: part for part in (parameters, sites, memory, cores, ray)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
