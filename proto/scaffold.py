"""`bract new`: a plug-in's package, from the templates of its kind."""

import keyword
import re
from collections.abc import Container
from importlib.resources import files as resources
from pathlib import Path
from string import Template
from typing import Any

from . import files
from .errors import BractError
from .files import PathLike
from .plugins import Catalogue


def new_package(catalogue: Catalogue[Any], name: str, parent: PathLike, *, taken: Container[str]) -> Path:
    """Write it in `parent`/`name`, and return the file with its class. The template itself uses the names `taken`."""
    what = catalogue.kind
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise BractError(
            f"{name!r:.70} cannot name a {what}.",
            "Use up to 60 letters and digits, starting with a letter, with single '-' or '_' between them.",
        )
    if name.lower() in catalogue.built_in:
        raise BractError(f"Bract has a {what} {name.lower()!r} of its own.", "Choose another name.")
    folder, words = Path(parent, name), re.split("[-_]", name)
    if folder.is_file() or any(folder.glob("*")):
        raise BractError(f"{folder} already holds something.", "Choose another name, or move it away.")
    # The prefix keeps a name like `random` from hiding a module, and the folder from hiding the package.
    package, kind = f"bract_{'_'.join(words).lower()}", "".join(word[0].upper() + word[1:] for word in words)
    if keyword.iskeyword(kind) or kind in taken:
        kind = f"My{kind}"
    source = folder / "src" / package / "__init__.py"
    places = {f"{what}.py": source, f"test_{what}.py": folder / "tests" / f"test_{package}.py"}
    for template in resources(catalogue.group).joinpath("template").iterdir():
        text = Template(template.read_text(encoding="utf-8")).substitute(name=name, package=package, kind=kind)
        own = template.name.removesuffix(".in")
        files.write(places.get(own, folder / own), text.encode())
    return source
