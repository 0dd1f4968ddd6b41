"""Time a real federation's commands, start to exit, and a run by them beside `bract simulate` of the same sites."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from bract import federation
from bract.proto.settings import load_config
from bract.simulation import DEMO

BRACT = Path(sys.executable).with_name("bract")
SITES = list(load_config(DEMO).sites)


def timed(label, *arguments):
    start = time.monotonic()
    output = subprocess.run([BRACT, *map(str, arguments)], check=True, capture_output=True, text=True).stdout
    print(f"{label:44}{(seconds := time.monotonic() - start):6.2f} s", flush=True)
    return seconds, output


@contextmanager
def running(*arguments):
    with subprocess.Popen([BRACT, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def make_hub(folder, names):
    timed("init", "init", folder, "--config", DEMO, "--host", "127.0.0.1", "--port", 19094)
    timed("enroll", "enroll", names[0], "--name", names[0])
    for name in names:
        federation.enroll(name, name=name)
    return timed(f"admit, {len(names)} members", "admit", folder, *names)[1].split()[-1]


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make_hub("large", [f"site-{number}" for number in range(500)])
        with running("ledger", "large"), running("server", "large") as server:
            next(line for line in server.stderr if "Step join waits" in line)
            timed("status, 500 members", "status", "large")

        accepted = ["--charter", "hub/charter.json", "--accept", make_hub("hub", SITES)]
        start = time.monotonic()
        with running("ledger", "hub"), ExitStack() as stack:
            clients = [["client", site, *accepted, "--data", DEMO.parent / f"{site}.csv"] for site in SITES]
            parties = [stack.enter_context(running(*command)) for command in (["server", "hub"], *clients)]
            assert [party.wait() for party in parties] == [0] * len(parties)
        print(f"{'ledger, server and five clients':44}{(real := time.monotonic() - start):6.2f} s")
        baseline, _ = timed("simulate", "simulate", "--out", "run")
        print(f"The real commands take {real / baseline:.2f} times as long.")
        timed("audit of a site's copy", "audit", SITES[0])
        timed("audit from the ciphertexts", "audit", SITES[0], "--ciphertexts", "hub/server/payloads")


if __name__ == "__main__":
    main()
