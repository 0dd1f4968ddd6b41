"""`trees.safetensors`: what a requestor has bought, with all that it takes to use it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ..crypto.counts import Counts
from ..proto import files
from ..proto.errors import BractError, Refused, printable
from ..proto.schema import Frozen, parse_document
from ..proto.trades import MOST_CLASSES
from ..tasks.training import TableOptions
from . import parcels
from .forest import Forest
from .questions import MOST_QUESTIONS, Question, answers_of
from .sheet import Sheet


class Brief(Frozen):
    """What the counts are by. The requestor seals it to each provider."""

    format: Literal[1] = 1
    target: str
    classes: list[str] = Field(min_length=1, max_length=MOST_CLASSES)
    questions: list[Question] = Field(min_length=1, max_length=MOST_QUESTIONS)

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if any(place >= len(self.questions) for question in self.questions for place in question.also):
            raise ValueError("a question names one that is not there")
        return self

    @property
    def texts(self) -> set[str]:
        return {each.column for each in self.questions if each.equals is not None}


@dataclass(frozen=True)
class Model:
    brief: Brief
    forest: Forest
    counts: Counts
    """The rows at each node, by class."""

    def to_bytes(self) -> bytes:
        return parcels.pack(brief=self.brief.model_dump_json().encode(), counts=self.counts, **self.forest.arrays)

    @classmethod
    def read(cls, path: Path) -> "Model":
        remedy = f"Give the folder of a purchase, or its {files.TREES}."
        try:
            with parcels.unpacked(path.read_bytes(), "it") as arrays:
                text = arrays["brief"].tobytes().decode()
                brief = parse_document(Brief, text, source=path, kind="a bought model", remedy=remedy)
                forest = Forest.of(arrays, len(brief.questions), len(brief.classes))
                return cls(brief, forest, arrays["counts"].reshape(forest.votes.shape))
        except (OSError, Refused) as error:
            raise BractError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.", remedy) from None

    @property
    def rules(self) -> list[str]:
        """Of the first tree."""
        lines = self.forest.rules(self.brief.questions, self.brief.classes, self.counts)
        return [printable(line, None) for line in lines]

    def predict(self, path: Path, options: TableOptions) -> pd.DataFrame:
        sheet = Sheet.read(path, self.brief.target, options, labelled=False, texts=self.brief.texts)
        labels = self.forest.predict(answers_of(sheet, self.brief.questions))
        return pd.DataFrame({"line": sheet.lines, "label": np.array(self.brief.classes)[labels]})
