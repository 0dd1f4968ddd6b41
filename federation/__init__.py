"""A federation across machines: each command that a hub's or a site's operator runs, as a call."""

from .agreement import approve
from .enrolment import enroll
from .hub import admit, init, remove, renew
from .hub_parties import run_ledger, run_server
from .site_party import run_client
from .watch import status

__all__ = ["admit", "approve", "enroll", "init", "remove", "renew", "run_client", "run_ledger", "run_server", "status"]
