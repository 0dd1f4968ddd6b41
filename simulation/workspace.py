"""The private folder of a local simulation: each party's own folder, and what the launcher must know."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, TypeAdapter

from ..proto import files
from ..proto.errors import BractError
from ..proto.plugins import PluginFault
from ..proto.schema import Frozen, parse_document
from ..proto.text import read_text
from .roles import Stage

_RESUME = "resume.json"


class _Pointer(Frozen):
    """A run folder holds no key, so that of a run that can go on only names the temporary folder that does."""

    format: Literal[1] = 1
    name: str = Field(pattern=r"^bract-\w+$")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def new(cls) -> Self:
        return cls(Path(tempfile.mkdtemp(prefix="bract-")))

    @classmethod
    def left_for(cls, run: Path) -> Self | None:
        if not (path := run / _RESUME).is_file():
            return None
        remedy = "For a new run, choose a new folder with --out."
        pointer = parse_document(_Pointer, read_text(path, limit=2**20), source=path, kind="Bract's", remedy=remedy)
        if not os.access((root := Path(tempfile.gettempdir(), pointer.name)) / "stage.json", os.W_OK):
            raise BractError(f"The run in {run} cannot go on, since its keys are no longer in {root}.", remedy)
        return cls(root)

    def leave_for(self, run: Path) -> None:
        files.write(run / _RESUME, _Pointer(name=self.root.name).model_dump_json().encode())

    def take_up(self, run: Path) -> None:
        for path in (run / _RESUME, *self.root.glob("parties/*/failure.json")):
            path.unlink()

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def folder(self, party: str) -> Path:
        return self.root / "parties" / party

    def set_stage(self, stage: Stage) -> None:
        files.write(self.root / "stage.json", TypeAdapter(Stage).dump_json(stage))

    def stage(self) -> Stage:
        return TypeAdapter(Stage).validate_json((self.root / "stage.json").read_bytes())

    def report_failure(self, party: str, error: BractError) -> None:
        files.write(
            self.folder(party) / "failure.json", json.dumps([isinstance(error, PluginFault), *error.args]).encode()
        )

    def failure(self, party: str) -> BractError | None:
        path = self.folder(party) / "failure.json"
        if not path.exists():
            return None
        in_plugin, *words = json.loads(path.read_bytes())
        return (PluginFault if in_plugin else BractError)(*words)
