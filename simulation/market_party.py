"""One process of a simulated market. It ends when its standard input closes, so it never outlives its caller."""

import json
import logging
import os
import sys
import threading
from pathlib import Path

from ..federation.hub_parties import run_ledger, run_server
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError
from .workspace import Workspace


def main(workspace: Workspace, name: str, call: str) -> None:
    def follow_caller() -> None:
        os.read(0, 1)
        workspace.remove()  # the caller was killed, and cannot remove the keys
        os._exit(1)

    threading.Thread(target=follow_caller, daemon=True).start()
    logging.basicConfig(format=f"{name}: %(message)s", level=logging.ERROR)
    try:
        if name in (LEDGER, SERVER):
            (run_ledger if name == LEDGER else run_server)(workspace.root)
        else:
            from ..federation.market import offer

            offer(workspace.folder(name), **json.loads(call))
    except BractError as error:
        workspace.report_failure(name, error)
    os._exit(1)


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])), *sys.argv[2:])
