"""The replay of a ledger. It needs no secret, no network and no torch."""

from .replay import Audit, audit

__all__ = ["Audit", "audit"]
