"""The private folder of a local simulation: each party's own folder, and what the launcher must know."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ..proto import files
from ..proto.errors import BractError
from .roles import Stage


@dataclass(frozen=True)
class Workspace:
    root: Path

    def folder(self, party: str) -> Path:
        return self.root / "parties" / party

    def set_stage(self, stage: Stage) -> None:
        files.write(self.root / "stage.json", TypeAdapter(Stage).dump_json(stage))

    def stage(self) -> Stage:
        return TypeAdapter(Stage).validate_json((self.root / "stage.json").read_bytes())

    def report_failure(self, party: str, error: BractError) -> None:
        files.write(self.folder(party) / "failure.json", json.dumps(error.args).encode())

    def failure(self, party: str) -> BractError | None:
        path = self.folder(party) / "failure.json"
        return BractError(*json.loads(path.read_bytes())) if path.exists() else None
