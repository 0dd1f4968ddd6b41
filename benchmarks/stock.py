"""Bract beside plain FedAvg on Flower's stock runtime: a SuperLink and five SuperNodes. Run it under `.ci/offline`.

Flower's side has no TLS and evaluates nothing, and its processes are up before its clock starts.
"""

import argparse
import os
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import rounds
from demo import timed
from environments import PEERS, programs_of
from rounds import spread

PORT = 19300


@contextmanager
def deployment():
    """Yields a function that runs a job, and gives its time in all and that of each round."""
    programs = programs_of("flower")
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        Path(home, "config.toml").write_text(f'[superlink.here]\naddress = "127.0.0.1:{PORT}"\ninsecure = true\n')
        environment = os.environ | {
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "OMP_NUM_THREADS": "1",
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        }

        def start(name, port, *arguments):
            command = [programs / name, "--insecure", f"--port={port}", *arguments]
            own, quiet = environment | {"FLWR_HOME": f"{home}/{port}"}, subprocess.DEVNULL
            stack.callback(
                stack.enter_context(subprocess.Popen(command, env=own, stdout=quiet, stderr=quiet)).terminate
            )
            while stack.enter_context(socket.socket()).connect_ex(("127.0.0.1", port)):
                time.sleep(0.2)

        def run(job, count):
            command = [programs / "flwr", "run", PEERS / "flower", "here", "--stream", f"-c{job=!r} rounds={count}"]
            began = time.monotonic()
            said = subprocess.check_output(command, env=environment | {"FLWR_HOME": home}, text=True)
            assert "Seconds:" in said, said
            return time.monotonic() - began, [*map(float, said.split("Seconds:")[1].splitlines()[0].split())]

        start("flower-superlink", PORT)
        for index in range(5):
            start(
                "flower-supernode",
                PORT + 1 + index,
                f"--superlink=127.0.0.1:{PORT}",
                f"--node-config=partition-id={index}",
            )
        yield run


def empty(repeats):
    times = {"Flower": [], "fedavg": [], "poq": []}
    for _ in range(repeats):
        with deployment() as run:
            times["Flower"] += run("empty", 4)[1][1:]
        for strategy in ("fedavg", "poq"):
            times[strategy] += rounds.run(5, 1, 50, strategy=strategy, encryption="none")
    for name, own in times.items():
        ratio = statistics.median(times["Flower"]) / statistics.median(own)
        print(
            f"An empty round, {name}: {spread(own, 3)} s" + f", {ratio:.0f}x below Flower's" * (name != "Flower"),
            flush=True,
        )


def demo(repeats):
    theirs, ours = [], []
    for _ in range(repeats):
        with deployment() as run:
            theirs.append(run("demo", 20)[0])
        with tempfile.TemporaryDirectory() as folder:
            ours.append(timed("simulate", "--out", folder))
    ratios = [one / other for one, other in zip(theirs, ours, strict=True)]
    print(f"The demo: Flower {spread(theirs, 0)} s, Bract {spread(ours, 1)} s, {spread(ratios, 1)}x sooner")


def main():
    parts = {part.__name__: part for part in (empty, demo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--install", action="store_true", help="only make Flower's environment, which needs a network")
    arguments = parser.parse_args()
    programs_of("flower")
    for name in () if arguments.install else arguments.only:
        parts[name](arguments.repeats)


if __name__ == "__main__":
    main()
