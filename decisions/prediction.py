"""`predict`: a finished run's answers to a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..proto import files
from ..proto.errors import BractError
from ..proto.files import PathLike
from ..proto.schema import validate
from ..tasks.training import TableOptions


def predict(
    run: PathLike,
    data: PathLike,
    *,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    task: str | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """The answers of the model in `run`, a folder or a model's file, as its task gives them. `out` gets them as CSV.

    `settings` say how the file is read, such as `{"decimal": ","}`. `task` is your copy of a simulation's
    `file.py:Class`.
    """
    if out and Path(out).exists():
        raise BractError(f"{out} exists already.", "Remove it, or choose another name.")
    if (trees := Path(run) if Path(run).name == files.TREES else Path(run, files.TREES)).is_file():
        from ..market.model import Model

        answers = Model.read(trees).predict(Path(data), validate(TableOptions, settings or {}))
    else:
        from .trained import Trained  # it imports torch

        trained = Trained(Path(run), task, device, settings)
        with trained.guarded():
            answers = trained.task.predict(trained.model, Path(data), trained.device)
    if out:
        files.write(Path(out), as_csv(answers).encode())
    return answers


def as_csv(answers: pd.DataFrame) -> str:
    """Text stays text: it cannot steer a terminal, and a spreadsheet does not take it for a formula."""
    safe = answers.copy()
    for name, column in answers.select_dtypes(["object", "string"]).astype(str).items():
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        safe[name] = _as_text(pd.Series(distinct)).to_numpy()[places]
    return safe.to_csv(header=[*_as_text(pd.Series(answers.columns).astype(str))], index=False, lineterminator="\n")


def _as_text(cells: "pd.Series[str]") -> "pd.Series[str]":
    cells = cells.str.replace(r"[\x00-\x1f\x7f-\x9f]", " ", regex=True)
    return cells.str.replace(r"^(\s*[=+@-].*[^\d.,].*|\s*[=@].*)$", r"'\1", regex=True)
