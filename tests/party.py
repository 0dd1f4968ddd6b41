"""One party of a test federation: `python party.py WORKSPACE NAME`. It notes what passes through it in `taps`."""

import os
import sys
from pathlib import Path

from bract.simulation.workspace import Workspace

root, name = Path(sys.argv[1]), sys.argv[2]
os.environ["OMP_NUM_THREADS"] = "1"
(root / "taps").mkdir(exist_ok=True)


def note(file, data):
    with (root / "taps" / file).open("ab") as tap:
        tap.write(data)


def before(owner, method, look):
    original = getattr(owner, method)

    def tapped(*arguments):
        look(*arguments)
        return original(*arguments)

    setattr(owner, method, tapped)


if name == "ledger":
    from bract.ledger.service import Ledger

    def look(self, request, context):
        note("ledger", request.SerializeToString())
        if "torch" in sys.modules:
            note("torch", b"ledger")

    for method in ("Append", "Cosign", "Read"):
        before(Ledger, method, look)
elif name == "server":
    from bract.server import grid

    read = grid.from_frames
    grid.from_frames = lambda frames, limit: read((note("server", frame.data) or frame for frame in frames), limit)
else:
    from bract.clients.conduct import Conduct

    before(Conduct, "update", lambda self, update, round: note(f"{name}.update", update.tobytes()))
    before(Conduct, "payload", lambda self, steps, encrypt, round: note(f"{name}.{round}.steps", steps.tobytes()))

Workspace(root).stage().play(name, Workspace(root).folder(name))
if name == "server" and "torch" in sys.modules:
    note("torch", b"server")
os._exit(0)
