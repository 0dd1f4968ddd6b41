"""Writes the table of keys in configuration.md from the schema. `make docs` runs it."""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from bract.proto.config import Config

PAGE = Path(__file__).with_name("configuration.md")
HEADER = "| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n"
BOUNDS = {"ge": "from", "gt": "over", "le": "to", "lt": "to under"}


def rows(model, prefix=""):
    for key, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        table = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        if field.description:
            default = "required" if field.is_required() else "none" if field.default is None else code(field.default)
            yield f"| `{prefix}{key}` | {default} | {'a table' if table else allowed(field)} | {field.description} |\n"
        if table:
            yield from rows(table, f"{prefix}{key}." + "NAME." * (get_origin(field.annotation) is dict))


def code(value):
    return f"`{json.dumps(value)}`"


def allowed(field):
    if get_origin(field.annotation) is Literal:
        return ", ".join(map(code, get_args(field.annotation)))
    found = {name: getattr(each, name) for each in field.metadata for name in BOUNDS if hasattr(each, name)}
    found = {name: bound for name, bound in found.items() if bound < 2**63}
    return " ".join(f"{word} {number(found[name])}" for name, word in BOUNDS.items() if name in found)


def number(value):
    return f"{value:,.10g}" if value < 1e10 else f"{value:.2g}"


def page():
    return re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: HEADER + "".join(rows(Config)), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
