"""What `simulate` is given: a configuration, or a folder that holds each site's data."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..proto.config import LEDGER, SERVER, Config
from ..proto.errors import BractError
from ..proto.settings import changed, config_of, load_config
from ..report.folder import ROUNDS

CONFIGURATION = "federation.toml"


def is_bare(path: Path) -> bool:
    """Whether it is a folder of data with no configuration."""
    return path.is_dir() and not (path / CONFIGURATION).exists()


def read_source(path: Path, settings: Mapping[str, Any]) -> tuple[Config, Path]:
    """The federation, and the folder where its paths start."""
    if not is_bare(path):
        path = path / CONFIGURATION if path.is_dir() else path
        return load_config(path, settings.items()), path.absolute().parent
    from ..tasks.guess import guess_task

    sites = _sites_in(path)
    table = changed({"sites": {name: {"data": str(data)} for name, data in sites.items()}}, settings.items())
    if isinstance(task := table.setdefault("task", {}), dict) and "name" not in task:
        task["name"] = guess_task(next(iter(sites.values())), task)
    return config_of(table, Path.cwd()), Path.cwd()


def _sites_in(folder: Path) -> dict[str, Path]:
    """Each table is a site; or, where there is none, each folder."""
    from ..tasks.formats import stem_of_table

    try:
        shown = sorted(each for each in folder.iterdir() if not each.name.startswith((".", "~$", "__")))
    except OSError as error:
        raise BractError(f"Cannot read {folder}: {error.strerror}.", "Check its permissions.") from None
    stems = {each: stem for each in shown if each.is_file() and (stem := stem_of_table(each))}
    stems = {
        each: stem for each, stem in stems.items() if stem.lower() not in ("readme", "license", "licence", "notes")
    }
    runs = {each for each in shown if each.name == "runs" or (each / ROUNDS).exists()}
    stems = stems or {each: each.name for each in shown if each.is_dir() and each not in runs}
    sites: dict[str, Path] = {}
    for data, stem in stems.items():
        # A dot would split the name in `--set sites.NAME.value=...`.
        name = re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", stem)).strip("-_")[:58] or "site"
        name += "-site" * (name.lower() in (SERVER, LEDGER))
        for other in (other for other in sites if other.casefold() == name.casefold()):
            raise BractError(f"{sites[other]} and {data} would both be the site {name}.", "Remove or rename one.")
        sites[name] = data
    if not sites:
        raise BractError(
            f"{folder} holds no site's data, and no {CONFIGURATION}.",
            "Give it a CSV, xlsx or Parquet file for each site, or for each site a folder of class folders.",
        )
    return sites
