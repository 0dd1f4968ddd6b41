"""`bract new strategy`: a package to start from."""

import keyword
import re
from importlib.resources import files as resources
from pathlib import Path
from string import Template

from ..proto import files
from ..proto.errors import BractError
from ..proto.files import PathLike
from . import STRATEGIES


def new_strategy(name: str, parent: PathLike = ".") -> Path:
    """Write the package in `parent`/`name`, and return the file with its strategy."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise BractError(
            f"{name!r:.70} cannot name a strategy.",
            "Use up to 60 letters and digits, starting with a letter, with single '-' or '_' between them.",
        )
    if name.lower() in STRATEGIES.built_in:
        raise BractError(f"Bract has a strategy {name.lower()!r} of its own.", "Choose another name.")
    folder, words = Path(parent, name), re.split("[-_]", name)
    if folder.is_file() or any(folder.glob("*")):
        raise BractError(f"{folder} already holds something.", "Choose another name, or move it away.")
    # The prefix keeps a name like `random` from hiding a module, and the folder from hiding the package.
    package, kind = f"bract_{'_'.join(words).lower()}", "".join(word[0].upper() + word[1:] for word in words)
    if keyword.iskeyword(kind) or kind in ("Evidence", "Field", "State", "Strategy", "Weights"):
        kind += "Rule"
    source = folder / "src" / package / "__init__.py"
    places = {
        "pyproject.toml": folder / "pyproject.toml",
        "README.md": folder / "README.md",
        "strategy.py": source,
        "test_strategy.py": folder / "tests" / f"test_{package}.py",
    }
    for template, path in places.items():
        text = resources(__package__).joinpath("template", f"{template}.in").read_text(encoding="utf-8")
        files.write(path, Template(text).substitute(name=name, package=package, kind=kind).encode())
    return source
