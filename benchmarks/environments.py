"""Each peer's own Python environment, which is made in benchmarks/peers when it is first needed."""

import subprocess
import sys
import venv
from pathlib import Path

PEERS = Path(__file__).absolute().parent / "peers"
REQUIREMENTS = {
    "flare": ["nvflare[HE]==2.9.*"],
    "flower": ["flwr[simulation]==1.42.*", "--editable", PEERS.parent.parent],  # Bract, for the demo's task alone
}


def programs_of(peer):
    folder = PEERS / f".{peer}"
    if not (done := folder / "installed").exists():
        print(f"Installing {peer} in {folder}.", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        python = [folder / "bin" / "python", "-m"]
        subprocess.run([*python, "pip", "install", "--quiet", "uv"], check=True, stdout=sys.stderr)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", *REQUIREMENTS[peer]]
        subprocess.run([*python, *install], check=True, stdout=sys.stderr)
        done.touch()
    return folder / "bin"
